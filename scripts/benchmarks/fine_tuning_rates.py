"""Each kind of fine-tune at its default learning rate, beside half and twice that."""

import random
import shutil
from collections.abc import Callable
from pathlib import Path

import banking
import fashion
import slot_filling
from decoding import download_model
from harness import Bench, Comparison, Sample
from training import Section, loss_sample, run_dew, write_json

TEXT_CHARACTERS = 30_000
INTENTS, TEXTS_OF_EACH = 8, 30
PICTURES = 1000

Measure = Callable[[Path], Section]


def around_default(label: str, bench: Bench, config: Section, measure: Measure) -> list[Comparison]:
    """A sample's value is the validation loss, and its facts are what `measure` finds of the run."""
    file = write_json(config, bench.folder / "config.json")
    planned = bench.train(file, "--data", bench.folder / "data", "--dry-run", "--json").report()
    optimizer = planned["config"]["optimizer"]

    def tuned(factor: float) -> list[Sample]:
        scaled = {"kind": optimizer["kind"], "lr": factor * optimizer["lr"]}
        sample = loss_sample(*run_dew(bench, config | {"optimizer": scaled}))
        sample.facts.update(lr=f"{scaled['lr']:.2g}", **measure(bench.folder / "run"))
        return [sample]

    default = tuned(1)
    return [
        Comparison(f"{label}/{factor} times", "thousandths of loss", "the default", tuned(factor), default)
        for factor in (0.5, 2)
    ]


def language_model(label: str, bench: Bench, measure: Measure, **objective: str) -> list[Comparison]:
    comparisons = []
    for name, recipe in {"lora": {"extends": "lora"}, "full": {}}.items():
        config = {**recipe, "objective": objective, "train": {"init_from": download_model()}}
        comparisons += around_default(f"{label}/{name}", bench, config, measure)
    return comparisons


def chat(workload: str, bench: Bench) -> list[Comparison]:
    assert bench.restaurants
    slot_filling.window_training_pairs(bench, download_model())
    held_out = slot_filling.held_out_pairs(bench.restaurants)

    def measure(run: Path) -> Section:
        scored = slot_filling.evaluate(bench, run, held_out)
        return {"exact": scored.value, **scored.facts}

    return language_model(workload, bench, measure)


def text(workload: str, bench: Bench) -> list[Comparison]:
    assert bench.text
    file = bench.folder / "text.txt"
    file.write_text(bench.text.read_text(encoding="utf-8")[-TEXT_CHARACTERS:], encoding="utf-8")
    bench.dew("window", "text", file, "-t", download_model(), "-o", bench.folder / "data", "--context", 128)
    return language_model(
        workload, bench, lambda run: {"perplexity": slot_filling.perplexity_of_manual(bench, run)}
    )


def held_out_accuracy(bench: Bench) -> Measure:
    options = ["--data", bench.folder / "data", "--split", "val", "--json"]
    return lambda run: {"accuracy": bench.dew("sample", "score", run, *options).report()["accuracy"]}


def labels(workload: str, bench: Bench) -> list[Comparison]:
    known, test = banking.read_split(bench, "train"), banking.read_split(bench, "test")
    draw = random.Random(0)
    intents = draw.sample(sorted({intent for _, intent in known}), INTENTS)
    chosen = [
        row for one in intents for row in draw.sample([row for row in known if row[1] == one], TEXTS_OF_EACH)
    ]
    train_file, val_file = (
        banking.write_lines(
            [{"text": words, "label": intent} for words, intent in rows if intent in intents],
            bench.folder / f"{name}.jsonl",
        )
        for name, rows in {"train": chosen, "val": test}.items()
    )
    options = ["--val", val_file, "--label-column", "label", "-t", download_model()]
    bench.dew("window", "text", train_file, *options, "-o", bench.folder / "data")
    return language_model(workload, bench, held_out_accuracy(bench), kind="supervised")


def images(workload: str, bench: Bench) -> list[Comparison]:
    """A base learns from the first 20,000 pictures of Fashion-MNIST, and is tuned on the last 1,000."""
    import numpy as np

    pixels = fashion.read_idx("train-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28)
    classes = fashion.read_idx("train-labels-idx1-ubyte.gz", 8)
    test = fashion.read_idx("t10k-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28)
    test_classes = fashion.read_idx("t10k-labels-idx1-ubyte.gz", 8)
    train_file, val_file, label_file = (bench.folder / f"{name}.npy" for name in ("train", "val", "labels"))
    np.save(val_file, test)

    def window(rows: slice) -> None:
        np.save(train_file, pixels[rows])
        np.save(label_file, np.concatenate([classes[rows], test_classes]))
        inputs = [train_file, "--val", val_file, "--labels", label_file]
        bench.dew("window", "images", *inputs, "-o", bench.folder / "data")

    comparisons = []
    for name in ("supervised", "jepa"):
        window(slice(20_000))
        run_dew(bench, {"extends": name, "train": {"steps": 600}})
        base = shutil.move(bench.folder / "run", bench.folder / name)
        window(slice(-PICTURES, None))
        config = {"objective": {"kind": "supervised"}, "train": {"init_from": str(base)}}
        comparisons += around_default(f"{workload}/from {name}", bench, config, held_out_accuracy(bench))
    return comparisons
