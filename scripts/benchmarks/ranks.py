"""The workloads on several ranks of one thread, beside one such rank. A peak is the largest process's."""

import shutil
from statistics import harmonic_mean

import training
from agreement import require_agreement
from harness import ROOT, Bench, Comparison, Sample, note

WARMUP_STEPS = 2
TIMED_STEPS = 6


def run_ranks(bench: Bench, ranks: int, warmup: int, fsdp: int = 1) -> Sample:
    run = bench.folder / "run"
    shutil.rmtree(run, ignore_errors=True)
    command = [
        *["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", ranks],
        *[ROOT / "build/bin/dew-train", bench.folder / "ranks.json", "--data", bench.folder / "data"],
        *["--device", "cpu", "--threads", 1, "--quiet", "--set", f"train.precision={bench.precision}"],
        *["--set", f"mesh.fsdp={fsdp}"],
    ]
    state_bytes = bench.run([*command, "--dry-run", "--json"]).report()["memory"]["optimizer"]
    finished = bench.run([*command, "-o", run])
    lines = training.read_metrics(run)
    rate = harmonic_mean(training.step_rates(lines, warmup))
    facts = {"last_loss": lines[-1]["loss"], "optimizer_bytes": state_bytes}
    return Sample(rate, finished.peak_bytes, {"precision": training.precision_of_run(bench), **facts})


def compare(
    workload: str, bench: Bench, shape: training.Shape, ranks: int, fsdp: int, steps: int
) -> list[Comparison]:
    warmup = bench.warmup or WARMUP_STEPS
    training.make_one_batch(bench, shape)
    comparisons = []
    for kind, lr in (("adamw", 1e-4), ("muon", 1e-3)):
        config = training.gpt2_config(shape, warmup + (bench.steps or steps), lr)
        config["optimizer"]["kind"] = kind
        training.write_json(config, bench.folder / "ranks.json")
        several, one = [], []
        for _ in range(bench.rounds):
            several.append(run_ranks(bench, ranks, warmup, fsdp))
            one.append(run_ranks(bench, 1, warmup))
            note(f"  {kind}: {several[-1].value:.0f} tokens/s on {ranks} ranks, {one[-1].value:.0f} on one")
            require_agreement(several[-1], one[-1], ["last_loss"])
        comparisons.append(Comparison(f"{workload}/{kind}", "tokens/s", "one rank", several, one))
    return comparisons


def two_replicas(workload: str, bench: Bench) -> list[Comparison]:
    return compare(workload, bench, training.SHAPES["train-small"], ranks=2, fsdp=1, steps=TIMED_STEPS)


def two_shards(workload: str, bench: Bench) -> list[Comparison]:
    return compare(workload, bench, training.SHAPES["train-small"], ranks=2, fsdp=2, steps=TIMED_STEPS)


def four_shards(workload: str, bench: Bench) -> list[Comparison]:
    """For the peak memory, which includes the last checkpoint and the final model."""
    return compare(workload, bench, training.SHAPES["train-124m"], ranks=4, fsdp=4, steps=1)
