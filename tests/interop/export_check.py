#!/usr/bin/env python3
"""Checks exported models in transformers and llama.cpp. Usage: export_check.py BIN_FOLDER"""

import json
import re
import tempfile
from pathlib import Path

import gguf
import numpy
import safetensors
import safetensors.numpy
import safetensors.torch
import tokenizers
import torch
from model_peers import CORPUS, LlamaCpp, Transformers, dew, dew_greedy, dew_ids, dew_logits, gap, require

PROMPT = "The keeper of the light"
# Learned by heart, so that the greedy text is varied and no near tie decides it.
STORY = (
    f"{PROMPT} rose at 5, counted twelve ships beyond the reef, and wrote each name in a ledger "
    "that nobody else would read. At dusk she climbed the stairs again with oil, bread and one match.\n"
)
TEXT = CORPUS.read_text(encoding="utf-8")[:3000] + " It's 1234567 ,  isn'T it ?\r\n\n\t  naïve 日本語 🙂  "
GROUPED = {"layers": 2, "width": 64, "heads": 8, "kv_heads": 2}
LLAMA = GROUPED | {"qk_norm": False}
GPT2 = {"family": "gpt2", "layers": 2, "width": 64, "heads": 4}
LLAMA3 = {"kind": "llama3", "factor": 8, "original_context": 32}
LONGROPE = {
    "kind": "longrope",
    "short_factor": [1, 2, 3, 4],
    "long_factor": [2, 4, 8, 16],
    "attention_factor": 1.2,
}
GEMMA = GROUPED | {"norm_placement": "sandwich", "activation": "geglu", "embedding_scale": 8}
LINEAR = {"rope_scaling": {"kind": "linear", "factor": 4}}
# Random weights, under which every setting shows in the logits. Each has the formats that express it.
SETTINGS = {
    "qwen3 wide heads": (GROUPED | {"head_dim": 16, "tie_embeddings": True}, "hf gguf"),
    "qwen3 bias": (GROUPED | {"bias": ["qkv"], "activation": "geglu", "rope_scaling": LLAMA3}, "hf"),
    "llama biases": (LLAMA | {"bias": ["qkv", "mlp"], "tie_embeddings": True}, "hf gguf"),
    "llama wide heads": (LLAMA | {"head_dim": 12}, "hf gguf"),
    "llama3": (LLAMA | {"rope_scaling": LLAMA3, "rope_theta": 500, "norm_eps": 0.01}, "hf gguf"),
    "gpt2": (GPT2, "hf gguf"),
    "gpt2 bare": (
        GPT2 | {"bias": False, "position": "none", "kv_heads": 2, "tie_embeddings": False},
        "hf gguf",
    ),
    "gpt2 with rope": (GPT2 | {"position": "rope", "kv_heads": 2, "bias": ["mlp"]}, "hf gguf"),
    "llama longrope": (LLAMA | {"rope_scaling": LONGROPE | {"original_context": 512}}, "hf gguf"),
    "mistral": (LLAMA | {"window": 5, "layer_types": ["full", "sliding"]}, "hf"),
    "gemma2 scaled": (
        GEMMA | LINEAR | {"qk_norm": False, "tie_embeddings": True, "attention_cap": 3, "logit_cap": 5},
        "hf gguf",
    ),
    "gemma3 without a window": (GEMMA | LINEAR | {"logit_cap": 5}, "hf gguf"),
    "neox grouped": (GPT2 | {"position": "rope", "kv_heads": 2, "rope_dim": 6, "bias": False}, "hf gguf"),
    "gpt2 relu": (GPT2 | {"activation": "relu", "ffn_width": 40}, "hf"),
}
# llama.cpp keeps keys, values and its GELU table in f16. A wrong layout moves these logits by more than 1.
TOLERANCE = {"hf": 1e-3, "gguf": 0.05}


