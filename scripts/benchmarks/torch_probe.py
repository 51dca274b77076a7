"""Prints how many times as long as in fp32 a layer's three products take PyTorch in bf16."""

import math
import time

import torch
import torch.nn.functional as F

SIDE = 384
TURNS = 3
SECONDS_A_TURN = 0.1


def least_seconds(dtype: torch.dtype) -> float:
    x, weight = (torch.randn(SIDE, SIDE, dtype=dtype, requires_grad=True) for _ in range(2))
    least, deadline = math.inf, time.perf_counter() + SECONDS_A_TURN
    while least == math.inf or time.perf_counter() < deadline:
        started = time.perf_counter()
        y = F.linear(x, weight)
        torch.autograd.grad(y, (x, weight), y.detach())
        least = min(least, time.perf_counter() - started)
    return least


def main() -> None:
    turns = [(least_seconds(torch.bfloat16), least_seconds(torch.float32)) for _ in range(TURNS)]
    bf16, fp32 = map(min, zip(*turns, strict=True))
    print(bf16 / fp32)


if __name__ == "__main__":
    main()
