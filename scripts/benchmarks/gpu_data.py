"""The datasets and configs of gpu-check's stages, all generated."""

import itertools
import json
import random
import string

from gpu_session import Session, StageError, each
from training import Section, Shape, write_json

# Each side's warm-up and timed steps last seconds, so that the card is at its power limit.
GPT2 = Shape(12, 12, 768, context=1024, batch=64, vocab_size=50257, warmup=12, steps=28)
LLAMA = Shape(30, 9, 576, context=2048, batch=256, vocab_size=49152, warmup=2, steps=3)
TINY = Shape(1, 2, 64, context=64, batch=4, vocab_size=1000, warmup=2, steps=8)

BODY = {"layers": 2, "width": 128, "heads": 2}
# Between them, the two models of text use every op, and both head sizes of the flash kernels.
SMALL_CONFIGS: dict[str, Section] = {
    "gpt2": {"model": BODY | {"family": "gpt2", "dropout": 0.1}, "optimizer": {"kind": "adamw"}},
    "llama": {"model": BODY | {"kv_heads": 1, "head_dim": 128}},
    "lora": {"optimizer": {"lr": 1e-2}, "train": {"init_from": "lora-base", "lora": {"rank": 8}}},
    "table": {"model": BODY, "objective": {"kind": "causal"}},
    "classifier": {"model": BODY, "objective": {"kind": "supervised"}, "optimizer": {"kind": "adamw"}},
    "diffusion": {"model": BODY, "objective": {"kind": "diffusion"}, "train": {"ema": 0.9}},
}
TEXT_MODELS = ["gpt2", "llama"]
DATASETS = {"table": "events", "classifier": "images", "diffusion": "images"}
SMALL_CONTEXT = 160  # not a whole number of attention tiles
SMALL_TRAINING = {"steps": 12, "batch": 3, "micro_batch": 2, "log_every": 1}


def large_shape(session: Session, shape: Shape) -> Shape:
    return TINY if session.tiny else shape


def small_run(model: str, run: str, device: str, precision: str) -> list[object]:
    """dew-train's arguments."""
    precision = "fp32" if device == "cpu" else precision
    choices = ["--device", device, "--threads", 2, "--set", f"train.precision={precision}"]
    return [f"{model}.json", "--data", DATASETS.get(model, "small"), "-o", run, *choices]


def generated_text(words: int) -> str:
    """Random words whose frequencies follow Zipf's law, so that a few ids fill much of a batch."""
    draw = random.Random(0)
    lexicon = [
        "".join(draw.choices(string.ascii_lowercase, k=draw.randint(3, 9))) for _ in range(words // 10)
    ]
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(lexicon) + 1)))
    return " ".join(draw.choices(lexicon, cum_weights=weights, k=words))


def make_text(session: Session) -> None:
    (session.work / "small.txt").write_text(generated_text(5000))
    session.dew("tokenize", "train", "small.txt", "-o", "small-tok.json", "--vocab-size", 501)
    layout = ["--context", SMALL_CONTEXT, "--split-by", "position"]
    session.dew("window", "text", "small.txt", "-t", "small-tok.json", "-o", "small", *layout)


def make_events(session: Session) -> None:
    """Sequences of many lengths, so that some windows are padded."""
    draw = random.Random(0)
    rows = ["user,time,page,amount"]
    for user in range(40):
        for time in range(draw.randint(5, 60)):
            page = (user + time) % 5
            rows.append(f"{user},{time},page{page},{page + draw.gauss(0, 0.3):.3f}")
    (session.work / "events.csv").write_text("\n".join(rows) + "\n")
    layout = ["--context", 24, "--id", "user", "--order", "time"]
    session.dew("window", "table", "events.csv", "-o", "events", *layout)


def make_images(session: Session) -> None:
    """An IDX file of noise, in which the class decides the brightness."""
    draw = random.Random(0)
    count, side = 120, 12
    labels = bytes(index % 3 for index in range(count))
    pixels = bytes(80 * label + draw.randrange(90) for label in labels for _ in range(side * side))
    for name, shape, content in (
        ("images-idx3", [count, side, side], pixels),
        ("labels-idx1", [count], labels),
    ):
        header = b"".join(number.to_bytes(4, "big") for number in (0x800 + len(shape), *shape))
        (session.work / name).write_bytes(header + content)
    session.dew("window", "images", "images-idx3", "-o", "images", "--classes", "dark,grey,light")


def train_on_cpu(session: Session, model: str) -> None:
    """The run MODEL-cpu, to which the device is held."""
    config = SMALL_CONFIGS[model]
    # Their examples are short, so a batch needs more of them for rounding to average out.
    batch = {"batch": 20, "micro_batch": 12} if model in DATASETS else {}
    train = SMALL_TRAINING | batch | config.get("train", {})
    write_json(config | {"train": train}, session.work / f"{model}.json")
    session.dew("train", *small_run(model, f"{model}-cpu", "cpu", "fp32"))


def small(session: Session) -> str:
    make_text(session)
    each(lambda model: train_on_cpu(session, model), TEXT_MODELS)
    return session.dew("train", "--version").strip().replace("\n", "; ")


def make_one_batch(session: Session, shape: Shape) -> None:
    """With just one batch, dew and PyTorch see the same windows however dew shuffles."""
    tokenizer = ["-t", "gpt2-tok.json"]
    ids = session.dew("tokenize", "encode", *tokenizer, "large.txt").split()
    (session.work / "ids.txt").write_text(" ".join(ids[: shape.batch * shape.context + 1]))
    (session.work / "batch.txt").write_text(session.dew("tokenize", "decode", *tokenizer, "ids.txt"))
    layout = ["--context", shape.context, "--ratios", 1, "--no-eos"]
    session.dew("window", "text", "batch.txt", *tokenizer, "-o", "gpt2-data", *layout)
    shown = session.dew("window", "show", "gpt2-data", "--json", "--count", shape.batch + 1)
    windows = [json.loads(line)["ids"] for line in shown.splitlines()]
    if [len(window) for window in windows] != [shape.context + 1] * shape.batch:
        raise StageError("the dataset is not exactly one batch of whole windows")
    (session.work / "windows.json").write_text(json.dumps(windows))


def large(session: Session) -> str:
    shapes = {"gpt2": large_shape(session, GPT2), "llama": large_shape(session, LLAMA)}
    (session.work / "large.txt").write_text(generated_text(24 * shapes["gpt2"].vocab_size))

    def make(model: str) -> None:
        shape, tokenizer = shapes[model], f"{model}-tok.json"
        session.dew("tokenize", "train", "large.txt", "-o", tokenizer, "--vocab-size", shape.vocab_size)
        if model == "gpt2":
            make_one_batch(session, shape)
        else:
            layout = ["--context", shape.context, "--ratios", 1]
            session.dew("window", "text", "large.txt", "-t", tokenizer, "-o", "llama-data", *layout)

    each(make, shapes)
    return ", ".join(f"{shape.vocab_size:,} ids for {model}" for model, shape in shapes.items())
