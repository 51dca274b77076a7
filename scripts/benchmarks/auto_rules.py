#!/usr/bin/env python3
"""Prints the constants of libcore/train/config/auto_rules.cpp, fitted to the runs in auto_sweep.csv."""

import csv
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from auto_sweep import RESULTS, Trial


@dataclass(frozen=True)
class Run:
    study: str
    trial: Trial
    distinct_tokens: int
    loss: float

    @property
    def tokens(self) -> int:
        return self.trial.steps * self.trial.batch

    @property
    def epochs(self) -> float:
        return self.tokens / self.distinct_tokens

    @property
    def parameters(self) -> int:
        return self.trial.block_parameters


def read_runs() -> list[Run]:
    runs = []
    for study, corpus, *numbers, distinct, loss in list(csv.reader(RESULTS.read_text().splitlines()))[1:]:
        pages, width, layers, steps, batch = map(int, numbers[:5])
        trial = Trial(corpus, pages, width, layers, steps, batch, *map(float, numbers[5:]))
        runs.append(Run(study, trial, int(distinct), float(loss)))
    return runs


def solve(rows: Sequence[Sequence[float]], targets: Sequence[float]) -> tuple[list[float], float]:
    """Least squares: the coefficients, and the root mean square error."""
    matrix = np.array(rows)
    coefficients = np.linalg.lstsq(matrix, np.array(targets), rcond=None)[0]
    return coefficients.tolist(), math.sqrt(np.mean((matrix @ coefficients - targets) ** 2))


def best_setting(
    runs: list[Run], study: str, setting: Callable[[Trial], float], scale: Callable[[Run], float]
) -> tuple[float, float]:
    """The best value as factor x scale^exponent. Near a centre the loss is a parabola in its logarithm."""
    centres = {(run.trial.corpus, run.trial.width): run for run in runs if run.study == "centre"}
    rows, targets = [], []
    for run in (run for run in runs if run.study == study):
        centre = centres[run.trial.corpus, run.trial.width]
        x, x0 = math.log(setting(run.trial)), math.log(setting(centre.trial))
        rows.append([x * x - x0 * x0, x - x0, (x - x0) * math.log(scale(centre))])
        targets.append(run.loss - centre.loss)
    (curvature, slope, drift), _ = solve(rows, targets)
    return math.exp(-slope / (2 * curvature)), -drift / (2 * curvature)


def by_repeats(runs: list[Run]) -> list[list[Run]]:
    """The runs that differ only in how they are regularised."""
    groups = defaultdict(list)
    for run in (run for run in runs if run.study == "repeats"):
        groups[run.trial.pages, run.trial.width, run.trial.steps].append(run)
    return list(groups.values())


def best_dropout(runs: list[Run]) -> list[float]:
    """As factor x ln(epochs)^a x (parameters / distinct tokens)^b."""
    rows, targets = [], []
    for group in by_repeats(runs):
        roots = [math.sqrt(run.trial.dropout) for run in group]
        (curvature, slope, _), _ = solve([[x * x, x, 1] for x in roots], [run.loss for run in group])
        first = group[0]
        rows.append([1, math.log(math.log(first.epochs)), math.log(first.parameters / first.distinct_tokens)])
        targets.append(2 * math.log(-slope / (2 * curvature)))
    (constant, *exponents), _ = solve(rows, targets)
    return [math.exp(constant), *exponents]


def loss_law(runs: list[Run]) -> tuple[float, tuple[float, float, float]]:
    """loss = E + S (N^-a + (D / r)^-a), with an E for each dataset. Returns the error, and (a, r, R).

    That is Chinchilla's law with one exponent, which keeps r tokens for each parameter at any scale. Repeated
    tokens count for less, as in Muennighoff et al.: all further epochs together are worth R new ones.
    """
    used = [run for run in runs if run.study in ("centre", "size")]
    used += [min(group, key=lambda run: run.loss) for group in by_repeats(runs)]
    datasets = sorted({run.distinct_tokens for run in used})

    def error(exponent: float, ratio: float, worth: float) -> float:
        rows = []
        for run in used:
            epochs = min(run.epochs, 1) + worth * (1 - math.exp(-max(run.epochs - 1, 0) / worth))
            excess = run.parameters**-exponent + (epochs * run.distinct_tokens / ratio) ** -exponent
            rows.append([excess, *(float(run.distinct_tokens == dataset) for dataset in datasets)])
        return solve(rows, [run.loss for run in used])[1]

    grid = itertools.product(np.arange(0.1, 0.7, 0.02), np.geomspace(1, 200, 61), np.arange(0.5, 8, 0.5))
    return min((error(*point), point) for point in grid)


def main() -> None:
    runs = read_runs()

    def steps(run: Run) -> float:
        return run.trial.steps / 1000

    def weight_decay(trial: Trial) -> float:
        return trial.total_decay / (trial.lr * trial.steps)

    rules = {
        "kBatchTokens": best_setting(runs, "batch", lambda trial: trial.batch, lambda run: run.tokens / 1e6),
        "kLr": best_setting(runs, "lr", lambda trial: trial.lr, steps),
        "kHeadLrTimesWidth": best_setting(runs, "head_lr", lambda trial: trial.head_lr * trial.width, steps),
        "kWeightDecay": best_setting(runs, "total_decay", weight_decay, lambda _: 1)[:1],
        "kDropout": best_dropout(runs),
    }
    error, law = loss_law(runs)
    for name, values in (rules | {"kLossLaw": law}).items():
        print(f"{name}{{{', '.join(f'{value:.3g}' for value in values)}}}")
    print(f"The loss law's error is {error:.3f} nats.")


if __name__ == "__main__":
    main()
