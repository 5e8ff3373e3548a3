"""Splits sequences into passes that fit a token budget, and lays each pass out as a tree."""

import math
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from .channel import Message
from .plan import Branch, Indices, shared_length
from .tape import ABSENT


@dataclass
class Sequence:
    """A datum's scored tokens, and the tokens before the last of them. Nothing after that needs computing."""

    index: int
    inputs: Indices
    # For each scored token: the position before it, its id, its weight and the sampler's log-probability.
    # Alternatives come after the datum's own tokens, and have NaN for the last.
    positions: Indices
    targets: Indices
    weights: list[float]
    sampled: list[float]
    # Where each input is on the sampler's tape.
    taped: Indices


def sequence_of(index: int, tokens: list[int], weights: list[float], logprobs: list[float] | None) -> Sequence | None:
    scored = [position for position, weight in enumerate(weights) if weight]
    if not scored:
        return None
    ids = np.array(tokens, dtype=np.int64)
    sampled = [logprobs[position] if logprobs else 0.0 for position in scored]
    inputs, taped = ids[: scored[-1]], np.full(scored[-1], ABSENT)
    return Sequence(index, inputs, np.array(scored) - 1, ids[scored], [weights[i] for i in scored], sampled, taped)


def add_alternatives(sequence: Sequence, alternatives: list[Message]) -> None:
    sequence.positions = np.append(sequence.positions, [each["position"] - 1 for each in alternatives])
    sequence.targets = np.append(sequence.targets, [each["token"] for each in alternatives])
    sequence.weights += [each["weight"] for each in alternatives]
    sequence.sampled += [math.nan] * len(alternatives)


def in_tree_order(sequences: list[Sequence]) -> list[Sequence]:
    """In this order, a sequence shares no more with any earlier one than with the one just before it."""
    return sorted(sequences, key=lambda sequence: sequence.inputs.tobytes())


def tree_passes(sequences: list[Sequence], budget: int) -> list[list[Sequence]]:
    """Cuts where the fewest shared tokens have to be computed again. A sequence over the budget goes alone."""
    shared = [0, *(shared_length(first.inputs, second.inputs) for first, second in pairwise(sequences))]
    new = [0, *accumulate(len(sequence.inputs) - count for sequence, count in zip(sequences, shared, strict=True))]
    # A pass has a fixed cost too, here in tokens. best[end] is the least cost of sequences[:end], and its last cut.
    per_pass = 32
    best: list[tuple[float, int]] = [(0, 0)]
    for end in range(1, len(sequences) + 1):
        choice = (math.inf, 0)
        for start in range(end - 1, -1, -1):
            if start < end - 1 and shared[start] + new[end] - new[start] > budget:
                break
            choice = min(choice, (best[start][0] + shared[start] + per_pass, start))
        best.append(choice)
    passes, end = [], len(sequences)
    while end:
        passes.append(sequences[best[end][1] : end])
        end = best[end][1]
    return passes[::-1]


def tree_size(sequences: list[Sequence]) -> int:
    shared = sum(shared_length(first.inputs, second.inputs) for first, second in pairwise(sequences))
    return sum(len(sequence.inputs) for sequence in sequences) - shared


def row_passes(sequences: list[Sequence], budget: int) -> list[list[Sequence]]:
    """For models that need plain rows: those of like length go together, since each is padded to the longest."""
    passes: list[list[Sequence]] = []
    for sequence in sorted(sequences, key=lambda sequence: -len(sequence.inputs)):
        if not passes or (len(passes[-1]) + 1) * len(passes[-1][0].inputs) > budget:
            passes.append([])
        passes[-1].append(sequence)
    return passes


def as_tree(sequences: list[Sequence]) -> tuple[list[Branch], Indices, Indices]:
    """The branches; for each scored token, the row of the packed pass that predicts it; and each row's on the tape."""
    branches: list[Branch] = []
    rows, taped = [], []
    inputs = keys = sequences[0].inputs[:0]
    size = 0
    for sequence in sequences:
        shared = shared_length(inputs, sequence.inputs)
        inputs = sequence.inputs
        keys = np.concatenate([keys[:shared], np.arange(size, size + len(inputs) - shared)])
        if len(inputs) > shared:
            branches.append(Branch(inputs[shared:].tolist(), keys))
            taped.append(sequence.taped[shared:])
            size += len(inputs) - shared
        rows.append(keys[sequence.positions])
    return branches, np.concatenate(rows), np.concatenate(taped)
