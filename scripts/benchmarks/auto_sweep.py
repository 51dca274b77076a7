#!/usr/bin/env python3
"""Trains the models that `dew-train auto`'s rules are fitted on, and adds their losses to auto_sweep.csv.

Trials that the file already has are skipped. All of them take about an hour of one core. auto_rules.py does
the fit.
"""

import argparse
import csv
import json
import math
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple, dataclass, fields, replace
from functools import partial
from pathlib import Path

import corpora
from harness import HERE, ROOT, note
from training import read_metrics, validation_loss

RESULTS = HERE / "auto_sweep.csv"
CONTEXT = 128
VOCABULARIES = {"dictionary": 2048, "manual": 4096}
LEAST_DECAY = 0.2
DECAY_PER_DROPOUT = 60


@dataclass(frozen=True)
class Trial:
    corpus: str
    pages: int  # of the corpus, to train on; 0 for all
    width: int
    layers: int
    steps: int
    batch: int  # tokens
    lr: float
    head_lr: float
    total_decay: float  # lr x weight_decay x steps
    dropout: float

    def config(self) -> dict[str, object]:
        return {
            "model": {"width": self.width, "layers": self.layers, "dropout": self.dropout},
            "optimizer": {
                "lr": self.lr,
                "adamw_lr": self.head_lr,
                "embedding_lr": self.lr * 10 / 3,
                "weight_decay": self.total_decay / (self.lr * self.steps),
            },
            "train": {"steps": self.steps, "batch": self.batch // CONTEXT},
            "eval": {"every": 0, "windows": 0},
        }

    @property
    def block_parameters(self) -> int:
        ffn_width = 64 * math.ceil(8 / 3 * self.width / 64)
        return self.layers * self.width * (4 * self.width + 3 * ffn_width)


def guess(corpus: str, width: int, tokens: float, batch_factor: float = 1) -> Trial:
    """A first guess at the best settings. Another batch gets the same time, not the same tokens."""
    usual = 1500 * (tokens / 1e6) ** 0.4
    batch = CONTEXT * round(usual * batch_factor / CONTEXT)
    update = 2 * width  # an update takes as long as this many tokens
    steps = round(tokens * (1 + update / usual) / (batch + update))
    scale = (steps / 700) ** -0.4
    rates = round(0.026 * scale, 4), round(1.2 / width * scale, 4)
    return Trial(corpus, 0, width, max(2, 1 + width // 64), steps, batch, *rates, LEAST_DECAY, 0)


def around(corpus: str, width: int, tokens: float, factors: list[float]) -> Iterator[tuple[str, Trial]]:
    """Varies one setting at a time."""
    centre = guess(corpus, width, tokens)
    for factor in factors:
        yield "batch", guess(corpus, width, tokens, factor)
        yield "lr", replace(centre, lr=centre.lr * factor)
        yield "head_lr", replace(centre, head_lr=centre.head_lr * factor)
        yield "total_decay", replace(centre, total_decay=centre.total_decay * factor**2)


def sizes(corpus: str, width: int, tokens: float, others: list[int]) -> Iterator[tuple[str, Trial]]:
    """Other widths in about the same time."""

    def cost(width: int) -> int:
        return guess(corpus, width, tokens).block_parameters + 2 * VOCABULARIES[corpus] * width

    yield "centre", guess(corpus, width, tokens)
    for other in others:
        yield "size", guess(corpus, other, tokens * cost(width) / cost(other))


def repeating(pages: int, width: int, tokens: float, dropouts: list[float]) -> Iterator[tuple[str, Trial]]:
    """Many epochs of a few pages. Weight decay rises with dropout, since the two do best together."""
    centre = replace(guess("dictionary", width, tokens), pages=pages)
    for dropout in dropouts:
        total_decay = round(LEAST_DECAY + DECAY_PER_DROPOUT * dropout, 2)
        yield "repeats", replace(centre, total_decay=total_decay, dropout=dropout)


def plan() -> Iterator[tuple[str, Trial]]:
    for corpus in VOCABULARIES:
        yield from sizes(corpus, 64, 0.8e6, [32, 96, 128])
        yield from around(corpus, 64, 0.8e6, [0.5, 2])
        yield from sizes(corpus, 96, 2.5e6, [64, 128, 160])
    yield from around("dictionary", 96, 2.5e6, [0.5, 2])
    yield from repeating(100, 64, 2e6, [0.06, 0.15, 0.3])
    yield from repeating(400, 64, 2e6, [0, 0.02, 0.06])
    yield from repeating(100, 128, 1.5e6, [0.06, 0.15, 0.3])
    yield from repeating(100, 64, 6e6, [0.1, 0.25, 0.45])
    yield from repeating(400, 64, 6e6, [0.01, 0.04, 0.12])
    yield from sizes("dictionary", 128, 6e6, [96, 192])
    yield from around("dictionary", 128, 6e6, [2])
    yield from repeating(400, 128, 6e6, [0.05, 0.12, 0.25])
    # Shallower models in the time of a centre.
    for corpus, width, layers, tokens in [
        ("dictionary", 160, 2, 5.6e6),
        ("dictionary", 192, 3, 3.5e6),
        ("dictionary", 128, 2, 1.75e6),
        ("manual", 128, 2, 1.8e6),
    ]:
        yield "size", replace(guess(corpus, width, tokens), layers=layers)
    # Other widths in the time of 128, each with the dropout that those runs suggest.
    for pages, width, tokens, dropout in [
        (400, 192, 2.8e6, 0.06),
        (400, 96, 11e6, 0.15),
        (100, 192, 0.7e6, 0.1),
        (100, 96, 2.8e6, 0.24),
    ]:
        yield from (("size", trial) for _, trial in repeating(pages, width, tokens, [dropout]))


def dew(tools: Path, tool: str, *arguments: object, text: str = "") -> str:
    command = [str(word) for word in (tools / f"dew-{tool}", *arguments, "--threads", 1, "--quiet")]
    return subprocess.run(command, input=text, text=True, stdout=subprocess.PIPE, check=True).stdout


def prepare(tools: Path, folder: Path, corpus: str, sizes: set[int]) -> None:
    documents = corpora.dictionary() if corpus == "dictionary" else corpora.manual(corpora.MANUALS[0])
    pages, last = corpora.split_pages("".join(documents))
    held_out, tokenizer = corpora.write_jsonl(last, folder / "held-out.jsonl"), folder / f"{corpus}.json"
    file = corpora.write_jsonl(pages, folder / "pages.jsonl")
    dew(tools, "tokenize", "train", file, "-o", tokenizer, "--vocab-size", VOCABULARIES[corpus])
    for size in sizes:
        corpora.write_jsonl(pages[: size or None], file)
        layout = ["--val", held_out, "-t", tokenizer, "--context", CONTEXT]
        dew(tools, "window", "text", file, *layout, "-o", folder / f"{corpus}-{size}")


def train(tools: Path, folder: Path, trial: Trial) -> tuple[int, float]:
    """Returns the distinct tokens of its data, and the last validation loss."""
    data, run = folder / f"{trial.corpus}-{trial.pages}", Path(tempfile.mkdtemp(dir=folder))
    dew(tools, "train", "-", "--data", data, "-o", run, text=json.dumps(trial.config()))
    lines = read_metrics(run)
    shutil.rmtree(run)
    tokens = json.loads(dew(tools, "window", "info", data, "--json"))["splits"]["train"]["tokens"]
    return tokens, round(validation_loss(lines), 4)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tools", type=Path, default=ROOT / "build/bin", help="the folder of dew's programs")
    tools = parser.parse_args().tools
    rows = list(csv.reader(RESULTS.read_text().splitlines())) if RESULTS.exists() else []
    done = {tuple(row[:-2]) for row in rows}
    left = [(study, trial) for study, trial in plan() if (study, *map(str, astuple(trial))) not in done]
    with tempfile.TemporaryDirectory() as scratch, RESULTS.open("a", buffering=1) as stream:
        writer = csv.writer(stream, lineterminator="\n")
        if not rows:
            writer.writerow(["study", *(field.name for field in fields(Trial)), "distinct_tokens", "loss"])
        trials = [trial for _, trial in left]
        for corpus in {trial.corpus for trial in trials}:
            prepare(tools, Path(scratch), corpus, {trial.pages for trial in trials if trial.corpus == corpus})
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            results = pool.map(partial(train, tools, Path(scratch)), trials)
            for (study, trial), result in zip(left, results, strict=True):
                writer.writerow([study, *astuple(trial), *result])
                note(f"{study}: {trial}: {result[1]}")


if __name__ == "__main__":
    main()
