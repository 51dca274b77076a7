"""The cost of a constraint: SmolLM2-135M-Instruct decodes under a JSON schema, beside the same without."""

import json

from decoding import Q8, Model
from harness import Bench, BenchError, Comparison, Sample, note

TOGETHER = 32
MOST_TOKENS = 200
TOPICS = ["bakery", "bookshop", "garage", "florist", "dentist", "cinema", "hostel", "brewery"]
REVIEW = {
    "type": "object",
    "properties": {
        "author": {"type": "string", "maxLength": 30},
        "date": {"type": "string", "format": "date"},
        "stars": {"type": "integer", "minimum": 1, "maximum": 5},
        "mood": {"enum": ["pleased", "mixed", "angry"]},
        "text": {"type": "string", "minLength": 20, "maxLength": 120},
    },
    "required": ["author", "date", "stars", "mood", "text"],
    "additionalProperties": False,
}
SCHEMA = {
    "type": "object",
    "properties": {
        "name": {"type": "string"},
        "price": {"type": "number", "minimum": 0},
        "reviews": {"type": "array", "items": REVIEW, "minItems": 2},
    },
    "required": ["name", "price", "reviews"],
}


def decode(model: Model, lines: list[dict[str, object]], together: int) -> tuple[Sample, list[int]]:
    """The rate, and the length of each output."""
    prompts = model.bench.folder / "prompts.jsonl"
    prompts.write_text("".join(json.dumps(line) + "\n" for line in lines), encoding="utf-8")
    options = ["--prompts", prompts, "--batch", together, "--temperature", 0.7, "--ignore-eos", "--stats"]
    finished = model.bench.dew("sample", "generate", *model.options(Q8), *options)
    stats = json.loads(next(line for line in finished.log.splitlines() if line.startswith("{")))
    sample = Sample(stats["decode_tokens_per_s"], finished.peak_bytes, {"tokens": stats["decode_tokens"]})
    return sample, [len(json.loads(line)["ids"]) for line in finished.output.rstrip().split("\n")]


def compare(workload: str, model: Model, requests: int, together: int) -> Comparison:
    """Each process starts with empty caches. The free outputs get the lengths of the constrained ones."""
    prompts = [
        f"Listing {number} is a {TOPICS[number % len(TOPICS)]}. Its name, price and reviews as JSON:\n"
        for number in range(requests)
    ]
    constrained, free = [], []
    for number in range(1, model.bench.rounds + 1):
        keys = {"json_schema": SCHEMA, "max_tokens": MOST_TOKENS}
        ours, lengths = decode(model, [{"prompt": prompt, **keys} for prompt in prompts], together)
        pairs = zip(prompts, lengths, strict=True)
        theirs, written = decode(
            model, [{"prompt": text, "max_tokens": most} for text, most in pairs], together
        )
        if written != lengths:
            raise BenchError(f"the outputs have {lengths} tokens under the schema, and {written} without")
        constrained.append(ours)
        free.append(theirs)
        note(f"  {together} at once, round {number}: constrained {ours.value:.1f}; free {theirs.value:.1f}")
    return Comparison(
        f"{workload} q8, {together} at once", "tokens/s", "dew, unconstrained", constrained, free
    )


def run(workload: str, bench: Bench) -> list[Comparison]:
    model = Model(bench)
    return [compare(workload, model, 2, 1), compare(workload, model, TOGETHER, TOGETHER)]
