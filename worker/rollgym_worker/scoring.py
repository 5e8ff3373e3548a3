"""Log-probabilities of given tokens, and the gradient of a loss on them."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from .errors import FatalError, is_out_of_memory
from .hardware import free_bytes, release_cached_memory
from .losses import Loss
from .memory import LOGITS_AT_ONCE, activation_bytes, pass_room
from .network import Network
from .packing import Sequence, as_tree, in_tree_order, row_passes, tree_passes, tree_size
from .plan import Indices, Plan
from .tape import ABSENT, Tape

# What a pass may keep for its backward half on a CPU, where larger passes are no faster.
CPU_PASS_BYTES = 850_000_000
# It may keep twice that where shared prompts are then computed so much less often.
WORTH_DOUBLING = 0.85
MOST_PASS_TOKENS = 16_384


@dataclass
class Objective:
    loss: Loss
    parameters: list[Tensor]
    # Is given each pass's gradients, and only once the whole pass has succeeded.
    accumulate: Callable[[tuple[Tensor, ...]], None]


class Scores(NamedTuple):
    """A row for each scored token."""

    logprobs: Tensor
    # The ids of the likeliest tokens in its place, and their log-probabilities.
    top_tokens: Tensor
    top_logprobs: Tensor


class Scorer:
    def __init__(self, network: Network, budget: int | None = None, *, checkpointing: bool | None = None) -> None:
        """Unless `checkpointing` is set, it is on for just the passes that would not fit without."""
        self.network = network
        self.budget = budget
        self.checkpointing = checkpointing
        self.checkpointed_passes = 0
        self.computed_tokens = 0
        self.recalled_tokens = 0

    def score(
        self, sequences: list[Sequence], objective: Objective | None, tape: Tape | None, top: int = 0
    ) -> tuple[float, dict[int, Scores]]:
        """The summed loss, and each sequence's scores by its index."""
        total = 0.0
        scores: dict[int, Scores] = {}
        # Both are lowered for this call alone, since what made memory run out may pass.
        budget, passes = self._first_split(sequences)
        most_kept = self._fitting_tokens(by_layer=False)
        while passes:
            batch = passes.popleft()
            size = self._size_of(batch)
            checkpointing = size > most_kept if self.checkpointing is None else self.checkpointing
            self.network.checkpointing = checkpointing
            try:
                with torch.set_grad_enabled(objective is not None):
                    loss, values, gradients = self._run(batch, objective, tape, top)
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
            else:
                if objective:
                    objective.accumulate(gradients)
                    self.checkpointed_passes += checkpointing
                total += loss
                sizes = [len(sequence.targets) for sequence in batch]
                for sequence, *parts in zip(batch, *(column.cpu().split(sizes) for column in values), strict=True):
                    scores[sequence.index] = Scores(*parts)
                continue
            # Outside the handler, whose traceback holds the failed pass's tensors.
            release_cached_memory(self.network.device)
            if len(batch) > 1 and size > 1:
                budget = size // 2
            elif objective and self.checkpointing is None and not checkpointing:
                most_kept = size // 2
            else:
                mend = "Turn on gradient checkpointing" if objective and not checkpointing else "Shorten the episodes"
                raise FatalError(
                    f"One sequence of {size} tokens does not fit in memory. "
                    f"{mend}, use a smaller model or, on CUDA, load it in 4 bits."
                )
            passes = self._split([sequence for rest in (batch, *passes) for sequence in rest], budget)
        return total, scores

    def _split(self, sequences: list[Sequence], budget: int) -> deque[list[Sequence]]:
        if self.network.packs_trees and sequences:
            return deque(tree_passes(in_tree_order(sequences), budget))
        return deque(row_passes(sequences, budget))

    def _size_of(self, batch: list[Sequence]) -> int:
        return tree_size(batch) if self.network.packs_trees else len(batch) * len(batch[0].inputs)

    def _first_split(self, sequences: list[Sequence]) -> tuple[int, deque[list[Sequence]]]:
        """The budget to begin with, and the passes that it gives."""
        if self.budget:
            return self.budget, self._split(sequences, self.budget)
        replayed = all(ABSENT not in each.taped for each in sequences)
        by_layer = replayed or bool(self.checkpointing)
        # With no room beside the longest sequence, a long shared prompt would be computed again for every rollout.
        least = max((len(each.inputs) for each in sequences), default=0) * 5 // 4 if self.network.packs_trees else 0
        usual, doubled = (
            max(min(self._fitting_tokens(by_layer=by_layer, cpu_bytes=room), MOST_PASS_TOKENS), least)
            for room in (CPU_PASS_BYTES, 2 * CPU_PASS_BYTES)
        )
        passes = {budget: self._split(sequences, budget) for budget in {usual, doubled}}
        cost = {budget: sum(map(self._size_of, split)) for budget, split in passes.items()}
        chosen = doubled if cost[doubled] < WORTH_DOUBLING * cost[usual] else usual
        return chosen, passes[chosen]

    def _fitting_tokens(self, *, by_layer: bool, cpu_bytes: int | None = None) -> int:
        network = self.network
        room = pass_room(network.device, free_bytes(network.device))
        if cpu_bytes and network.device.type == "cpu":
            room = min(room, cpu_bytes)
        shapes = [projection.shape for projection in network.projections.values()]
        fused = network.fused is not None
        return room // activation_bytes(network.config, shapes, network.dtype, fused=fused, by_layer=by_layer)

    def _run(
        self, batch: list[Sequence], objective: Objective | None, tape: Tape | None, top: int
    ) -> tuple[float, Scores, tuple[Tensor, ...]]:
        device = self.network.device
        hidden, row_of_token = self._hidden(batch, tape)
        targets = torch.from_numpy(np.concatenate([sequence.targets for sequence in batch])).to(device)
        weights = torch.tensor([weight for each in batch for weight in each.weights], dtype=torch.float32).to(device)
        sampled = torch.tensor([value for each in batch for value in each.sampled], dtype=torch.float32).to(device)
        shape = (len(targets), min(top, self.network.vocabulary))
        scores = Scores(torch.empty_like(weights), targets.new_empty(shape), weights.new_empty(shape))
        total = 0.0
        hidden_grads: list[Tensor] = []
        # A few rows at a time go through the head and back.
        step = max(1, LOGITS_AT_ONCE[device.type] // self.network.vocabulary)
        for start in range(0, len(hidden), step):
            chosen = np.flatnonzero((row_of_token >= start) & (row_of_token < start + step))
            tokens, local = torch.from_numpy(chosen).to(device), torch.from_numpy(row_of_token[chosen] - start)
            part = hidden[start : start + step].detach().requires_grad_(objective is not None)
            every, local = self.network.logits(part).log_softmax(-1), local.to(device)
            values = every[local, targets[tokens]]
            scores.logprobs[tokens] = values.detach()
            if top:
                highest, likeliest = every.detach().topk(shape[1])
                scores.top_tokens[tokens], scores.top_logprobs[tokens] = likeliest[local], highest[local]
            # The backward half frees these rows of the vocabulary, unless a name still holds them.
            del every
            if objective:
                loss = objective.loss.total(values, sampled[tokens], weights[tokens])
                hidden_grads += torch.autograd.grad(loss, part)
                total += loss.item()
        if not objective:
            return total, scores, ()
        gradients = torch.autograd.grad(hidden, objective.parameters, torch.cat(hidden_grads), materialize_grads=True)
        return total, scores, gradients

    def _hidden(self, batch: list[Sequence], tape: Tape | None) -> tuple[Tensor, Indices]:
        """The hidden states that predict a scored token, and which of them each scored token reads."""
        network = self.network
        if network.packs_trees:
            branches, rows, taped = as_tree(batch)
            needed, row_of_token = np.unique(rows, return_inverse=True)
            plan = Plan(branches, network.device)
            recalled = int(np.count_nonzero(taped != ABSENT))
            if tape and recalled:
                plan.tape = tape.recall(np.resize(taped, plan.tokens.numel()))
            self.computed_tokens += plan.length
            self.recalled_tokens += recalled
            return network.tree_hidden(plan, needed), row_of_token
        # Padding comes after the real tokens, so it cannot affect them and needs no mask.
        tokens = pad_sequence([torch.from_numpy(sequence.inputs) for sequence in batch], batch_first=True)
        rows = np.concatenate([row * tokens.shape[1] + each.positions for row, each in enumerate(batch)])
        self.computed_tokens += tokens.numel()
        hidden = network.rows_hidden(tokens.to(network.device))[0].flatten(0, 1)
        return hidden[torch.from_numpy(rows).to(network.device)], np.arange(len(rows))