class Workshop:
    def __init__(self, folder):
        self.folder = folder
        self.count = 0
        self.data = self.dataset("--vocab-size", 400)

    def new_path(self, suffix=""):
        self.count += 1
        return self.folder / f"{self.count}{suffix}"

    def dataset(self, *options, change=None, text=CORPUS, stride=64):
        tokenizer, data = self.new_path(".json"), self.new_path()
        dew("tokenize", "train", CORPUS, "-o", tokenizer, *options)
        if change:
            content = json.loads(tokenizer.read_text(encoding="utf-8"))
            tokenizer.write_text(json.dumps(change(content)), encoding="utf-8")
        dew("window", "text", text, "-t", tokenizer, "-o", data, "--context", 64, "--stride", stride)
        return data

    def train(self, model, steps, data=None):
        config, run = self.new_path(".json"), self.new_path()
        config.write_text(
            json.dumps({"model": model, "train": {"steps": steps, "batch": 4}}), encoding="utf-8"
        )
        dew("train", config, "--data", data or self.data, "-o", run, "--device", "cpu")
        return run

    def random(self, model, data=None, generation=None):
        file = self.new_path(".safetensors")
        dew("ckpt", "copy", self.train(model, 1, data), "-o", file)
        with safetensors.safe_open(file, "numpy") as opened:
            metadata = opened.metadata()
        metadata["config"] = json.dumps(json.loads(metadata["config"]) | {"generation": generation})
        random = numpy.random.default_rng(0)
        tensors = {
            name: random.normal(name.endswith("norm.weight"), 0.2, tensor.shape).astype(numpy.float32)
            for name, tensor in sorted(safetensors.numpy.load_file(file).items())
        }
        safetensors.numpy.save_file(tensors, file, metadata)
        return file

    def export(self, model, form, *options):
        path = self.new_path(f".{form}")
        dew("ckpt", "export", model, "--format", form, "-o", path, *options)
        return path

    def peer(self, model, form, *options):
        return (Transformers if form == "hf" else LlamaCpp)(self.export(model, form, *options))

    def words(self, count):
        """Texts of one token each, which stay so when they are joined."""
        tokenizer = tokenizers.Tokenizer.from_file(str(self.data / "tokenizer.json"))
        texts = [tokenizer.decode([token]) for token in range(tokenizer.get_vocab_size())]
        words = [text for text in texts if re.fullmatch(" [a-z]+", text) and len(tokenizer.encode(text)) == 1]
        return numpy.random.default_rng(0).choice(words, count).tolist()


def check_trained(workshop):
    story = workshop.new_path(".txt")
    story.write_text(STORY * 40, encoding="utf-8")
    # Some window must start where the prompt does.
    data = workshop.dataset("--vocab-size", 400, text=story, stride=1)
    for name, model in {"the default recipe": {}, "the gpt2 family": {"family": "gpt2"}}.items():
        run = workshop.train(model | {"layers": 2}, 300, data)
        ours = dew_greedy(run, PROMPT, 40)
        require(STORY.startswith(PROMPT + ours["text"]), f"{name} has not learned its text: {ours['text']}")
        for form in ["hf", "gguf"]:
            peer = workshop.peer(run, form)
            require(peer.ids(TEXT) == dew_ids(run, TEXT), f"{name} as {form}: the ids differ")
            drawn = peer.greedy(peer.ids(PROMPT), 40)
            require(drawn == ours["ids"], f"{name} as {form}: the greedy ids are {drawn}, not {ours['ids']}")
            require(peer.text(drawn) == ours["text"], f"{name} as {form}: the greedy text differs")
        print(f"{name}: the same ids and greedy text in both: {ours['text'][:50]!r}")


def check_logits(workshop, name, model, forms, positions, *options):
    words = workshop.words(max(positions) + 1)
    imported = workshop.new_path(".safetensors")
    dew("ckpt", "import", model, "-o", imported, *options)
    ours = numpy.array([dew_logits(imported, "".join(words[: last + 1])) for last in positions])
    for form in forms.split():
        peer = workshop.peer(model, form, *options)
        difference = gap(peer.logits(peer.ids("".join(words)))[positions], ours)
        require(difference < TOLERANCE[form], f"{name} as {form}: the logits differ by {difference}")
        print(f"{name} as {form}: logits within {difference:.1e} at {len(positions)} positions")


def check_settings(workshop):
    for name, settings in {"qwen3 with 8 and 2 heads": GROUPED, "llama with 8 and 2 heads": LLAMA}.items():
        model = workshop.random(settings)
        check_logits(workshop, name, model, "hf gguf", list(range(64)))
        for method in ["linear", "ntk"]:
            options = ["--extend-context", 2, "--rope-scaling", method]
            check_logits(workshop, f"{name}, {method}", model, "hf gguf", [9, 127], *options)
    for name, (settings, forms) in SETTINGS.items():
        check_logits(workshop, name, workshop.random(settings), forms, [0, 9, 63])


