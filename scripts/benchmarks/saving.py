"""The save-stall workload: how long a background checkpoint holds training up, beside how long it takes."""

import corpora
from harness import Bench, BenchError, Comparison, Sample
from training import SHAPES, Section, gpt2_config, run_dew

SHAPE = SHAPES["train-124m"]
CONTEXT = 64  # short steps, so that several pass during one write
SAVED_STEP = 40


def step_seconds(line: Section) -> float:
    """Of the step alone, without any save before it."""
    return CONTEXT / float(line["tokens_per_s"])


def measure(bench: Bench, config: Section) -> tuple[Sample, Sample]:
    finished, lines = run_dew(bench, config)
    before, saved, after = lines[1:SAVED_STEP], lines[SAVED_STEP - 1], lines[SAVED_STEP:]
    file = bench.folder / f"run/checkpoints/step-{SAVED_STEP:06}.safetensors.zst"
    written = file.stat().st_ctime  # of the rename, which follows the sync
    if written > after[-1]["time"]:
        raise BenchError("the run ended before its checkpoint was written")

    pause = after[0]["time"] - saved["time"] - step_seconds(after[0])
    usual = sum(map(step_seconds, before)) / len(before)
    beside = [line for line in after if line["time"] - step_seconds(line) < written]
    slowdown = sum(step_seconds(line) - usual for line in beside)
    return (
        Sample(pause, finished.peak_bytes, {"seconds_lost_to_sharing_the_cores": slowdown}),
        Sample(written - saved["time"] - pause, finished.peak_bytes, {"file_bytes": file.stat().st_size}),
    )


def save_stall(workload: str, bench: Bench) -> list[Comparison]:
    """GPT-2 124M with AdamW's state. The times come from metrics.jsonl and the file, not from the writer."""
    corpus = corpora.write_jsonl(corpora.dictionary(), bench.folder / "corpus.jsonl")
    tokenizer, data = bench.folder / "tok.json", bench.folder / "data"
    bench.dew("tokenize", "train", corpus, "-o", tokenizer, "--vocab-size", SHAPE.vocab_size)
    bench.dew("window", "text", corpus, "-t", tokenizer, "-o", data, "--context", CONTEXT, "--ratios", 1)

    config = gpt2_config(SHAPE, steps=2 * SAVED_STEP - 1, lr=1e-4)
    config["model"]["context"] = CONTEXT
    config["train"]["batch"] = 1
    config["checkpoint"]["every"] = SAVED_STEP
    pauses, writes = zip(*(measure(bench, config) for _ in range(bench.rounds)), strict=True)
    return [Comparison(workload, "s", "the write", list(pauses), list(writes))]
