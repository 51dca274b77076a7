#!/usr/bin/env python3
"""Prints the quintics of libcore/train/step/orthogonalize.cpp.

Each is the odd quintic nearest to 1 over the singular values that the steps before it leave, as in Amsel et
al., "The Polar Express".
"""

import math

import numpy as np

STEPS = 4
SMALLEST = 1e-3  # of the singular values that matter, beside a Frobenius norm of 1
# Fitting below this share of the largest value would make a quintic dip to nearly 0 between its peaks.
CUSHION = 0.024
SAFETY = 1.02  # rounding may push a singular value this far past the fitted range


def nearest_to_one(low: float, high: float) -> list[float]:
    """By Remez's exchange: the error alternates at the two ends and at the quintic's two turning points."""
    turns = [(3 * low + high) / 4, (low + 3 * high) / 4]
    for _ in range(100):
        rows = [[x, x**3, x**5, (-1) ** index] for index, x in enumerate([low, *turns, high])]
        a, b, c, _ = np.linalg.solve(np.array(rows), np.ones(4))
        turns = [
            math.sqrt((-3 * b + sign * math.sqrt(9 * b * b - 20 * a * c)) / (10 * c)) for sign in (-1, 1)
        ]
    return [a, b, c]


def main() -> None:
    low, high = SMALLEST, 1.0
    for _ in range(STEPS):
        terms = list(zip(nearest_to_one(max(low, CUSHION * high), high), (1, 3, 5), strict=True))
        low, high = (sum(factor * x**power for factor, power in terms) for x in (low, high))
        centring = 2 / (low + high)
        low, high = centring * low, centring * high
        print(", ".join(f"{centring * factor / SAFETY**power:.4f}F" for factor, power in terms))


if __name__ == "__main__":
    main()
