"""The losses that `Loss` in src/core/engine.ts defines."""

from dataclasses import dataclass

import torch
from torch import Tensor

from .errors import UsageError


@dataclass(frozen=True)
class Loss:
    name: str
    low: float = 0.0
    high: float = float("inf")

    def total(self, logprobs: Tensor, sampled: Tensor, weights: Tensor) -> Tensor:
        # A token that nobody sampled counts as just sampled, so every loss gives it the gradient of cross-entropy.
        ratio = (logprobs - torch.where(sampled.isnan(), logprobs.detach(), sampled)).exp()
        match self.name:
            case "cross_entropy":
                gain = weights * logprobs
            case "importance_sampling":
                gain = weights * ratio
            case "ppo":
                gain = torch.minimum(weights * ratio, weights * ratio.clamp(self.low, self.high))
            case "cispo":
                gain = ratio.detach().clamp(self.low, self.high) * weights * logprobs
            case "masked_reinforce":
                strayed = ((weights > 0) & (ratio > self.high)) | ((weights < 0) & (ratio < self.low))
                gain = weights.masked_fill(strayed, 0) * logprobs
            case _:
                raise UsageError(f'There is no loss named "{self.name}".')
        return -gain.sum()
