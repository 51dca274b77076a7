"""The models of the training workloads, their data, and dew-train's runs on them."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import corpora
import limits
from harness import Bench, BenchError, Finished, Limit, Sample

Section = dict[str, Any]

BYTE_VOCABULARY = 259
CHARACTER_LAYOUT = ["--context", 64, "--ratios", "0.9,0.1", "--split-by", "position", "--no-eos"]  # nanoGPT's


@dataclass(frozen=True)
class Shape:
    layers: int
    heads: int
    width: int
    context: int
    batch: int
    vocab_size: int
    warmup: int  # steps that are not timed
    steps: int


SHAPES = {
    "train-tiny": Shape(4, 4, 128, context=64, batch=12, vocab_size=BYTE_VOCABULARY, warmup=10, steps=60),
    "train-small": Shape(6, 6, 384, context=256, batch=8, vocab_size=8192, warmup=2, steps=4),
    "train-124m": Shape(12, 12, 768, context=256, batch=4, vocab_size=50257, warmup=2, steps=2),
}


def gpt2_config(shape: Shape, steps: int, lr: float) -> Section:
    return {
        "model": {
            "family": "gpt2",
            "layers": shape.layers,
            "heads": shape.heads,
            "width": shape.width,
            "context": shape.context,
            "bias": ["qkv", "attention_out", "mlp"],
        },
        "optimizer": {
            "kind": "adamw",
            "lr": lr,
            "embedding_lr": lr,
            "betas": [0.9, 0.99],
            "weight_decay": 0.1,
            "clip": 1.0,
        },
        "schedule": {"kind": "constant", "warmup": 0},
        "train": {"steps": steps, "batch": shape.batch, "log_every": 1},
        "eval": {"every": 0},
        "checkpoint": {"every": 0},
    }


def write_json(value: Section, file: Path) -> Path:
    file.write_text(json.dumps(value), encoding="utf-8")
    return file


def read_metrics(run: Path) -> list[Section]:
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


def run_dew(bench: Bench, config: Section | Path, seed: int = 0) -> tuple[Finished, list[Section]]:
    """Trains on the folder's dataset from the start, and returns the metrics too."""
    file = config if isinstance(config, Path) else write_json(config, bench.folder / "config.json")
    run = bench.folder / "run"
    shutil.rmtree(run, ignore_errors=True)
    options = ["--device", "cpu", "--set", f"train.seed={seed}"]
    finished = bench.train(file, "--data", bench.folder / "data", "-o", run, *options)
    return finished, read_metrics(run)


def step_rates(metrics: list[Section], warmup: int = 0) -> list[float]:
    """The tokens per second of each logged step after the warm-up."""
    return [line["tokens_per_s"] for line in metrics if "tokens_per_s" in line][warmup:]


def validation_loss(metrics: list[Section]) -> float:
    return [line["loss"] for line in metrics if line["split"] == "val"][-1]


def loss_sample(finished: Finished, metrics: list[Section]) -> Sample:
    """The last validation loss, in thousandths."""
    return Sample(1000 * validation_loss(metrics), finished.peak_bytes)


def precision_of_run(bench: Bench) -> str:
    """fp32 or bf16, as the last run resolved it."""
    return json.loads((bench.folder / "run/experiment.json").read_text())["choices"]["precision"]


def peak_for_run(bench: Bench, flops: float) -> Limit:
    return limits.arithmetic_peak(bench, "bf16" if precision_of_run(bench) == "bf16" else "f32", flops)


def flops_per_token(line: Section) -> float:
    """Of the model's passes, without the optimiser, from a line of metrics."""
    return 1e12 * line["tflops"] / line["tokens_per_s"]


def window_shakespeare(bench: Bench, vocab_size: int, *layout: object) -> None:
    tokenizer = bench.folder / "tok.json"
    bench.dew("tokenize", "train", bench.text, "-o", tokenizer, "--vocab-size", vocab_size)
    bench.dew("window", "text", bench.text, "-t", tokenizer, "-o", bench.folder / "data", *layout)


def make_one_batch(bench: Bench, shape: Shape) -> list[list[int]]:
    """Writes a dataset of just one batch, so that both sides see the same windows however they shuffle."""
    documents = corpora.dictionary()
    corpus = corpora.write_jsonl(documents, bench.folder / "corpus.jsonl")
    tokenizer, text, ids = (bench.folder / name for name in ("tok.json", "batch.txt", "ids.txt"))
    bench.dew("tokenize", "train", corpus, "-o", tokenizer, "--vocab-size", shape.vocab_size)

    text.write_text(documents[len(documents) // 2], encoding="utf-8")
    words = bench.dew("tokenize", "encode", "-t", tokenizer, text).output.split()
    ids.write_text(" ".join(words[: shape.batch * shape.context + 1]))
    bench.dew("tokenize", "decode", "-t", tokenizer, ids, output=text)

    data = bench.folder / "data"
    layout = ["--context", shape.context, "--ratios", 1, "--no-eos"]
    bench.dew("window", "text", text, "-t", tokenizer, "-o", data, *layout)
    shown = bench.dew("window", "show", data, "--json", "--count", shape.batch + 1).output
    windows = [json.loads(line)["ids"] for line in shown.splitlines()]
    if [len(window) for window in windows] != [shape.context + 1] * shape.batch:
        raise BenchError("the dataset is not exactly one batch of whole windows")
    return windows
