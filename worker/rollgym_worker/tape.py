"""What the projections gave while sampling, so that training on those tokens needs only its backward half.

The weights are the same until the next optimizer step, so the values are those that training would compute again.
"""

import numpy as np
import torch
from torch import Tensor

from .prefix_cache import Node
from .projections import Projection

ABSENT = -1


class Recording:
    """Stands in for the projections in one pass of the sampler."""

    def __init__(self) -> None:
        self.outputs: dict[Projection, Tensor] = {}

    def __call__(self, projection: Projection, inputs: Tensor) -> Tensor:
        self.outputs[projection] = projection(inputs)
        return self.outputs[projection]


class Recall:
    """Stands in for the projections in one training pass. Tokens that are not on the tape are computed."""

    def __init__(self, size: int, parts: list[tuple[Recording, Tensor, Tensor]], missing: Tensor) -> None:
        """A part is a recording, some of its rows, and their rows in this pass."""
        self._size, self._parts, self._missing = size, parts, missing
        self.whole = len(missing) == 0

    def __call__(self, projection: Projection, inputs: Tensor) -> Tensor:
        return projection(inputs, (self.outputs(projection), self._missing))

    def outputs(self, projection: Projection) -> Tensor:
        outputs = torch.empty(self._size, projection.shape[0], dtype=projection.dtype, device=self._missing.device)
        for recording, source, target in self._parts:
            outputs.index_copy_(0, target, recording.outputs[projection].index_select(0, source))
        return outputs


class Tape:
    def __init__(self, weights: str, capacity: int, device: torch.device) -> None:
        self.weights = weights
        self._capacity, self._device = capacity, device
        self._recordings: list[Recording] = []
        self._starts = [0]
        self._rows: dict[Node, int] = {}

    def has_room(self, tokens: int) -> bool:
        return self._starts[-1] + tokens <= self._capacity

    def add(self, nodes: list[Node], recording: Recording) -> None:
        start = self._starts[-1]
        self._rows.update(zip(nodes, range(start, start + len(nodes)), strict=True))
        self._recordings.append(recording)
        self._starts.append(start + len(nodes))

    def rows(self, root: Node, tokens: list[int]) -> list[int]:
        """Where each token of a sequence is on the tape."""
        rows = []
        node: Node | None = root
        for token in tokens:
            node = node and node.children.get(token)
            rows.append(self._rows.get(node, ABSENT) if node else ABSENT)
        return rows

    def recall(self, rows: np.ndarray) -> Recall:
        owners = np.searchsorted(self._starts, rows, side="right") - 1
        parts = []
        for owner in np.unique(owners[rows != ABSENT]):
            target = np.flatnonzero(owners == owner)
            source = rows[target] - self._starts[owner]
            parts.append((self._recordings[owner], self._tensor(source), self._tensor(target)))
        return Recall(len(rows), parts, self._tensor(np.flatnonzero(rows == ABSENT)))

    def _tensor(self, indices: np.ndarray) -> Tensor:
        return torch.from_numpy(indices).to(self._device)
