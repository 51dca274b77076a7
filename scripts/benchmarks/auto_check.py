"""The workloads of `dew-train auto`: beside hand-set sizes, on texts that its rules were not fitted on."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import corpora
from harness import Bench, Comparison, Sample, note
from training import write_json

BUDGETS = {"auto-1m": 60, "auto-8m": 480}
SIZES = [(2, 64), (2, 96), (2, 128), (4, 128), (4, 192), (6, 256)]
# Each with its vocabulary and context.
TEXTS = {"wordnet": (corpora.wordnet, 4096, 256), "fortunes": (corpora.fortunes, 2048, 128)}


def make_dataset(bench: Bench, name: str) -> Path:
    read, vocabulary, context = TEXTS[name]
    pages, last = corpora.split_pages(read())
    file = corpora.write_jsonl(pages, bench.folder / "pages.jsonl")
    held_out = corpora.write_jsonl(last, bench.folder / "held-out.jsonl")
    tokenizer, data = bench.folder / f"{name}.json", bench.folder / name
    bench.dew("tokenize", "train", file, "-o", tokenizer, "--vocab-size", vocabulary)
    bench.dew("window", "text", file, "--val", held_out, "-t", tokenizer, "-o", data, "--context", context)
    return data


def train_for(bench: Bench, seconds: int, job: tuple[Path, tuple[int, int] | None]) -> Sample:
    """On one thread, and with `auto` unless a size is given. The value is the final validation loss."""
    data, size = job
    alone = replace(bench, threads=1, folder=bench.folder / f"{data.name}-{size}")
    alone.folder.mkdir()
    config: dict[str, object] = {"extends": "auto"}
    if size:
        # Validation then takes 3% of the time, and finds the best step of a run that overfits.
        config = {"model": {"layers": size[0], "width": size[1]}, "eval": {"every": 500, "windows": 512}}
    run = alone.folder / "run"
    file = write_json(config, alone.folder / "config.json")
    finished = alone.train(file, "--data", data, "-o", run, "--budget", f"{seconds}s")
    loss = alone.dew("sample", "score", run, "--data", data, "--json").report()["loss"]
    chosen = json.loads((run / "experiment.json").read_text())["config"]
    facts: dict[str, float | str] = {
        "size": "{layers} x {width}".format(**chosen["model"]),
        "steps": "{steps} of {batch}".format(**chosen["train"]),
        "dropout": chosen["model"]["dropout"],
        "seconds": round(finished.seconds, 1),
        "loss": loss,
    }
    note(f"  {data.name}, {'by hand' if size else 'auto'}: {facts}")
    return Sample(loss, finished.peak_bytes, facts)


def against_hand_set(workload: str, bench: Bench) -> list[Comparison]:
    """One round, with a run on each core. A ratio under 1 means that `auto` has the lower loss."""
    datasets = [make_dataset(bench, name) for name in TEXTS]
    jobs = [(data, size) for size in [None, *SIZES] for data in datasets]
    with ThreadPoolExecutor(bench.threads) as pool:
        results = dict(zip(jobs, pool.map(partial(train_for, bench, BUDGETS[workload]), jobs), strict=True))
    comparisons = []
    for data in datasets:
        best = min((results[data, size] for size in SIZES), key=lambda sample: sample.value)
        name = f"the best of {len(SIZES)} sizes"
        comparisons.append(Comparison(f"{workload}/{data.name}", "nats", name, [results[data, None]], [best]))
    return comparisons
