"""Continuous batching over the prefix cache: each step computes whatever the requests in flight need next."""

import time
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from .errors import FatalError, is_out_of_memory
from .generation import Generation, extend
from .hardware import free_bytes, release_cached_memory
from .network import Network
from .plan import Branch, Indices, Plan
from .prefix_cache import Node, PrefixCache

CPU_CACHE_BYTES = 1_200_000_000
MOST_CACHED_TOKENS = 1_000_000
MOST_RUNNING = 256


@dataclass(eq=False)
class _Running:
    generation: Generation
    path: list[Node]
    slots: Indices
    # Nodes before this one are known to be computed.
    done: int = 0


class TreeSampler:
    def __init__(self, network: Network, cache_tokens: int | None = None) -> None:
        self._network = network
        self._cache_tokens = cache_tokens
        self._cache: PrefixCache | None = None
        self._waiting: list[Generation] = []
        self._running: list[_Running] = []
        self._prompt_tokens_a_step = 512 if network.device.type == "cpu" else 4096
        self._most_running = MOST_RUNNING
        self.computed_tokens = 0

    @property
    def busy(self) -> bool:
        return bool(self._waiting or self._running)

    def add(self, generation: Generation) -> None:
        self._waiting.append(generation)

    def cancel(self, request: int) -> None:
        for running in [each for each in self._running if each.generation.id == request]:
            self._retire(running)
        self._waiting = [generation for generation in self._waiting if generation.id != request]

    def release_memory(self) -> None:
        """Drops the cache. Requests in flight compute their prefixes again."""
        self._waiting[:0] = [running.generation for running in self._running]
        self._running, self._cache = [], None

    def step(self) -> list[Generation]:
        """One pass through the model. Gives the generations that have ended."""
        try:
            return self._step()
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
        capacity = self._cache.capacity if self._cache else 0
        self.release_memory()
        release_cached_memory(self._network.device)
        if self._prompt_tokens_a_step <= 16:
            generation = self._waiting.pop(0)
            generation.error = FatalError(f"A prompt of {len(generation.prompt)} tokens does not fit in memory.")
            return [generation]
        self._cache_tokens = capacity // 2
        self._prompt_tokens_a_step //= 2
        self._most_running = max(1, self._most_running // 2)
        return []

    @torch.inference_mode()
    def _step(self) -> list[Generation]:
        started = time.perf_counter()
        cache = self._admit()
        first = self._running[0].generation
        batch = [running for running in self._running if running.generation.weights == first.weights]
        work = self._claim(batch)
        # Sorted by their slots, branches that share a prefix are neighbours.
        work.sort(key=lambda claim: claim[0].slots[: claim[2]].tobytes())
        nodes = [node for running, start, end in work for node in running.path[start:end]]
        branches = [
            Branch([node.token for node in each.path[start:end]], each.slots[:end]) for each, start, end in work
        ]
        slots = torch.tensor([node.slot for node in nodes], device=self._network.device)
        row_of = {node: row for row, node in enumerate(nodes)}
        ready = [running for running in batch if running.path[-1] in row_of]
        rows, shared = np.unique([row_of[running.path[-1]] for running in ready] or [0], return_inverse=True)
        self._network.use(first.pairs)
        hidden = self._network.tree_hidden(Plan(branches, self._network.device, partial(cache.store, slots)), rows)
        if ready:
            extend([running.generation for running in ready], shared.tolist(), self._network.logits(hidden))
        for node in nodes:
            node.computed = True
        self.computed_tokens += len(nodes)
        per_token = (time.perf_counter() - started) / (len(nodes) + len(ready))
        for running, start, end in work:
            running.generation.seconds += per_token * (end - start)
        for running in ready:
            running.generation.seconds += per_token
            self._advance(running, cache)
        return [running.generation for running in ready if running.generation.ended]

    def _admit(self) -> PrefixCache:
        """Starts waiting requests, in order, while the cache has room. There is always room for one."""
        if not self._running:
            first = self._waiting[0]
            needed = len(first.prompt) + len(first.tokens) + 1
            if not self._cache or self._cache.capacity < needed:
                self._cache = None
                self._cache = PrefixCache(max(self._capacity(), needed + min(first.max_tokens, 1024)))
        assert self._cache
        while self._waiting and len(self._running) < self._most_running:
            generation = self._waiting[0]
            path = self._cache.descend(self._cache.root(generation.weights), generation.prompt + generation.tokens)
            if path is None:
                break
            self._running.append(_Running(self._waiting.pop(0), path, np.array([node.slot for node in path])))
        return self._cache

    def _capacity(self) -> int:
        if self._cache_tokens:
            return self._cache_tokens
        network = self._network
        room = free_bytes(network.device) // 2
        if network.device.type == "cpu":
            room = min(room, max(CPU_CACHE_BYTES, network.parameters * network.dtype.itemsize))
        return min(room // network.cache_bytes_per_token, MOST_CACHED_TOKENS)

    def _claim(self, batch: list[_Running]) -> list[tuple[_Running, int, int]]:
        """Which part of each path this step computes. No node is claimed twice."""
        work = []
        claimed: set[Node] = set()
        budget = self._prompt_tokens_a_step
        for running in batch:
            path = running.path
            # The last token is computed even if it is cached, because its logits are not.
            while running.done < len(path) - 1 and path[running.done].computed:
                running.done += 1
            start = running.done
            while start < len(path) and (path[start] in claimed or (start < len(path) - 1 and path[start].computed)):
                start += 1
            end = len(path) if start == len(path) - 1 else min(len(path), start + budget)
            if end > start:
                work.append((running, start, end))
                claimed.update(path[start:end])
                budget -= end - start if end - start > 1 else min(budget, 1)
        return work

    def _advance(self, running: _Running, cache: PrefixCache) -> None:
        generation, tip = running.generation, running.path[-1]
        grown = None if generation.ended else cache.descend(tip, generation.tokens[-1:])
        if grown:
            cache.unpin(tip)
            running.path += grown
            running.slots = np.append(running.slots, grown[0].slot)
            return
        self._retire(running)
        if not generation.ended:
            # The cache is full. It gives up its place, and goes on when others have ended.
            self._waiting.append(generation)

    def _retire(self, running: _Running) -> None:
        assert self._cache
        self._running.remove(running)
        self._cache.unpin(running.path[-1])
