"""One reply in the making, and the choice of its next token."""

import math
import random
from collections import defaultdict
from dataclasses import dataclass, field

import torch
from torch import Tensor

from .errors import FatalError
from .projections import Pairs


@dataclass(eq=False)
class Generation:
    id: int
    weights: str
    pairs: Pairs
    prompt: list[int]
    stop: set[int]
    max_tokens: int
    temperature: float
    top_p: float
    # Its own stream of numbers, one a token, so that the reply does not depend on what else is in the batch.
    chance: random.Random
    tokens: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    seconds: float = 0.0
    error: Exception | None = None

    @property
    def stopped(self) -> bool:
        return bool(self.tokens) and self.tokens[-1] in self.stop

    @property
    def ended(self) -> bool:
        return self.stopped or len(self.tokens) >= self.max_tokens or self.error is not None


def extend(generations: list[Generation], rows: list[int], logits: Tensor) -> None:
    """Adds a token to each generation from its row of the logits. Several may share a row."""
    logprobs = logits.log_softmax(-1)
    alike: defaultdict[tuple[float, float], list[int]] = defaultdict(list)
    for index, generation in enumerate(generations):
        alike[generation.temperature, generation.top_p].append(index)
    tokens = torch.empty(len(rows), dtype=torch.long, device=logits.device)
    for (temperature, top_p), members in alike.items():
        draws = [generations[index].chance.random() for index in members]
        tokens[members] = _choose(logprobs, [rows[index] for index in members], draws, temperature, top_p)
    for generation, token, logprob in zip(generations, tokens.tolist(), logprobs[rows, tokens].tolist(), strict=True):
        if math.isfinite(logprob):
            generation.tokens.append(token)
            generation.logprobs.append(logprob)
        else:
            generation.error = FatalError(
                "The model's logits are not finite, so its weights have diverged. "
                "Go back to an earlier checkpoint, with a lower learning rate."
            )


def _choose(logprobs: Tensor, rows: list[int], draws: list[float], temperature: float, top_p: float) -> Tensor:
    if temperature < 1e-5:
        return logprobs.max(-1).indices[rows]
    chances = (logprobs if temperature == 1 else logprobs / temperature).softmax(-1)
    if top_p < 1:
        ranked, order = chances.sort(dim=-1, descending=True)
        beyond = ranked.cumsum(-1) - ranked >= top_p
        beyond[:, 0] = False
        chances = chances.scatter(-1, order, ranked.masked_fill(beyond, 0))
    totals = chances.cumsum(-1)[rows]
    # The first total to reach a point above zero belongs to a token whose chance is above zero.
    points = (1 - torch.tensor(draws, device=totals.device)[:, None]).clamp(min=1e-9) * totals[:, -1:]
    return torch.searchsorted(totals, points)[:, 0].clamp(max=totals.shape[1] - 1)
