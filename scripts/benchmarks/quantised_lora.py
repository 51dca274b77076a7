"""LoRA on a 4-bit base: what it learns, its speed beside a bf16 base, and its memory at 8B."""

import json
import math
import shutil
import struct
from pathlib import Path
from statistics import median

import corpora
import slot_filling
from decoding import download_model
from fine_tuning import CONFIG
from harness import Bench, BenchError, Comparison, Sample
from training import Section, run_dew, step_rates

REPOSITORY = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
MOST_BYTES = 2.5e9
MOST_BYTES_AT_8B = 8e9
CONTEXT_AT_8B = 512
WIDTH, HIDDEN, LAYERS, IDS = 4096, 14336, 32, 128256  # Llama 3 8B's


def config_for(base: Path, weights: str, **train: object) -> Section:
    return {"extends": str(CONFIG), "train": {"init_from": str(base), "base_weights": weights, **train}}


def prepare_restaurants(bench: Bench) -> Path:
    """Fetches the base, which it returns, and writes the dataset."""
    base = bench.folder / "base"
    bench.dew("ckpt", "fetch", REPOSITORY, "-o", base)
    slot_filling.window_training_pairs(bench, base)
    return base


def learn(workload: str, bench: Bench) -> list[Comparison]:
    """The default fine-tune of slot-filling, on the larger model."""
    assert bench.restaurants
    base = prepare_restaurants(bench)
    trained, _ = run_dew(bench, config_for(base, "q4"))
    held_out = slot_filling.held_out_pairs(bench.restaurants)
    right = slot_filling.exact_replies(bench, bench.folder / "run", held_out, "--weights", "q8").value
    if right < slot_filling.LEAST_RIGHT or trained.peak_bytes > MOST_BYTES:
        raise BenchError(f"{right} right, in {trained.peak_bytes / 1e9:.2f} GB")
    ours = Sample(right, trained.peak_bytes, {"training_seconds": round(trained.seconds)})
    bar = Sample(slot_filling.LEAST_RIGHT, 0)
    return [Comparison(workload, f"right of {len(held_out)}", "the bar", [ours], [bar])]


def speed(workload: str, bench: Bench) -> list[Comparison]:
    """The first steps of that run."""
    base, warmup = prepare_restaurants(bench), bench.warmup or 1

    def rate(weights: str) -> Sample:
        config = config_for(base, weights, steps=warmup + (bench.steps or 3), log_every=1)
        finished, lines = run_dew(bench, config | {"eval": {"every": 0, "windows": 1}})
        return Sample(median(step_rates(lines, warmup)), finished.peak_bytes)

    rounds = [(rate("q4"), rate("bf16")) for _ in range(bench.rounds)]
    return [Comparison(workload, "tokens/s", "dew with a bf16 base", *map(list, zip(*rounds, strict=True)))]


def llama_shapes() -> dict[str, list[int]]:
    shapes = {"model.embed_tokens": [IDS, WIDTH], "model.norm": [WIDTH], "lm_head": [IDS, WIDTH]}
    block = {f"self_attn.{name}_proj": [WIDTH // (4 if name in "kv" else 1), WIDTH] for name in "qkvo"}
    block |= {
        "mlp.gate_proj": [HIDDEN, WIDTH],
        "mlp.up_proj": [HIDDEN, WIDTH],
        "mlp.down_proj": [WIDTH, HIDDEN],
    }
    block |= {"input_layernorm": [WIDTH], "post_attention_layernorm": [WIDTH]}
    for layer in range(LAYERS):
        shapes |= {f"model.layers.{layer}.{name}": shape for name, shape in block.items()}
    return shapes


def write_random_llama(folder: Path) -> None:
    """16 GB of bf16, a piece at a time, with SmolLM2's tokenizer."""
    folder.mkdir()
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copy(Path(download_model()) / name, folder)
    config = {"model_type": "llama", "hidden_size": WIDTH, "intermediate_size": HIDDEN, "vocab_size": IDS}
    config |= {"num_hidden_layers": LAYERS, "num_attention_heads": 32, "num_key_value_heads": 8}
    (folder / "config.json").write_text(json.dumps(config))
    header, end = {}, 0
    for name, shape in llama_shapes().items():
        start, end = end, end + 2 * math.prod(shape)
        header[f"{name}.weight"] = {"dtype": "BF16", "shape": shape, "data_offsets": [start, end]}
    # The list of workloads is read before the environment that has NumPy is made.
    import numpy as np

    random, piece = np.random.default_rng(0), 1 << 24
    pool = ((0.02 * random.standard_normal(2 * piece, dtype=np.float32)).view(np.uint32) >> 16).astype(
        np.uint16
    )
    ones = np.full(2 * piece, 0x3F80, dtype=np.uint16)
    with (folder / "model.safetensors").open("wb") as file:
        text = json.dumps(header).encode()
        file.write(struct.pack("<Q", len(text)) + text)
        for shape in llama_shapes().values():
            for left in range(math.prod(shape), 0, -piece):
                first = int(random.integers(piece))
                file.write((pool if len(shape) == 2 else ones)[first : first + min(left, piece)].data)


def memory_at_8b(workload: str, bench: Bench) -> list[Comparison]:
    """The peak of a whole run: loading, steps, scoring, saving and the final merge."""
    base, text = bench.folder / "base", bench.folder / "text.txt"
    write_random_llama(base)
    text.write_text(corpora.tutorial(), encoding="utf-8")
    bench.dew(
        "window",
        "text",
        text,
        "-t",
        base,
        "-o",
        bench.folder / "data",
        "--context",
        CONTEXT_AT_8B,
        "--ratios",
        1,
    )
    finished, lines = run_dew(bench, config_for(base, "q4", steps=bench.steps or 2, batch=1, log_every=1))
    steps = [line for line in lines if "tokens_per_s" in line]
    if finished.peak_bytes > MOST_BYTES_AT_8B or not all(line["grad_norm"] > 0 for line in steps):
        raise BenchError(f"it took {finished.peak_bytes / 1e9:.2f} GB, and logged {steps}")
    facts: dict[str, float | str] = {
        "tokens_per_s": steps[-1]["tokens_per_s"],
        "seconds": round(finished.seconds),
    }
    ours = Sample(finished.peak_bytes / 1e6, finished.peak_bytes, facts)
    return [Comparison(workload, "MB", "the bar", [ours], [Sample(MOST_BYTES_AT_8B / 1e6, 0)])]
