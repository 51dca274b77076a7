"""The workloads that fine-tune MiniLM on BANKING77 with the shipped configs, and score on its test set."""

import csv
import json
import random
from pathlib import Path
from typing import Any

from harness import Bench, Comparison, Sample, note
from torch_modes import precisions_to_try
from training import write_json

SEEN_INTENTS = 60
OPTIONS = 5
Row = tuple[str, str]


def fetch_minilm(bench: Bench) -> Path:
    folder = bench.folder / "minilm"
    bench.dew("ckpt", "fetch", "sentence-transformers/all-MiniLM-L6-v2", "-o", folder)
    return folder


def split_file(bench: Bench, split: str) -> Path:
    assert bench.banking
    return bench.banking / f"{split}.csv"


def read_split(bench: Bench, split: str) -> list[Row]:
    with split_file(bench, split).open(newline="", encoding="utf-8") as file:
        return [(row["text"], row["category"]) for row in csv.DictReader(file)]


def write_lines(records: list[dict[str, Any]], path: Path) -> Path:
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def vectors_of(bench: Bench, model: Path, texts: list[str]) -> Any:
    import numpy as np

    file = write_lines([{"text": text} for text in texts], bench.folder / "texts.jsonl")
    bench.dew("sample", "embed", model, file, "-o", bench.folder / "vectors.npy")
    return np.load(bench.folder / "vectors.npy")


def share_equal(answers: list[str], truths: list[str]) -> float:
    return 100 * sum(answer == truth for answer, truth in zip(answers, truths, strict=True)) / len(truths)


def classify(workload: str, bench: Bench) -> list[Comparison]:
    base, data, run = fetch_minilm(bench), bench.folder / "data", bench.folder / "run"
    bench.dew(
        "window", "text", split_file(bench, "train"), "--label-column", "category", "-t", base, "-o", data
    )
    trained = bench.train("classify", "--data", data, "--base", base, "-o", run)
    lines = bench.dew("sample", "predict", run, split_file(bench, "test"), "--json").output.splitlines()
    test = read_split(bench, "test")
    right = share_equal([json.loads(line)["label"] for line in lines], [label for _, label in test])
    ours = Sample(trained.seconds, trained.peak_bytes, {"right": right})
    note(f"  dew: {right:.2f}% in {trained.seconds:.0f} s")

    shown = bench.dew("window", "show", data, "--json", "--count", 100_000).output.splitlines()
    job = {
        "base": str(base),
        "config": json.loads((run / "experiment.json").read_text())["config"],
        "train": [json.loads(line) for line in shown],
        "test": test,
    }
    file = write_json(job, bench.folder / "job.json")
    precisions = precisions_to_try(bench)
    fastest = min(
        precisions, key=lambda one: bench.peer("classifier_peer.py", file, one, 20).report()["seconds"]
    )
    finished = bench.peer("classifier_peer.py", file, fastest)
    report = finished.report()
    theirs = Sample(report.pop("seconds"), finished.peak_bytes, report)
    return [Comparison(workload, "s", f"transformers in {fastest}", [ours], [theirs])]


def embedder(workload: str, bench: Bench) -> list[Comparison]:
    base, data, run = fetch_minilm(bench), bench.folder / "data", bench.folder / "run"
    bench.dew(
        "window", "pairs", split_file(bench, "train"), "--label-column", "category", "-t", base, "-o", data
    )
    trained = bench.train("embedder", "--data", data, "--base", base, "-o", run)
    known, test = read_split(bench, "train"), read_split(bench, "test")

    def nearest_neighbour(model: Path) -> float:
        keys, queries = (vectors_of(bench, model, [text for text, _ in rows]) for rows in (known, test))
        nearest = (queries @ keys.T).argmax(axis=1)
        return share_equal([known[index][1] for index in nearest], [label for _, label in test])

    tuned = Sample(nearest_neighbour(run), trained.peak_bytes, {"seconds": round(trained.seconds)})
    return [Comparison(workload, "% right", "untuned", [tuned], [Sample(nearest_neighbour(base), 0)])]


def as_decisions(rows: list[Row], intents: list[str], draw: random.Random) -> list[dict[str, Any]]:
    """Each text of those intents, with its own among a few others."""
    records = []
    for text, intent in (row for row in rows if row[1] in intents):
        options = [intent, *draw.sample([other for other in intents if other != intent], OPTIONS - 1)]
        names = [option.replace("_", " ") for option in options]
        criteria = draw.sample(names, OPTIONS)
        question = {"type": "choice", "instructions": "What does the customer want?", "criteria": criteria}
        records.append({"state": text, "questions": {"intent": question}, "answers": {"intent": names[0]}})
    return records


def calibration_error(confidences: list[float], hits: list[bool]) -> float:
    gaps = [0.0] * 15
    for confidence, hit in zip(confidences, hits, strict=True):
        gaps[min(int(15 * confidence), 14)] += confidence - hit
    return sum(map(abs, gaps)) / len(hits)


def decide(bench: Bench, run: Path, records: list[dict[str, Any]]) -> tuple[float, float]:
    """The share that is right, and the calibration error."""
    lines = bench.dew("sample", "decide", run, write_lines(records, bench.folder / "asked.jsonl")).output
    answers = [json.loads(line)["answers"]["intent"] for line in lines.splitlines()]
    hits = [
        one["answer"] == record["answers"]["intent"] for one, record in zip(answers, records, strict=True)
    ]
    confidences = [max(one["probabilities"].values()) for one in answers]
    return 100 * sum(hits) / len(hits), calibration_error(confidences, hits)


def nearest_option(bench: Bench, model: Path, records: list[dict[str, Any]]) -> float:
    options = [record["questions"]["intent"]["criteria"] for record in records]
    names = sorted({name for own in options for name in own})
    by_name = dict(zip(names, vectors_of(bench, model, names), strict=True))
    states = vectors_of(bench, model, [record["state"] for record in records])
    answers = [
        own[int(([by_name[name] for name in own] @ state).argmax())]
        for own, state in zip(options, states, strict=True)
    ]
    return share_equal(answers, [record["answers"]["intent"] for record in records])


def decision(workload: str, bench: Bench) -> list[Comparison]:
    """Each round holds out other intents."""
    base, data = fetch_minilm(bench), bench.folder / "data"
    known, test = read_split(bench, "train"), read_split(bench, "test")
    ours, theirs = [], []
    for seed in range(bench.rounds):
        draw, run = random.Random(seed), bench.folder / f"run-{seed}"
        intents = sorted({intent for _, intent in known})
        draw.shuffle(intents)
        seen, unseen = intents[:SEEN_INTENTS], intents[SEEN_INTENTS:]
        file = write_lines(as_decisions(known, seen, draw), bench.folder / "decisions.jsonl")
        bench.dew("window", "decisions", file, "-t", base, "-o", data)
        trained = bench.train("decision", "--data", data, "--base", base, "-o", run)
        new = as_decisions(test, unseen, draw)
        right, error = decide(bench, run, new)
        right_of_seen, error_of_seen = decide(bench, run, as_decisions(test, seen, draw))
        facts: dict[str, float | str] = {
            "calibration error": error,
            "right of seen intents": right_of_seen,
            "their calibration error": error_of_seen,
            "seconds": round(trained.seconds),
        }
        ours.append(Sample(right, trained.peak_bytes, facts))
        theirs.append(Sample(nearest_option(bench, base, new), 0))
        note(f"  seed {seed}: {right:.2f}% against {theirs[-1].value:.2f}%; {facts}")
    return [Comparison(workload, "% right of unseen intents", "the nearest option, untuned", ours, theirs)]
