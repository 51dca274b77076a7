"""The ranks workload: two ranks of one thread beside one such rank, on train-small."""

import json
import shutil

import training
from agreement import require_agreement
from harness import ROOT, Bench, Comparison, Sample, note

WARMUP_STEPS = 2
TIMED_STEPS = 6


def run_ranks(bench: Bench, ranks: int, warmup: int) -> Sample:
    run = bench.folder / "run"
    shutil.rmtree(run, ignore_errors=True)
    command = [
        *["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", ranks],
        *[ROOT / "build/bin/dew-train", bench.folder / "ranks.json", "--data", bench.folder / "data"],
        *["--device", "cpu", "--threads", 1, "--quiet", "--set", f"train.precision={bench.precision}"],
    ]
    state_bytes = bench.run([*command, "--dry-run", "--json"]).report()["memory"]["optimizer"]
    finished = bench.run([*command, "-o", run])
    lines = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    rate = len(lines[warmup:]) / sum(1 / line["tokens_per_s"] for line in lines[warmup:])
    facts = {"last_loss": lines[-1]["loss"], "optimizer_bytes": state_bytes}
    return Sample(rate, finished.peak_bytes, {"precision": training.precision_of_run(bench), **facts})


def two_ranks(workload: str, bench: Bench) -> list[Comparison]:
    """The peak is that of the largest process."""
    shape = training.SHAPES["train-small"]
    warmup = bench.warmup or WARMUP_STEPS
    training.make_one_batch(bench, shape)
    comparisons = []
    for kind, lr in (("adamw", 1e-4), ("muon", 1e-3)):
        config = training.gpt2_config(shape, warmup + (bench.steps or TIMED_STEPS), lr)
        config["optimizer"]["kind"] = kind
        training.write_json(config, bench.folder / "ranks.json")
        two, one = [], []
        for _ in range(bench.rounds):
            two.append(run_ranks(bench, 2, warmup))
            one.append(run_ranks(bench, 1, warmup))
            note(f"  {kind}: {two[-1].value:.0f} tokens/s on two ranks, {one[-1].value:.0f} on one")
            require_agreement(two[-1], one[-1], ["last_loss"])
        comparisons.append(Comparison(f"{workload}/{kind}", "tokens/s", "one rank", two, one))
    return comparisons
