"""The time-to-loss workload: whole processes that learn Shakespeare by characters."""

from pathlib import Path
from statistics import median

from harness import ROOT, Bench, BenchError, Comparison, Sample, note
from torch_modes import Mode, modes_to_try
from training import (
    BYTE_VOCABULARY,
    CHARACTER_LAYOUT,
    SHAPES,
    Section,
    flops_per_token,
    gpt2_config,
    peak_for_run,
    precision_of_run,
    run_dew,
    validation_loss,
    window_shakespeare,
    write_json,
)

TARGET_LOSS = 1.88
TRIAL_STEPS = 60
SEEDS = 20


def nanogpt_config(steps: int) -> Section:
    """nanoGPT's recipe for Shakespeare on a CPU, without its periodic evaluation."""
    config = gpt2_config(SHAPES["train-tiny"], steps, lr=1e-3)
    config["model"]["bias"] = False
    config["schedule"] = {"kind": "cosine", "warmup": steps // 20, "final_ratio": 0.1}
    config["train"]["log_every"] = 100
    return config


def write_job(bench: Bench, steps: int) -> Path:
    return write_json({"config": nanogpt_config(steps), "text": str(bench.text)}, bench.folder / "job.json")


def fastest_mode(bench: Bench, steps: int) -> Mode:
    """Whole runs take minutes, so each mode's is estimated from a short one."""
    modes = modes_to_try(bench)
    if len(modes) == 1:
        return modes[0]
    job = write_job(bench, min(steps, TRIAL_STEPS))

    def estimate(mode: Mode) -> float:
        if mode.compiled:
            mode.run(bench, "torch_peer.py", job)  # fills the compiler's cache, as the rounds will find it
        finished = mode.run(bench, "torch_peer.py", job)
        taken = finished.report()["seconds"]
        seconds = finished.seconds + (steps - len(taken)) * median(taken)
        note(f"  PyTorch {mode} would take {seconds:.1f} s")
        return seconds

    return min(modes, key=estimate)


def time_dew(bench: Bench, config: Section | Path, seed: int) -> Sample:
    finished, metrics = run_dew(bench, config, seed)
    last = [line for line in metrics if line["split"] == "train"][-1]
    loss = validation_loss(metrics)
    note(f"  dew, seed {seed}: {finished.seconds:.2f} s, validation loss {loss:.4f}")
    facts = {"validation_loss": loss, "GFLOP": flops_per_token(last) * last["tokens"] / 1e9}
    return Sample(finished.seconds, finished.peak_bytes, {"precision": precision_of_run(bench), **facts})


def shakespeare(workload: str, bench: Bench) -> list[Comparison]:
    """Whole processes, dew's with another seed in each round.

    dew also runs nanoGPT's recipe, which splits the gain into recipe and speed.
    """
    window_shakespeare(bench, BYTE_VOCABULARY, *CHARACTER_LAYOUT)
    config = ROOT / "configs/shakespeare-char.json"
    worst = max(float(time_dew(bench, config, seed).facts["validation_loss"]) for seed in range(SEEDS))
    if worst > TARGET_LOSS:
        raise BenchError(
            f"{config.name} has a loss of {worst:.4f} on one of {SEEDS} seeds, over {TARGET_LOSS}"
        )
    steps = bench.steps or 2000
    mode = fastest_mode(bench, steps)
    job = write_job(bench, steps)

    tuned, plain, theirs, peaks = [], [], [], []
    for seed in range(bench.rounds):
        tuned.append(time_dew(bench, config, seed))
        peaks.append(peak_for_run(bench, 1e9 * float(tuned[-1].facts["GFLOP"])))
        finished = mode.run(bench, "torch_peer.py", job)
        loss = finished.report()["validation_loss"]
        note(f"  PyTorch: {finished.seconds:.1f} s, validation loss {loss:.4f}")
        theirs.append(Sample(finished.seconds, finished.peak_bytes, {"validation_loss": loss}))
        plain.append(time_dew(bench, nanogpt_config(steps), seed))

    name = f"nanoGPT's recipe of {steps} steps"
    torch = f"{finished.report()['version']}, {mode}"
    return [
        Comparison(workload, "s", f"{name} in {torch}", tuned, theirs, peaks),
        Comparison(f"{workload}/recipe", "s", f"{name} in dew", tuned, plain),
        Comparison(f"{workload}/speed", "s", f"{name} in {torch}", plain, theirs),
    ]
