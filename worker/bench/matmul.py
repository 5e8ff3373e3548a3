"""Prints the rate, in operations a second, at which torch goes on multiplying large square matrices on this CPU."""

import sys
import timeit
from functools import partial

import torch


def rate(size: int, dtype: torch.dtype) -> float:
    left, right, out = (torch.randn(size, size).to(dtype) for _ in range(3))
    timer = timeit.Timer(partial(torch.mm, left, right, out=out))
    # A second or more, since a pass too must live with the machine's slow moments.
    count = timer.autorange()[0] * 5
    return 2 * size**3 * count / timer.timeit(count)


if __name__ == "__main__":
    print(max(rate(size, torch.bfloat16 if sys.argv[1] == "bf16" else torch.float32) for size in (1024, 2048)))
