#!/usr/bin/env python3
"""Checks Hugging Face folders in dew against transformers. Usage: import_check.py BIN_FOLDER"""

import hashlib
import json
import math
import shutil
import tempfile
from pathlib import Path

import huggingface_hub
import numpy
import tokenizers
import torch
import transformers
from model_peers import CORPUS, Transformers, dew, dew_greedy, dew_logits, gap, require

# With the tolerance of their logits. Pythia's are near 840, where rounding to f32 alone puts transformers'
# eager and fused attention 3e-3 apart.
PUBLISHED = {
    "openai-community/gpt2": 1e-3,
    "HuggingFaceTB/SmolLM2-135M-Instruct": 1e-3,
    "EleutherAI/pythia-160m": 5e-3,
}
PROMPT = "The lighthouse keeper counted 12 ships before dawn, and then"
SIZES = {
    "vocab_size": 400,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
    "max_position_embeddings": 128,
}
LLAMA3 = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
LINEAR = {"rope_type": "linear", "rope_theta": 300.0, "factor": 2.0}
GPT2 = {"vocab_size": 400, "n_embd": 48, "n_layer": 2, "n_head": 4, "n_positions": 128}
# A name, the config, the type that it is stored in, and the size of a shard.
RANDOM = [
    ("qwen2 padded", transformers.Qwen2Config(**SIZES | {"vocab_size": 448}), torch.bfloat16, "40KB"),
    (
        "qwen3 tied",
        transformers.Qwen3Config(**SIZES, head_dim=16, tie_word_embeddings=True),
        torch.float16,
        "1GB",
    ),
    (
        "qwen3 biased",
        transformers.Qwen3Config(**SIZES, head_dim=16, attention_bias=True),
        torch.float32,
        "1GB",
    ),
    ("llama3", transformers.LlamaConfig(**SIZES, rope_parameters=LLAMA3), torch.bfloat16, "1GB"),
    (
        "llama linear",
        transformers.LlamaConfig(**SIZES, rope_parameters=LINEAR, attention_bias=True, mlp_bias=True),
        torch.float32,
        "100KB",
    ),
    ("starcoder2", transformers.Starcoder2Config(**SIZES, use_bias=False), torch.float32, "1GB"),
    (
        "gpt2 untied",
        transformers.GPT2Config(**GPT2, n_inner=80, tie_word_embeddings=False),
        torch.float16,
        "1GB",
    ),
]


def perplexities(folder, peer, scratch):
    text, data = scratch / "text.txt", scratch / "data"
    text.write_text(CORPUS.read_text(encoding="utf-8")[:800], encoding="utf-8")
    dew("window", "text", text, "-t", folder, "-o", data, "--context", 128, "--ratios", 1)
    total, count = 0.0, 0
    for line in dew("window", "show", data, "--split", "train", "--json").splitlines():
        ids = json.loads(line)["ids"]
        logits, targets = torch.tensor(peer.logits(ids[:-1])), torch.tensor(ids[1:])
        total += float(torch.nn.functional.cross_entropy(logits, targets, reduction="sum"))
        count += len(targets)
    score = json.loads(dew("sample", "score", folder, "--data", data, "--split", "train", "--json"))
    require(score["tokens"] == count, f"{folder}: dew scored {score['tokens']} targets of {count}")
    return score["perplexity"], math.exp(total / count)


def compare(name, folder, scratch, tolerance=1e-3):
    peer = Transformers(folder)
    # The file decides the ids: AutoTokenizer would put Qwen2's own pattern on a random Qwen2.
    tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    ids = tokenizer.encode(PROMPT).ids
    difference = gap(dew_logits(folder, PROMPT), peer.logits(ids)[-1])
    require(difference < tolerance, f"{name}: the logits differ by {difference}")
    require(
        dew_greedy(folder, PROMPT, 64)["ids"] == peer.greedy(ids, 64), f"{name}: the greedy tokens differ"
    )
    ours, theirs = perplexities(folder, peer, scratch)
    require(abs(ours / theirs - 1) < 1e-3, f"{name}: the perplexity is {ours}, not {theirs}")
    print(
        f"{name}: logits within {difference:.1e}, the same 64 tokens, perplexity {ours:.4f} and {theirs:.4f}"
    )


def rewrite_json(file, change):
    content = json.loads(file.read_text(encoding="utf-8"))
    change(content)
    file.write_text(json.dumps(content), encoding="utf-8")


def as_version_4(config):
    if rope := config.pop("rope_parameters", None):
        config["rope_theta"] = rope.pop("rope_theta")
        config["rope_scaling"] = None if rope["rope_type"] == "default" else rope


def check_random(name, config, dtype, shard, scratch):
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config)
    for key, weight in model.named_parameters():  # so that no bias is 0 and no gain is 1
        weight.normal_(1 if weight.dim() == 1 and key.endswith("weight") else 0, 0.2)
        if key == "lm_head.weight":
            weight[400:] *= 0.01  # training never raises an id that the tokenizer lacks
    folder = scratch / name
    model.to(dtype).save_pretrained(folder, max_shard_size=shard)
    dew("tokenize", "train", CORPUS, "-o", folder / "tokenizer.json", "--vocab-size", 400)
    compare(name, folder, scratch)

    imported = scratch / "imported.safetensors.zst"
    dew("ckpt", "import", folder, "-o", imported)
    dew("ckpt", "diff", folder, imported)
    rewrite_json(folder / "config.json", as_version_4)
    require(gap(dew_logits(folder, PROMPT), dew_logits(imported, PROMPT)) == 0, f"{name}: version 4 differs")


def check_npz_forms(scratch):
    source = CORPUS.parents[1] / "ptf/rope-relu-untied"
    arrays = {
        key: array.astype(numpy.float16) for key, array in numpy.load(source / "weights/model.npz").items()
    }
    forms = {
        "plain": (numpy.savez, lambda array: array.astype(numpy.float32)),
        "deflated": (numpy.savez_compressed, numpy.asarray),
        "columns": (numpy.savez, numpy.asfortranarray),
    }
    for name, (save, convert) in forms.items():
        weights = shutil.copytree(source, scratch / name) / "weights/model.npz"
        save(weights, **{key: convert(array) for key, array in arrays.items()})
        entry = {"sha256": hashlib.sha256(weights.read_bytes()).hexdigest()}
        rewrite_json(
            scratch / name / "config.json", lambda config, entry=entry: config["weights"].update(entry)
        )
        dew("ckpt", "diff", scratch / "plain", scratch / name)
    print("npz: float16, deflated and column-major arrays give the same weights")


def main():
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        check_npz_forms(scratch)
        for case in RANDOM:
            check_random(*case, scratch)
        for model, tolerance in PUBLISHED.items():
            files = ["config.json", "generation_config.json", "tokenizer*.json", "model.safetensors"]
            folder = Path(huggingface_hub.snapshot_download(model, allow_patterns=files))
            compare(model, folder, scratch, tolerance)


if __name__ == "__main__":
    main()
