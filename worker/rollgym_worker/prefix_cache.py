"""Keys and values by token prefix, in a fixed number of slots."""

import mmap
import sys

import torch
from torch import Tensor

from .hardware import trim_heap


class Node:
    """One token after one prefix, under one set of weights."""

    __slots__ = ("children", "computed", "parent", "pins", "slot", "token")

    def __init__(self, parent: "Node | None", token: int, slot: int) -> None:
        self.parent = parent
        self.token = token
        self.slot = slot
        self.children: dict[int, Node] = {}
        self.computed = False
        self.pins = 0


class PrefixCache:
    """A trie for each set of weights. A pinned node stays, with its ancestors; the rest goes, least recent first."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._roots: dict[str, Node] = {}
        self._never_used = 0
        self._freed: list[int] = []
        # Where sequences ended, oldest first.
        self._idle: dict[Node, None] = {}
        self._layers: dict[object, tuple[Tensor, Tensor]] = {}

    def root(self, weights: str) -> Node:
        return self._roots.setdefault(weights, Node(None, -1, -1))

    def find(self, start: Node, tokens: list[int]) -> list[Node]:
        """The nodes below `start` of as many of the first tokens as are here."""
        path, node = [], start
        for token in tokens:
            if token not in node.children:
                break
            node = node.children[token]
            path.append(node)
        return path

    def descend(self, start: Node, tokens: list[int]) -> list[Node] | None:
        """The nodes of the tokens below `start`, the last of them pinned. None if there is no room for them."""
        path = self.find(start, tokens)
        node = path[-1] if path else start
        node.pins += 1
        if not self._make_room(len(tokens) - len(path)):
            self.unpin(node)
            return None
        node.pins -= 1
        for token in tokens[len(path) :]:
            child = node.children[token] = Node(node, token, self._take_slot())
            node = child
            path.append(node)
        node.pins += 1
        return path

    def unpin(self, node: Node) -> None:
        node.pins -= 1
        self._idle.pop(node, None)
        if not node.children:
            self._idle[node] = None

    def store(self, slots: Tensor, layer: object, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        """Writes a layer's new keys and values into their slots, and gives all of that layer's slots."""
        if layer not in self._layers:
            self._layers[layer] = (_reserve(self.capacity, keys), _reserve(self.capacity, values))
        all_keys, all_values = self._layers[layer]
        return all_keys.index_copy_(0, slots, keys), all_values.index_copy_(0, slots, values)

    def _take_slot(self) -> int:
        if self._freed:
            return self._freed.pop()
        self._never_used += 1
        # The slots are not on the heap, so they come on top of what training passes left there. Taking that back again
        # costs a second, which a batch that needs little of the cache is spared.
        if self._never_used == self.capacity // 3:
            trim_heap()
        return self._never_used - 1

    def _make_room(self, count: int) -> bool:
        while len(self._freed) + self.capacity - self._never_used < count:
            if not self._idle:
                return False
            node = next(iter(self._idle))
            del self._idle[node]
            while node.parent and not node.children and not node.pins:
                self._idle.pop(node, None)
                self._freed.append(node.slot)
                del node.parent.children[node.token]
                node = node.parent
        return True


def _reserve(rows: int, like: Tensor) -> Tensor:
    if not like.is_cpu or sys.platform == "win32":
        return like.new_empty(rows, *like.shape[1:])
    # Straight from the system, only the slots in use take memory, and all of it goes back with the cache.
    memory = mmap.mmap(-1, rows * like[0].nbytes, flags=mmap.MAP_PRIVATE)
    return torch.frombuffer(memory, dtype=like.dtype).view(rows, *like.shape[1:])
