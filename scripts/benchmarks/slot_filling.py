"""What a default fine-tune learns and forgets: SmolLM2-135M-Instruct on Restaurants-8k's slots."""

import json
import random
import shutil
from dataclasses import replace
from pathlib import Path
from pydoc_data.topics import topics

import conversations
from decoding import download_model
from fine_tuning import CONFIG
from harness import Bench, BenchError, Comparison, Sample

TRAINING = slice(200, 320)  # the defaults were chosen on the records before these
REQUESTS = 40
CONTEXTS = [None, 128, 2048]
LEAST_RIGHT = 15
MOST_PERPLEXITY_GAIN = 0.1


def read_pairs(file: Path, seed: int) -> list[tuple[str, str]]:
    """The requests that fill a slot, each with its slots as JSON, shuffled."""
    pairs = []
    for record in json.loads(file.read_text(encoding="utf-8")):
        text = record["userInput"]["text"]
        spans = {label["slot"]: label["valueSpan"] for label in record.get("labels", [])}
        slots = {slot: text[span.get("startIndex", 0) : span["endIndex"]] for slot, span in spans.items()}
        if slots:
            pairs.append((text, json.dumps(slots)))
    random.Random(seed).shuffle(pairs)
    return pairs


def window_training_pairs(bench: Bench, base: str | Path, *options: object) -> None:
    assert bench.restaurants
    pairs = read_pairs(bench.restaurants / "train.json", seed=0)[TRAINING]
    talks = conversations.write(pairs, bench.folder / "talks.jsonl")
    bench.dew("window", "chat", talks, "-t", base, "-o", bench.folder / "data", *options)


def held_out_pairs(folder: Path) -> list[tuple[str, str]]:
    return read_pairs(folder / "test.json", seed=1)[:REQUESTS]


def exact_replies(bench: Bench, model: str | Path, pairs: list[tuple[str, str]], *options: str) -> Sample:
    requests = conversations.write([(request,) for request, _ in pairs], bench.folder / "requests.jsonl")
    answered = bench.dew("sample", "chat", model, "--messages", requests, "--max-new-tokens", 64, *options)
    replies = [json.loads(line)["text"].strip() for line in answered.output.splitlines()]
    right = sum(reply == expected for reply, (_, expected) in zip(replies, pairs, strict=True))
    return Sample(right, answered.peak_bytes)


def perplexity_of_manual(bench: Bench, model: str | Path) -> float:
    """On a page of Python's manual, which shows what a fine-tune forgot."""
    page = bench.folder / "page.txt"
    page.write_text(topics["execmodel"][:4500], encoding="utf-8")
    return bench.dew("sample", "score", model, page, "--json").report()["perplexity"]


def evaluate(bench: Bench, model: str | Path, pairs: list[tuple[str, str]]) -> Sample:
    perplexity = perplexity_of_manual(bench, model)
    return replace(exact_replies(bench, model, pairs), facts={"perplexity": perplexity})


def default_fine_tunes(workload: str, bench: Bench) -> list[Comparison]:
    assert bench.restaurants
    base, data, run = download_model(), bench.folder / "data", bench.folder / "run"
    held_out = held_out_pairs(bench.restaurants)
    empty = bench.folder / "empty.json"
    empty.write_text("{}")

    before = evaluate(bench, base, held_out)
    comparisons = []
    for context in CONTEXTS:
        options = ["--context", context] if context else []
        window_training_pairs(bench, base, *options)
        for name, config in {"lora": CONFIG, "full": empty}.items():
            label = f"{workload}/{name}/context {context or 'unset'}"
            bench.train(config, "--data", data, "--base", base, "-o", run)
            after = evaluate(bench, run, held_out)
            shutil.rmtree(run)
            gain = float(after.facts["perplexity"]) / float(before.facts["perplexity"]) - 1
            if after.value < LEAST_RIGHT or gain >= MOST_PERPLEXITY_GAIN:
                raise BenchError(f"{label}: {after.value} right, and perplexity rose by {gain:.1%}")
            after.facts["base_perplexity"] = before.facts["perplexity"]
            comparisons.append(
                Comparison(label, f"right of {REQUESTS}", "the bar", [after], [Sample(LEAST_RIGHT, 0)])
            )
    return comparisons
