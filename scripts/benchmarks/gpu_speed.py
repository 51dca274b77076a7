"""gpu-check's stages that time and profile dew at full size."""

import shutil
from statistics import harmonic_mean, mean

from gpu_data import GPT2, LLAMA, large_shape
from gpu_session import Session, StageError
from harness import ROOT
from training import Section, Shape, gpt2_config, step_rates, write_json

LEARNING_RATE = 1e-4


def tokens_per_second(steps: list[Section], shape: Shape) -> float:
    return harmonic_mean(step_rates(steps, shape.warmup)[: shape.steps])


def measure(session: Session, model: str, shape: Shape, profiled: int, *config: object) -> str:
    """The profiled steps follow the timed ones, which saves a start and a checkpoint."""
    run, timed = f"{model}-large", shape.warmup + shape.steps
    last = timed + profiled
    options = ["--set", f"train.steps={last}", "--profile-steps", f"{timed + 1}:{last}"]
    table = session.dew(
        "train", *config, "--data", f"{model}-data", "-o", run, "--device", session.device, *options
    )
    with (session.results / "profile.txt").open("a", encoding="utf-8") as profile:
        profile.write(f"{model}\n{table}\n")
    shutil.copy(session.work / run / "trace.json", session.results / f"trace-{model}.json")

    steps = session.steps(run)
    if not steps[-1]["loss"] < steps[0]["loss"]:
        raise StageError(f"the loss did not fall: {steps[0]['loss']}, then {steps[-1]['loss']}")
    figures = [f"{tokens_per_second(steps, shape):,.0f} tokens/s"]
    if "utilization" in steps[shape.warmup]:
        figures.append(f"{mean(step['utilization'] for step in steps[shape.warmup : timed]):.1%} of the peak")
    micro_batch = session.experiment(run)["choices"]["micro_batch"]
    return f"{', '.join(figures)}; {shape.batch} x {shape.context} tokens a step, micro-batch {micro_batch}"


def gpt2(session: Session) -> str:
    shape = large_shape(session, GPT2)
    config = gpt2_config(shape, shape.warmup + shape.steps, LEARNING_RATE)
    return measure(session, "gpt2", shape, 3, write_json(config, session.work / "gpt2-large.json"))


def llama(session: Session) -> str:
    shape = large_shape(session, LLAMA)
    settings = ["train.log_every=1", f"train.batch={shape.batch}", f"model.layers={shape.layers}"]
    options = [word for setting in settings for word in ("--set", setting)]
    return measure(session, "llama", shape, 1, ROOT / "configs/llama-135m.json", *options)
