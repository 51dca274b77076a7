"""The workloads of dew-train's own choices: a search beside random draws, and a budget of time."""

import json
import shutil
from pathlib import Path

from harness import ROOT, Bench, Comparison, Sample, note
from training import BYTE_VOCABULARY, window_shakespeare, write_json

RANDOM_TRIALS = 16
SPACE = {
    "optimizer.lr": {"min": 0.001, "max": 0.3, "scale": "log"},
    "optimizer.adamw_lr": {"min": 0.0003, "max": 0.1, "scale": "log"},
    "optimizer.momentum": {"min": 0.5, "max": 0.98},
    "schedule.decay": {"min": 0.05, "max": 1.0},
}
BUDGET_SECONDS = 60


def make_dataset(bench: Bench) -> Path:
    window_shakespeare(bench, BYTE_VOCABULARY, "--context", 64)
    return bench.folder / "data"


def run_search(bench: Bench, data: Path, method: str, trials: int, seed: int) -> list[tuple[float, float]]:
    """After each trial: the steps so far, in whole trials, and the best final loss so far."""
    sweep = {"random": SPACE, "draws": trials, "method": method, "seed": seed}
    config = {"extends": str(ROOT / "configs/shakespeare-char.json"), "train": {"steps": 120}, "sweep": sweep}
    folder = bench.folder / "search"
    shutil.rmtree(folder, ignore_errors=True)
    bench.train(write_json(config, bench.folder / "search.json"), "--search", "--data", data, "-o", folder)
    progress, spent, best = [], 0.0, float("inf")
    for number in range(trials):
        trial = json.loads((folder / f".search/{number}.json").read_text())
        spent += len(trial["costs"]) / 4 if trial["state"] == "pruned" else 1
        best = min(best, trial["costs"][-1]) if trial["state"] == "finished" else best
        progress.append((spent, best))
    return progress


def against_random(workload: str, bench: Bench) -> list[Comparison]:
    """Each round has another seed. The search gets half of random search's steps."""
    data = make_dataset(bench)
    ours, theirs = [], []
    for seed in range(100, 100 + bench.rounds):
        target = run_search(bench, data, "random", RANDOM_TRIALS, seed)[-1][1]
        progress = run_search(bench, data, "tpe", RANDOM_TRIALS * 2, seed)
        at_half = min(best for spent, best in progress if spent <= RANDOM_TRIALS / 2)
        needed = min((spent for spent, best in progress if best <= target), default=float("inf"))
        note(f"  seed {seed}: {at_half:.4f} against {target:.4f}, reached in the steps of {needed} trials")
        ours.append(Sample(at_half, 0))
        theirs.append(Sample(target, 0))
    return [Comparison(workload, "nats", "random search, with twice the steps", ours, theirs)]


def on_time(workload: str, bench: Bench) -> list[Comparison]:
    data, run = make_dataset(bench), bench.folder / "run"
    taken = []
    for _ in range(bench.rounds):
        shutil.rmtree(run, ignore_errors=True)
        finished = bench.train("tiny", "--data", data, "-o", run, "--budget", f"{BUDGET_SECONDS}s")
        taken.append(Sample(finished.seconds, finished.peak_bytes))
    return [Comparison(workload, "s", "the budget", taken, [Sample(BUDGET_SECONDS, 0)] * len(taken))]
