"""The training workloads: dew-train beside PyTorch."""

import json
import math
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import corpora
import limits
from harness import ROOT, Bench, BenchError, Comparison, Finished, Sample, note

Section = dict[str, Any]

BYTE_VOCABULARY = 259
TARGET_LOSS = 1.88
# Rounding differences grow from step to step, so losses are compared early.
LAST_COMPARED_STEP = 10
LOSS_TOLERANCE = 1e-3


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

    def flops_per_token(self) -> int:
        """Six for each weight of a matrix. A query meets half of the keys, with 12 for each element."""
        block = 6 * 12 * self.width**2 + 12 * self.width * self.context // 2
        return self.layers * block + 6 * self.width * self.vocab_size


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


def nanogpt_config(steps: int) -> Section:
    """nanoGPT's recipe for Shakespeare on a CPU, without its periodic evaluation."""
    config = gpt2_config(SHAPES["train-tiny"], steps, lr=1e-3)
    config["model"]["bias"] = False
    config["schedule"] = {"kind": "cosine", "warmup": steps // 20, "final_ratio": 0.1}
    config["train"]["log_every"] = 100
    return config


def write_json(value: Section, file: Path) -> Path:
    file.write_text(json.dumps(value), encoding="utf-8")
    return file


def run_dew(bench: Bench, config: Section | Path, seed: int = 0) -> tuple[Finished, list[Section]]:
    """Trains on the folder's dataset from the start, and returns the metrics too."""
    file = config if isinstance(config, Path) else write_json(config, bench.folder / "config.json")
    run = bench.folder / "run"
    shutil.rmtree(run, ignore_errors=True)
    options = ["--device", "cpu", "--set", f"train.seed={seed}"]
    finished = bench.dew("train", file, "--data", bench.folder / "data", "-o", run, *options)
    return finished, [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


class Torch:
    """Runs a job. In mode `best`, the first round tries both modes and the rest keep the faster."""

    def __init__(self, bench: Bench, job: Section, script: str = "torch_peer.py") -> None:
        self.bench = bench
        self.script = script
        self.job = write_json(job, bench.folder / "job.json")
        self.modes = ["eager", "compiled"] if bench.torch_mode == "best" else [bench.torch_mode]
        self.name = ""

    def run(self, seconds_of: Callable[[Finished], float]) -> Finished:
        runs = {mode: self.bench.peer(self.script, self.job, mode) for mode in self.modes}
        best = min(runs, key=lambda mode: seconds_of(runs[mode]))
        if len(runs) > 1:
            note("  PyTorch takes " + ", ".join(f"{seconds_of(runs[mode]):.2f} s {mode}" for mode in runs))
        self.modes = [best]
        self.name = f"PyTorch {runs[best].report()['version']} {best}"
        return runs[best]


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


def export_first_weights(bench: Bench, shape: Shape) -> tuple[Path, int]:
    """dew's initial weights, through a step at a rate of zero, and its count of parameters."""
    run_dew(bench, gpt2_config(shape, steps=1, lr=0))
    model, weights = bench.folder / "run/model.safetensors.zst", bench.folder / "weights.safetensors"
    bench.run(["zstd", "--decompress", "--stdout", model], output=weights)
    return weights, json.loads((bench.folder / "run/experiment.json").read_text())["parameters"]


def speed_sample(rate: float, finished: Finished, parameters: int, losses: list[float]) -> Sample:
    compared = {
        f"loss_at_step_{step}": losses[step - 1] for step in (1, min(len(losses), LAST_COMPARED_STEP))
    }
    return Sample(rate, finished.peak_bytes, {"parameters": parameters, **compared})


def require_agreement(dew: Sample, peer: Sample) -> None:
    for name, ours in dew.facts.items():
        tolerance = 0 if name == "parameters" else LOSS_TOLERANCE
        if not math.isclose(float(ours), float(peer.facts[name]), rel_tol=tolerance):
            raise BenchError(f"{name} is {ours} in dew and {peer.facts[name]} in its peer")


def train_speed(workload: str, bench: Bench) -> list[Comparison]:
    """Tokens a second, from the same weights on the same batch."""
    shape = SHAPES[workload]
    warmup, steps = bench.warmup or shape.warmup, bench.steps or shape.steps
    tokens = steps * shape.batch * shape.context
    config = gpt2_config(shape, warmup + steps, lr=1e-4)
    windows = make_one_batch(bench, shape)
    weights, parameters = export_first_weights(bench, shape)
    job = {"config": config, "vocab_size": shape.vocab_size, "windows": windows, "weights": str(weights)}
    torch = Torch(bench, job)

    def timed_seconds(finished: Finished) -> float:
        return sum(finished.report()["seconds"][warmup:])

    ours, theirs, peaks = [], [], []
    for number in range(1, bench.rounds + 1):
        peaks.append(limits.fma_peak(bench, shape.flops_per_token()))
        finished, metrics = run_dew(bench, config)
        lines = [line for line in metrics if line["split"] == "train"]
        rate = steps / sum(1 / line["tokens_per_s"] for line in lines[warmup:])
        ours.append(speed_sample(rate, finished, parameters, [line["loss"] for line in lines]))

        finished = torch.run(timed_seconds)
        report = finished.report()
        rate = tokens / timed_seconds(finished)
        theirs.append(speed_sample(rate, finished, report["parameters"], report["losses"]))
        note(f"  round {number}: dew {ours[-1].value:.0f}, PyTorch {rate:.0f} tokens/s")
        require_agreement(ours[-1], theirs[-1])
    return [Comparison(workload, "tokens/s", torch.name, ours, theirs, peaks)]


def time_dew(bench: Bench, config: Section | Path, seed: int) -> Sample:
    finished, metrics = run_dew(bench, config, seed)
    last = [line for line in metrics if line["split"] == "train"][-1]
    flops = 1e12 * last["tflops"] / last["tokens_per_s"] * last["tokens"]
    loss = [line["loss"] for line in metrics if line["split"] == "val"][-1]
    note(f"  dew, seed {seed}: {finished.seconds:.2f} s, validation loss {loss:.4f}")
    return Sample(finished.seconds, finished.peak_bytes, {"validation_loss": loss, "GFLOP": flops / 1e9})


def time_to_loss(workload: str, bench: Bench) -> list[Comparison]:
    """Whole processes, dew's with another seed in each round.

    dew also runs nanoGPT's recipe, which splits the gain into recipe and speed.
    """
    tokenizer = bench.folder / "tok.json"
    bench.dew("tokenize", "train", bench.text, "-o", tokenizer, "--vocab-size", BYTE_VOCABULARY)
    layout = ["--context", 64, "--ratios", "0.9,0.1", "--split-by", "position", "--no-eos"]
    bench.dew("window", "text", bench.text, "-t", tokenizer, "-o", bench.folder / "data", *layout)
    recipe = nanogpt_config(bench.steps or 2000)
    torch = Torch(bench, {"config": recipe, "text": str(bench.text)})

    tuned, plain, theirs, peaks = [], [], [], []
    for seed in range(bench.rounds):
        tuned.append(time_dew(bench, ROOT / "configs/shakespeare-char.json", seed))
        peaks.append(limits.fma_peak(bench, 1e9 * float(tuned[-1].facts["GFLOP"])))
        if float(tuned[-1].facts["validation_loss"]) > TARGET_LOSS:
            raise BenchError(f"configs/shakespeare-char.json did not reach a loss of {TARGET_LOSS}")
        finished = torch.run(lambda run: run.seconds)
        loss = finished.report()["validation_loss"]
        note(f"  PyTorch: {finished.seconds:.1f} s, validation loss {loss:.4f}")
        theirs.append(Sample(finished.seconds, finished.peak_bytes, {"validation_loss": loss}))
        plain.append(time_dew(bench, recipe, seed))

    name = f"nanoGPT's recipe of {recipe['train']['steps']} steps"
    return [
        Comparison(workload, "s", f"{name} in {torch.name}", tuned, theirs, peaks),
        Comparison(f"{workload}/recipe", "s", f"{name} in dew", tuned, plain),
        Comparison(f"{workload}/speed", "s", f"{name} in {torch.name}", plain, theirs),
    ]
