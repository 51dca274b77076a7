"""Restaurants-8k in full: SmolLM2-135M-Instruct before and after a default LoRA run, and in 4 bits."""

import json
from pathlib import Path

from decoding import download_model
from fine_tuning import CONFIG
from harness import Bench, BenchError, Comparison, Sample
from training import write_json

SLOTS = ["date", "time", "people", "first_name", "last_name"]
SYSTEM = "Give the date, time, people, first_name and last_name in the message as JSON."
SCHEMA = {
    "type": "object",
    "properties": {slot: {"type": "string", "maxLength": 60} for slot in SLOTS},
    "additionalProperties": False,
}


def write_conversations(source: Path, file: Path) -> Path:
    """A bare "5" needs the slots that were asked for."""
    with file.open("w", encoding="utf-8") as output:
        for record in json.loads(source.read_text(encoding="utf-8")):
            text = record["userInput"]["text"]
            spans = {label["slot"]: label["valueSpan"] for label in record.get("labels", [])}
            slots = {slot: text[span.get("startIndex", 0) : span["endIndex"]] for slot, span in spans.items()}
            asked = ", ".join(record.get("context", {}).get("requestedSlots", []))
            prompt = f"Asked for {asked}: {text}" if asked else text
            print(
                json.dumps({"system": SYSTEM, "prompt": prompt, "completion": json.dumps(slots)}), file=output
            )
    return file


def whole_test_set(workload: str, bench: Bench) -> list[Comparison]:
    assert bench.restaurants
    base, data, run = download_model(), bench.folder / "data", bench.folder / "run"
    train, test = (
        write_conversations(bench.restaurants / f"{split}.json", bench.folder / f"{split}.jsonl")
        for split in ("train", "test")
    )
    schema = write_json(SCHEMA, bench.folder / "schema.json")

    def score(model: str | Path) -> Sample:
        scored = bench.dew("sample", "score", model, "--answers", test, "--json-schema", schema, "--json")
        report = scored.report()
        if report["valid_json"] < 1:
            raise BenchError(f"only {report['valid_json']:.2%} of the replies of {model} are JSON")
        return Sample(
            100 * report["exact_match"],
            scored.peak_bytes,
            {key: report[key] for key in ("questions", "exact_match")},
        )

    bench.dew("window", "chat", train, "-t", base, "-o", data)
    bench.train(CONFIG, "--data", data, "--base", base, "-o", run)
    gguf = bench.folder / "tuned.gguf"
    bench.dew("ckpt", "export", run, "--format", "gguf", "--dtype", "q4_k_m", "-o", gguf)
    models: dict[str, str | Path] = {"base": base, "tuned": run, "q4_k_m": gguf}
    return [
        Comparison(f"{workload}/{name}", "percent exact", "all", [score(model)], [Sample(100, 0)])
        for name, model in models.items()
    ]
