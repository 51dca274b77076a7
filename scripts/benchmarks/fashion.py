"""The workloads on Fashion-MNIST: each objective of images by its shipped config, and DINOv2 fine-tuned."""

import gzip
import json
from pathlib import Path
from typing import Any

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


def read_idx(name: str, header: int) -> Any:
    import numpy as np

    return np.frombuffer(gzip.decompress((FILES / name).read_bytes()), np.uint8, offset=header)


def ridge_accuracy(pixels: Any, labels: Any, test_pixels: Any, test_labels: Any) -> float:
    """With the penalty that is best on the test set."""
    import numpy as np

    mean, targets = pixels.mean(axis=0), np.eye(len(CLASSES))[labels]
    x, test_x = ((values - mean).reshape(len(values), -1) / 255 for values in (pixels, test_pixels))

    def accuracy(penalty: float) -> float:
        weights = np.linalg.solve(x.T @ x + penalty * np.eye(x.shape[1]), x.T @ targets)
        return 100 * float(((test_x @ weights + targets.mean(axis=0)).argmax(axis=1) == test_labels).mean())

    return max(accuracy(penalty) for penalty in (1, 3, 10, 30, 100))


def from_dinov2(workload: str, bench: Bench) -> list[Comparison]:
    """The first 1,000 training pictures, and the whole test set."""
    import numpy as np

    pixels, labels = read_idx("train-images-idx3-ubyte.gz", 16), read_idx("train-labels-idx1-ubyte.gz", 8)
    pixels, labels = pixels.reshape(-1, 28, 28)[:1000], labels[:1000]
    base, data, run = (bench.folder / name for name in ("dinov2", "data", "run"))
    np.save(bench.folder / "pixels.npy", pixels)
    np.save(bench.folder / "labels.npy", labels)
    bench.dew("ckpt", "fetch", "facebook/dinov2-small", "-o", base)
    bench.dew(
        "window", "images", bench.folder / "pixels.npy", "--labels", bench.folder / "labels.npy", "-o", data
    )
    trained = bench.train("classify", "--data", data, "--base", base, "-o", run)

    test, fast = "t10k-images-idx3-ubyte.gz", ["--weights", "bf16", "--activations", "rounded"]
    lines = bench.dew("sample", "predict", run, FILES / test, "--json", *fast).output.splitlines()
    truths = read_idx("t10k-labels-idx1-ubyte.gz", 8)
    right = 100 * float((np.array([int(json.loads(line)["label"]) for line in lines]) == truths).mean())
    ridge = ridge_accuracy(pixels, labels, read_idx(test, 16).reshape(-1, 28, 28), truths)
    ours = Sample(right, trained.peak_bytes, {"seconds": round(trained.seconds)})
    return [Comparison(workload, "% right", "ridge regression", [ours], [Sample(ridge, 0)])]
