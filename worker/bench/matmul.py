"""Prints the best rate, in operations a second, at which torch multiplies large square matrices on this CPU."""

import sys
import timeit
from functools import partial

import torch


def rate(size: int, dtype: torch.dtype) -> float:
    left, right, out = (torch.randn(size, size).to(dtype) for _ in range(3))
    return 2 * size**3 / min(timeit.repeat(partial(torch.mm, left, right, out=out), number=1, repeat=10))


if __name__ == "__main__":
    print(max(rate(size, torch.bfloat16 if sys.argv[1] == "bf16" else torch.float32) for size in (1024, 2048)))
