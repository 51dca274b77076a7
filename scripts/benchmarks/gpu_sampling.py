"""gpu-check's trials of dew-sample: a model that the CPU trained must give the same on the device."""

import csv
import json
import math

from gpu_data import TEXT_MODELS
from gpu_session import Session, StageError, each, require_within
from training import Section

# In nats, for each format of the weights. On a GPU, bf16 weights also mean bf16 arithmetic.
TOLERANCES = {"f32": 1e-3, "bf16": 5e-2}
PROMPTS = 8
NEW_TOKENS = 16


def decoding_gaps(ours: Section, theirs: Section) -> list[float]:
    """Rounding may break a tie the other way, after which the two continue different texts."""
    gaps = []
    for index, (one, other) in enumerate(zip(ours["ids"], theirs["ids"], strict=True)):
        gaps.append(abs(ours["logprobs"][index] - theirs["logprobs"][index]))
        if one != other:
            break
    return gaps


def sampling(session: Session) -> str:
    text = (session.work / "small.txt").read_text()
    prompts = [json.dumps({"prompt": text[300 * index :][: 10 + 30 * index]}) for index in range(PROMPTS)]
    (session.work / "prompts.jsonl").write_text("\n".join(prompts) + "\n")

    def sample(model: str, device: str, weights: str) -> tuple[float, list[Section]]:
        common = [f"{model}-cpu", "--device", device, "--weights", weights, "--threads", 2, "--json"]
        score = session.dew("sample", "score", *common, "--data", "small")
        greedy = ["--greedy", "--ignore-eos", "--max-new-tokens", NEW_TOKENS, "--logprobs", 1]
        written = session.dew("sample", "generate", *common, "--prompts", "prompts.jsonl", *greedy)
        return json.loads(score)["loss"], [json.loads(line) for line in written.splitlines()]

    expected = {model: sample(model, "cpu", "f32") for model in TEXT_MODELS}

    def compare(name: str) -> str:
        model, weights = name.split("-")
        loss, texts = sample(model, session.device, weights)
        cpu_loss, cpu_texts = expected[model]
        require_within(TOLERANCES[weights], abs(loss - cpu_loss), "the score")
        gaps = [gap for pair in zip(texts, cpu_texts, strict=True) for gap in decoding_gaps(*pair)]
        worst = require_within(TOLERANCES[weights], max(gaps), "a log-probability")
        if len(gaps) < 2 * PROMPTS:
            raise StageError(f"the greedy texts leave the CPU's within {len(gaps)} tokens in all")
        return f"{name} {worst:.1e} in {len(gaps)} tokens"

    names = [f"{model}-{weights}" for model in TEXT_MODELS for weights in TOLERANCES]
    return "furthest from the CPU's log-probability: " + ", ".join(each(compare, names))


def compare_predictions(session: Session, model: str, file: str) -> str:
    def numbers(device: str) -> list[float]:
        """Without the labels, which follow from their probabilities and may differ in a tie."""
        out = session.dew("sample", "predict", f"{model}-cpu", file, "--probabilities", "--device", device)
        _, *rows = csv.reader(out.splitlines())
        return [number for row in rows for cell in row if (number := number_in(cell)) is not None]

    ours, theirs = numbers(session.device), numbers("cpu")
    worst = math.dist(ours, theirs) / math.sqrt(len(theirs))
    return f"predictions {require_within(TOLERANCES['f32'], worst, 'the mean prediction'):.1e}"


def number_in(cell: str) -> float | None:
    try:
        return float(cell)
    except ValueError:
        return None


def compare_pictures(session: Session) -> str:
    def draw(device: str, file: str) -> bytes:
        """A .npy of bytes, whose header is the same on both sides."""
        options = ["--class", "grey", "--count", 4, "--steps", 4, "--device", device]
        session.dew("sample", "generate", "diffusion-cpu", *options, "-o", file)
        return (session.work / file).read_bytes()

    pairs = zip(draw(session.device, "drawn.npy"), draw("cpu", "drawn-cpu.npy"), strict=True)
    worst = max(abs(ours - theirs) for ours, theirs in pairs)
    return f"pixels {require_within(1, worst, 'a drawn pixel')} of 255"
