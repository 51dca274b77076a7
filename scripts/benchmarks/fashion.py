"""The fashion workload: the three objectives of images on Fashion-MNIST, each by its shipped config."""

import json
from pathlib import Path

from harness import ROOT, Bench, Comparison, Sample, note

PACKAGE = "dataset-fashion-mnist"
FILES = Path("/usr/share/datasets/fashion-mnist")
CLASSES = [
    "T-shirt",
    "Trouser",
    "Pullover",
    "Dress",
    "Coat",
    "Sandal",
    "Shirt",
    "Sneaker",
    "Bag",
    "Ankle boot",
]
SAMPLES_OF_EACH = 50
FROZEN = ["train.steps=1", "optimizer.lr=0", "optimizer.adamw_lr=0"]


def tool(name: str) -> Path:
    return ROOT / f"build/bin/dew-{name}"


def train(bench: Bench, config: str, name: str, *settings: str) -> Sample:
    """The value is the accuracy on the test set, if the objective has one."""
    data, run = bench.folder / "fashion", bench.folder / name
    options = [word for setting in settings for word in ("--set", setting)]
    finished = bench.run([tool("train"), config, "--data", data, "-o", run, "--quiet", *options])
    facts: dict[str, float | str] = {"seconds": round(finished.seconds, 1)}
    scores = bench.run([tool("sample"), "score", run, "--data", data, "--split", "test", "--json"]).report()
    facts |= {key: value for key, value in scores.items() if isinstance(value, float)}
    note(f"  {name}: {facts}")
    return Sample(100 * scores.get("accuracy", scores.get("accuracy/linear", 0)), finished.peak_bytes, facts)


def class_match(bench: Bench, guidance: float) -> float:
    drawn, judged = bench.folder / "drawn.npy", bench.folder / "judged.jsonl"
    classes = [word for name in CLASSES for word in ("--class", name)]
    options = ["--count", SAMPLES_OF_EACH, "--guidance", guidance, "-o", drawn]
    bench.run([tool("sample"), "generate", bench.folder / "diffusion", *classes, *options])
    bench.run([tool("sample"), "predict", bench.folder / "supervised", drawn, "-o", judged])
    rows = [json.loads(line) for line in judged.read_text().splitlines()]
    return 100 * sum(row["label"] == CLASSES[row["index"] // SAMPLES_OF_EACH] for row in rows) / len(rows)


def three_objectives(workload: str, bench: Bench) -> list[Comparison]:
    test = FILES / "t10k-images-idx3-ubyte.gz"
    inputs = [FILES / "train-images-idx3-ubyte.gz", "--test", test, "--classes", ",".join(CLASSES)]
    bench.run([tool("window"), "images", *inputs, "-o", bench.folder / "fashion"])
    supervised = train(bench, "supervised", "supervised")
    drawing = train(bench, "diffusion", "diffusion")
    guided, unguided = (
        Sample(class_match(bench, scale), drawing.peak_bytes, drawing.facts) for scale in (3, 1)
    )
    jepa, untrained = train(bench, "jepa", "jepa"), train(bench, "jepa", "untrained", *FROZEN)
    return [
        Comparison(f"{workload}/supervised", "% right", "untrained probe", [supervised], [untrained]),
        Comparison(f"{workload}/diffusion", "% of the class asked for", "no guidance", [guided], [unguided]),
        Comparison(f"{workload}/jepa", "% right", "untrained probe", [jepa], [untrained]),
    ]