def check_dtypes(workshop):
    model = workshop.random(GPT2)
    exact = safetensors.torch.load_file(workshop.export(model, "hf") / "model.safetensors")
    for name, dtype in {"f16": torch.float16, "bf16": torch.bfloat16}.items():
        rounded = safetensors.torch.load_file(
            workshop.export(model, "hf", "--dtype", name) / "model.safetensors"
        )
        require(all(rounded[key].equal(exact[key].to(dtype)) for key in exact), f"{name} rounds unlike torch")

    file = workshop.export(model, "gguf")
    exact = {tensor.name: tensor.data for tensor in gguf.GGUFReader(file).tensors}
    ids = dew_ids(model, PROMPT)
    logits = LlamaCpp(file).logits(ids)
    for name in ["f16", "bf16", "q8_0"]:
        file = workshop.export(model, "gguf", "--dtype", name)
        tensors = gguf.GGUFReader(file).tensors
        require(
            {tensor.tensor_type.name for tensor in tensors} == {"F32", name.upper()}, f"{name}: wrong types"
        )
        for tensor in tensors:
            wanted = gguf.quantize(exact[tensor.name], tensor.tensor_type)
            require(wanted.tobytes() == tensor.data.tobytes(), f"{name}: {tensor.name} rounds unlike gguf")
        difference = gap(LlamaCpp(file).logits(ids), logits)
        require(0 < difference < 0.3, f"{name}: the logits move by {difference}")
    print("f16, bf16 and q8_0 have the bytes that torch and gguf give, and run in llama.cpp")


def as_qwen2(tokenizer):
    pattern = tokenizer["pre_tokenizer"]["pretokenizers"][0]["pattern"]
    pattern["Regex"] = pattern["Regex"].replace("{1,3}", "")
    return tokenizer | {"normalizer": {"type": "NFC"}}


def adding_bos(tokenizer):
    loaded = tokenizers.Tokenizer.from_str(json.dumps(tokenizer))
    bos = [("<bos>", loaded.token_to_id("<bos>"))]
    loaded.post_processor = tokenizers.processors.TemplateProcessing("<bos> $A", special_tokens=bos)
    return json.loads(loaded.to_str())


def check_tokenizers(workshop):
    qwen2 = LLAMA | {"bias": ["qkv"]}
    llama3 = ["--vocab-size", 450, "--pattern", "llama3"]
    cases = {
        "the llama3 pattern": (GROUPED, workshop.dataset(*llama3), "hf gguf"),
        "the ptf pattern": (GPT2, workshop.dataset("--vocab-size", 450, "--pattern", "ptf"), "hf"),
        "a BOS that training never saw": (GROUPED, workshop.dataset(*llama3, change=adding_bos), "hf gguf"),
        "no merges": (GROUPED, workshop.dataset("--vocab-size", 259), "hf gguf"),
        "Qwen2's shape alone": (qwen2, workshop.data, "hf gguf"),
        "Qwen2's shape and pattern": (qwen2, workshop.dataset(*llama3, change=as_qwen2), "hf gguf"),
    }
    for name, (settings, data, forms) in cases.items():
        model = workshop.random(settings, data)
        for form in forms.split():
            peer = workshop.peer(model, form)
            require(peer.ids(TEXT) == dew_ids(model, TEXT), f"{name} as {form}: the ids differ")
            difference = gap(peer.logits(peer.ids(PROMPT))[-1], dew_logits(model, PROMPT))
            require(difference < TOLERANCE[form], f"{name} as {form}: the logits differ by {difference}")
        print(f"{name}: the same ids as {forms}")


def check_generation_defaults(workshop):
    bos, eos, stop = 397, 398, 399
    model = workshop.random(GROUPED, generation={"temperature": 0.5, "stop_ids": [stop], "add_bos": True})
    ours = dew_logits(model, PROMPT)
    back = json.loads(dew("ckpt", "info", workshop.export(model, "hf"), "--json"))["config"]["generation"]
    require(back["add_bos"] and back["stop_ids"] == [stop], f"an export comes back with {back}")
    peers = {form: workshop.peer(model, form) for form in ["hf", "gguf"]}
    for form, peer in peers.items():
        ids = peer.ids(PROMPT)
        require(ids == [bos, *dew_ids(model, PROMPT)], f"{form}: a prompt does not start with one BOS")
        require(gap(peer.logits(ids)[-1], ours) < TOLERANCE[form], f"{form}: dew's prompt has no BOS")
    config = peers["hf"].model.generation_config
    found = (config.do_sample, config.temperature, config.top_k, config.eos_token_id)
    require(found == (True, 0.5, 0, [eos, stop]), f"transformers samples with {found}")
    stops = [token for token in range(400) if peers["gguf"].stops_at(token)]
    require(stops == [eos, stop], f"llama.cpp stops at {stops}")
    print("BOS, stop ids and the temperature reach both")


def main():
    with tempfile.TemporaryDirectory() as name:
        workshop = Workshop(Path(name))
        check_settings(workshop)
        check_dtypes(workshop)
        check_tokenizers(workshop)
        check_generation_defaults(workshop)
        check_trained(workshop)


if __name__ == "__main__":
    main()
