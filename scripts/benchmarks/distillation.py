"""A small new model learns Shakespeare for the same steps, with a teacher and without."""

import json
from typing import Any

from decoding import download_model
from harness import Bench, BenchError, Comparison, Sample
from training import run_dew

TEACHER = "HuggingFaceTB/SmolLM2-360M-Instruct"
CONTEXT = 128


def student(bench: Bench, objective: dict[str, Any], seed: int) -> Sample:
    """Its perplexity on the whole validation split."""
    config = {
        "model": {"layers": 2, "width": 128, "heads": 4, "tie_embeddings": True},
        "objective": objective,
        "train": {"steps": bench.steps or 300, "batch": 2},
        "eval": {"every": 0, "windows": 64},
    }
    finished, _ = run_dew(bench, config, seed)
    scores = json.loads((bench.folder / "run/experiment.json").read_text())["final_metrics"]["val"]
    return Sample(
        scores["perplexity"],
        finished.peak_bytes,
        {"loss": scores["loss"], "seconds": round(finished.seconds)},
    )


def against_plain_training(workload: str, bench: Bench) -> list[Comparison]:
    """Each round has its own seed."""
    teacher = download_model(TEACHER)
    bench.dew("window", "text", bench.text, "-t", teacher, "-o", bench.folder / "data", "--context", CONTEXT)
    distilled = [student(bench, {"teacher": teacher}, seed) for seed in range(bench.rounds)]
    plain = [student(bench, {}, seed) for seed in range(bench.rounds)]
    if any(one.value >= other.value for one, other in zip(distilled, plain, strict=True)):
        raise BenchError(f"the teacher did not help: {distilled} against {plain}")
    return [Comparison(workload, "perplexity", "without a teacher", distilled, plain)]
