"""gpu-check's stages that train small models on the device, and hold them to the CPU or to each other."""

from gpu_data import TEXT_MODELS, make_events, make_images, small_run, train_on_cpu
from gpu_sampling import compare_pictures, compare_predictions
from gpu_session import Session, StageError, each, gap, require_within

# How far, as a share, a short run may be from the CPU's.
TOLERANCES = {"fp32": 2e-3, "bf16": 2e-2}
STOPPED_EARLY = 75


def gap_from_cpu(session: Session, model: str, run: str, precision: str) -> float:
    """Of the losses. Gradients drift apart sooner, so only the first is compared."""
    ours, theirs = session.steps(run), session.steps(f"{model}-cpu")
    tolerance = TOLERANCES[precision]
    require_within(tolerance, gap([ours[0]["grad_norm"]], [theirs[0]["grad_norm"]]), "the first gradient")
    # A share of the first loss, since a later one may be close to zero.
    losses = gap((step["loss"] for step in ours), (step["loss"] for step in theirs), theirs[0]["loss"])
    return require_within(tolerance, losses, "a loss")


def compare_training(session: Session, models: list[str]) -> str:
    def compare(run: str) -> str:
        model, precision = run.split("-")
        session.dew("train", *small_run(model, run, session.device, precision))
        return f"{run} {gap_from_cpu(session, model, run, precision):.1e}"

    runs = [f"{model}-{precision}" for model in models for precision in TOLERANCES]
    return "furthest from the CPU's loss: " + ", ".join(each(compare, runs))


def training(session: Session) -> str:
    return compare_training(session, TEXT_MODELS)


def lora(session: Session) -> str:
    # An untrained base leaves the adapter far more to learn than the tolerance.
    session.dew("train", *small_run("gpt2", "lora-base", "cpu", "fp32"), "--set", "train.steps=1")
    train_on_cpu(session, "lora")
    return compare_training(session, ["lora"])


def table(session: Session) -> str:
    make_events(session)
    train_on_cpu(session, "table")
    return f"{compare_training(session, ['table'])}; {compare_predictions(session, 'table', 'events.csv')}"


def images(session: Session) -> str:
    models = ["classifier", "diffusion"]
    make_images(session)
    each(lambda model: train_on_cpu(session, model), models)
    losses = compare_training(session, models)
    return (
        f"{losses}; {compare_predictions(session, 'classifier', 'images-idx3')}; {compare_pictures(session)}"
    )


def require_same_bits(session: Session, one: str, other: str) -> None:
    session.dew("ckpt", "diff", one, other)
    if [step["loss"] for step in session.steps(one)] != [step["loss"] for step in session.steps(other)]:
        raise StageError("the weights are the same, but the logged losses differ")


def graphs(session: Session) -> str:
    def compare(model: str) -> None:
        on, off = f"{model}-graphs", f"{model}-no-graphs"
        session.dew("train", *small_run(model, on, session.device, "bf16"))
        session.dew("train", *small_run(model, off, session.device, "bf16"), "--no-cuda-graphs")
        require_same_bits(session, on, off)

    each(compare, TEXT_MODELS)
    return "the same bits with graphs and without"


def resume(session: Session) -> str:
    def compare(model: str) -> str:
        whole, broken = f"{model}-unbroken", f"{model}-resumed"
        session.dew("train", *small_run(model, whole, session.device, "bf16"))
        arguments = small_run(model, broken, session.device, "bf16")
        # However short its limit, a launch takes a step.
        session.dew("train", *arguments, "--time-limit", "0.001s", status=STOPPED_EARLY)
        session.dew("train", *arguments)
        steps = [entry["step"] for entry in session.experiment(broken)["resumes"]]
        if len(steps) != 1 or not 0 < steps[0] < len(session.steps(whole)):
            raise StageError(f"the run should resume once, midway, and resumed at {steps}")
        require_same_bits(session, whole, broken)
        return f"{model} at step {steps[0]}"

    return "the same bits after resuming " + ", ".join(each(compare, TEXT_MODELS))
