#!/usr/bin/env python3
"""Checks each published architecture against transformers, PyTorch's gradients, PEFT and llama.cpp.
Usage: architectures_check.py BIN_FOLDER [CASE...]"""

import copy
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import gguf
import numpy
import safetensors.numpy
import tokenizers
import torch
import transformers
from export_check import Workshop, as_qwen2
from import_check import rewrite_json
from lora_check import load_adapter, tune
from model_peers import CORPUS, LlamaCpp, Transformers, dew, dew_ids, dew_logits, gap, require
from scoring_check import sample

TEXT = "The lighthouse keeper counted 12 ships before dawn, and then she wrote each name in a ledger."
WINDOW, ORIGINAL_CONTEXT, CONTEXT = 7, 16, 96
# A prompt shorter than the window, and a reply that ends past it and past the original context.
PROMPT_IDS, NEW_IDS = 5, 24
# Tight enough to tell the two forms of GELU apart.
TOLERANCE = 2e-4
# llama.cpp keeps keys, values and its GELU table in f16.
GGUF_TOLERANCE = 0.1
NEAR_TIE = 0.03  # which that rounding may decide either way

SIZES = {
    "vocab_size": 400,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": CONTEXT,
    "pad_token_id": None,  # PyTorch gives that row no gradient
}
YARN = {"rope_type": "yarn", "rope_theta": 500.0, "factor": 6.0, "original_max_position_embeddings": 16}
LLAMA3 = YARN | {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}
LONGROPE = {
    "rope_type": "longrope",
    "rope_theta": 500.0,
    "partial_rotary_factor": 0.75,
    "short_factor": [1.0, 1.1, 1.3, 1.6, 2.0, 2.5],
    "long_factor": [1.5, 2.0, 3.0, 5.0, 8.0, 12.0],
}
SLIDING = {"sliding_window": WINDOW}
QWEN_SLIDING = SLIDING | {"use_sliding_window": True, "max_window_layers": 1}
GEMMA = SLIDING | {"head_dim": 32, "query_pre_attn_scalar": 32}
GEMMA2 = GEMMA | {
    "attn_logit_softcapping": 3.0,
    "final_logit_softcapping": 4.0,
    "rope_parameters": {"rope_type": "default", "rope_theta": 500.0},
}
GEMMA3 = GEMMA | {
    "num_hidden_layers": 7,
    "rope_parameters": {
        "full_attention": {"rope_type": "linear", "rope_theta": 5000.0, "factor": 4.0},
        "sliding_attention": {"rope_type": "default", "rope_theta": 100.0},
    },
}
GRANITE = {
    "embedding_multiplier": 3.0,
    "residual_multiplier": 0.4,
    "attention_multiplier": 0.1,
    "logits_scaling": 1.5,
    "tie_word_embeddings": True,
}
NEOX = {"num_key_value_heads": 4}

# The model_type, its settings, and the context of its GGUF file: 0 where llama.cpp cannot express it.
CASES = {
    "llama2": ("llama", {"num_key_value_heads": 4}, CONTEXT),
    "llama yarn": ("llama", {"rope_parameters": YARN | {"attention_factor": 1.4}}, CONTEXT),
    "llama3": ("llama", {"rope_parameters": LLAMA3}, CONTEXT),
    "mistral": ("mistral", SLIDING | {"head_dim": 8}, WINDOW),
    "mistral without a window": ("mistral", {"sliding_window": None}, CONTEXT),
    "qwen2": ("qwen2", QWEN_SLIDING, WINDOW),
    "qwen3 yarn": ("qwen3", {"head_dim": 32, "rope_parameters": YARN}, CONTEXT),
    "qwen3 sliding": (
        "qwen3",
        QWEN_SLIDING | {"head_dim": 16, "rope_parameters": YARN | {"beta_fast": 2.0, "truncate": False}},
        0,
    ),
    "starcoder2": ("starcoder2", SLIDING, WINDOW),
    "granite": ("granite", GRANITE, CONTEXT),
    "smollm3": ("smollm3", {"num_hidden_layers": 4}, CONTEXT),
    "smollm3 sliding": ("smollm3", SLIDING | {"use_sliding_window": True, "no_rope_layer_interval": 2}, 0),
    "phi3": ("phi3", SLIDING, WINDOW),
    "phi4 mini": (
        "phi3",
        {
            "rope_parameters": LONGROPE,
            "original_max_position_embeddings": ORIGINAL_CONTEXT,
            "tie_word_embeddings": True,
        },
        CONTEXT,
    ),
    "olmo2": ("olmo2", {"tie_word_embeddings": True}, CONTEXT),
    "pythia": ("gpt_neox", NEOX, CONTEXT),
    "neox in sequence": (
        "gpt_neox",
        NEOX | {"use_parallel_residual": False, "hidden_act": "gelu_fast", "rotary_pct": 1.0},
        CONTEXT,
    ),
    "gemma2": ("gemma2", GEMMA2, CONTEXT),
    "gemma2 own scale": ("gemma2", GEMMA2 | {"query_pre_attn_scalar": 12, "attn_logit_softcapping": None}, 0),
    "gemma3": ("gemma3_text", GEMMA3, CONTEXT),
}


SENTENCEPIECE = ["llama2", "mistral", "phi3", "gemma2", "gemma3"]

# How llama.cpp's converter departs from dew's keys: those that it leaves out, and those that it adds.
HEAD_LENGTHS = ["attention.key_length", "attention.value_length", "vocab_size"]
CONVERTED = {
    "llama yarn": (["rope.scaling.attn_factor"], {"rope.scaling.yarn_attn_factor": 1.4}),
    "phi3": (HEAD_LENGTHS, {"context_length": CONTEXT, "attention.sliding_window": WINDOW}),
    "phi4 mini": ([*HEAD_LENGTHS, "rope.scaling.type"], {"attention.sliding_window": 0}),
    "pythia": ([*HEAD_LENGTHS, "attention.head_count_kv", "rope.freq_base", "gelu_erf"], {}),
    "gemma3": (["rope.dimension_count", "vocab_size"], {}),
}


def sentencepiece_tokenizer(file, has_prefix):
    """As transformers converts Llama 2's, or Gemma's, which puts no space before the text."""
    learner = tokenizers.Tokenizer(tokenizers.models.BPE())
    learner.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=141, limit_alphabet=60, show_progress=False)
    learner.train([str(CORPUS)], trainer)
    learned = json.loads(learner.to_str())["model"]
    specials = ["<unk>", "<s>", "</s>"]
    pieces = [*specials, *(f"<0x{byte:02X}>" for byte in range(256)), *learned["vocab"]]
    vocabulary = {piece: index for index, piece in enumerate(pieces)}
    merges = [tuple(merge) for merge in learned["merges"]]
    tokenizer = tokenizers.Tokenizer(
        tokenizers.models.BPE(vocabulary, merges, unk_token="<unk>", byte_fallback=True, fuse_unk=True)
    )
    normalizers, decoders = tokenizers.normalizers, tokenizers.decoders
    tokenizer.normalizer = normalizers.Sequence(
        [normalizers.Prepend("▁")] * has_prefix + [normalizers.Replace(" ", "▁")]
    )
    tokenizer.decoder = decoders.Sequence(
        [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
        + [decoders.Strip(" ", 1, 0)] * has_prefix
    )
    tokenizer.add_special_tokens(specials)
    tokenizer.save(str(file))
    return file


def tokenizer_for(workshop, name):
    if name in SENTENCEPIECE:
        return sentencepiece_tokenizer(workshop.new_path(".json"), has_prefix="gemma" not in name)
    if name == "qwen2":
        return (
            workshop.dataset("--vocab-size", 400, "--pattern", "llama3", change=as_qwen2) / "tokenizer.json"
        )
    return workshop.data / "tokenizer.json"


def save_random(config, folder, tokenizer):
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config)
    for key, weight in model.named_parameters():  # so that no bias is 0 and no gain is 1
        is_plain_gain = weight.dim() == 1 and key.endswith("weight") and "gemma" not in config.model_type
        weight.normal_(1 if is_plain_gain else 0, 0.2)
    model.save_pretrained(folder)
    shutil.copy(tokenizer, folder / "tokenizer.json")
    eos = "</s>" if "</s>" in tokenizer.read_text(encoding="utf-8") else "<eos>"
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": eos}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))


def as_version_4(config):
    rope, kind = config.pop("rope_parameters"), config["model_type"]
    if kind == "gemma3_text":
        config["rope_local_base_freq"] = rope["sliding_attention"]["rope_theta"]
        rope = rope["full_attention"]
    config["rotary_emb_base" if kind == "gpt_neox" else "rope_theta"] = rope.pop("rope_theta")
    if "partial_rotary_factor" in rope:
        config["rotary_pct" if kind == "gpt_neox" else "partial_rotary_factor"] = rope.pop(
            "partial_rotary_factor"
        )
    rope["type"] = rope.pop("rope_type")
    config["rope_scaling"] = None if rope["type"] == "default" else rope
    config.pop("layer_types", None)
    config.pop("no_rope_layers", None)
    if kind == "phi3":
        config["auto_map"] = {"AutoModelForCausalLM": "modeling_phi3.Phi3ForCausalLM"}


def log_softmax(logits):
    return torch.tensor(logits).log_softmax(-1).numpy()


def greedy(peer, ids, count):
    """The ids and the logits behind each. There is no cache, whose keys LongRoPE's switch would outdate."""
    drawn, logits = [], []
    for _ in range(count):
        logits.append(peer.logits(ids + drawn)[-1])
        drawn.append(int(logits[-1].argmax()))
    return drawn, numpy.array(logits)


def scoring_gap(folder, peer):
    """Every target of a text, with no cache, in windows on both sides of LongRoPE's switch."""
    gaps = []
    for window in [ORIGINAL_CONTEXT, CONTEXT]:
        options = ["--input-format", "jsonl", "--per-token", "--window", window]
        targets = sample("score", folder, "-", *options, records=[{"text": TEXT}])[:-1][:window]
        ids = [target["id"] for target in targets]
        logits = peer.logits([peer.tokenizer.eos_token_id, *ids[:-1]])
        wanted = log_softmax(logits)[range(len(ids)), ids]
        gaps.append(gap(numpy.array([target["logprob"] for target in targets]), wanted))
    return max(gaps)


def decoding_gap(model, prompt, drawn, logits):
    request = {
        "prompt": prompt,
        "greedy": True,
        "ignore_eos": True,
        "max_new_tokens": NEW_IDS,
        "logprobs": 20,
    }
    (reply,) = sample("generate", model, "--prompts", "-", records=[request])
    require(reply["ids"] == drawn, f"{model}: the greedy ids are {reply['ids']}, not {drawn}")
    steps = zip(reply["top_logprobs"], log_softmax(logits), strict=True)
    return max(abs(top["logprob"] - wanted[top["id"]]) for tops, wanted in steps for top in tops)


def gradient_gap(workshop, folder, peer, data):
    """Of the worst tensor, relative to its largest element. With a beta of 0, Adam stores the gradient."""
    run, file = workshop.new_path(), workshop.new_path(".safetensors")
    config = {
        "optimizer": {"kind": "adamw", "betas": [0, 0.95], "clip": 0},
        "train": {"steps": 1, "batch": 1, "precision": "fp32"},
    }
    options = ["--data", data, "--base", folder, "-o", run, "--device", "cpu"]
    dew("train", "-", *options, stdin=json.dumps(config).encode())
    (checkpoint,) = (run / "checkpoints").glob("*.zst")
    subprocess.run(["zstd", "-qdf", checkpoint, "-o", file], check=True)
    with safetensors.safe_open(file, "numpy") as opened:
        metadata, prefix = opened.metadata(), "optimizer.first_moment."
    tensors = safetensors.numpy.load_file(file)
    moments = {key.removeprefix(prefix): tensor for key, tensor in tensors.items() if key.startswith(prefix)}
    # Exported as weights, they get transformers' names and layout.
    safetensors.numpy.save_file(moments, file, metadata)
    ours = dict(Transformers(workshop.export(file, "hf")).model.named_parameters())

    (window,) = dew("window", "show", data, "--split", "train", "--json").splitlines()
    ids = torch.tensor(json.loads(window)["ids"])
    with torch.enable_grad():
        torch.nn.functional.cross_entropy(peer.model(ids[None, :-1]).logits[0], ids[1:]).backward()
    gaps = []
    for key, weight in peer.model.named_parameters():
        offset = 1 if "gemma" in peer.model.config.model_type and "norm" in key else 0
        # A key's bias has no gradient where nothing rotates it.
        size = max(float(weight.grad.abs().max()), 1e-3)
        gaps.append(gap((ours[key] + offset).numpy(), weight.grad.numpy()) / size)
    return max(gaps)


def adapter_gap(workshop, folder, ids, data):
    run = tune(workshop, folder, {"rank": 2, "targets": ["q", "v", "out", "up"], "tokens": [ids[-1]]}, data)
    adapted = load_adapter(workshop.export(run, "peft"), folder, names_base=True)
    ours = dew_logits(run, TEXT)
    require(gap(ours, dew_logits(folder, TEXT)) > 0.1, f"{folder}: LoRA moved the logits too little to show")
    return gap(ours, adapted(torch.tensor([ids])).logits[0, -1].numpy())


def check_hf_export(workshop, folder, peer, ids):
    exported = Transformers(workshop.export(folder, "hf"))
    kind = exported.model.config.model_type
    require(kind == peer.model.config.model_type, f"{folder}: is exported as {kind}")
    require(exported.ids(TEXT) == ids, f"{folder}: the export's ids differ")
    for length in [ORIGINAL_CONTEXT, len(ids)]:
        difference = gap(exported.logits(ids[:length]), peer.logits(ids[:length]))
        require(difference < 1e-4, f"{folder}: the export's logits differ by {difference}")


def llama_cpp_gap(file, peer, ids, context):
    """It chooses LongRoPE's factors by its cache's size, so the prompt is a long one where that fits."""
    prompt = ids[: ORIGINAL_CONTEXT + 1] if context == CONTEXT else ids[:2]
    drawn, logits = greedy(peer, prompt, min(NEW_IDS, context - len(prompt) + 1))
    llama = LlamaCpp(file)
    require(llama.ids(TEXT) == ids, f"{file}: llama.cpp's ids differ")
    theirs = llama.logits(prompt + drawn[:-1])[-len(drawn) :]
    is_clear = numpy.diff(numpy.sort(logits)[:, -2:])[:, 0] > NEAR_TIE
    require((theirs.argmax(axis=1) == drawn)[is_clear].all(), f"{file}: llama.cpp's greedy text differs")
    difference = gap(theirs, logits)
    require(difference < GGUF_TOLERANCE, f"{file}: llama.cpp's logits differ by {difference}")
    return difference


def config_of(model):
    return json.loads(dew("ckpt", "info", model, "--json"))["config"]


def with_keys(workshop, file, dropped, added):
    """A copy with other keys, which are named without the architecture."""
    reader, changed = gguf.GGUFReader(file), workshop.new_path(".gguf")
    kind = reader.fields["general.architecture"].contents()
    writer = gguf.GGUFWriter(changed, kind)
    for key, field in reader.fields.items():
        if not key.startswith(("GGUF.", "general.arch")) and key.removeprefix(f"{kind}.") not in [
            *dropped,
            *added,
        ]:
            writer.add_key_value(key, field.contents(), *field.types)
    for key, value in added.items():
        writer.add_key_value(f"{kind}.{key}", value, gguf.GGUFValueType.get_type(value))
    for tensor in reversed(reader.tensors):
        writer.add_tensor(tensor.name, tensor.data)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return changed


def check_gguf(workshop, name, folder, peer, ids, context):
    file = workshop.export(folder, "gguf")
    require(config_of(file)["model"]["context"] == context, f"{file}: its context is not {context}")
    require(dew_ids(file, TEXT) == dew_ids(folder, TEXT), f"{file}: the ids that dew reads back differ")
    text = TEXT if context == CONTEXT else TEXT[:5]
    wanted = peer.logits(peer.ids(text))[-1]
    read_back = gap(dew_logits(file, text), wanted)
    again = gap(Transformers(workshop.export(file, "hf")).logits(peer.ids(text))[-1], wanted)
    require(max(read_back, again) < TOLERANCE, f"{file}: read back, it differs by {read_back} and {again}")
    if name in CONVERTED:
        converted = gap(dew_logits(with_keys(workshop, file, *CONVERTED[name]), TEXT), peer.logits(ids)[-1])
        require(converted < TOLERANCE, f"{name}: with the converter's keys, it differs by {converted}")
    return llama_cpp_gap(file, peer, ids, context)


def require_refusal(arguments, *causes):
    command = [Path(sys.argv[1]) / "dew-ckpt", *arguments]
    ended = subprocess.run(command, capture_output=True, text=True, check=False)
    is_named = all(cause in ended.stderr for cause in causes)
    require(ended.returncode == 1 and is_named, f"{arguments}: is not refused for {causes}: {ended.stderr}")


def check(workshop, name, kind, settings, context):
    folder, data = workshop.folder / name.replace(" ", "-"), workshop.new_path()
    config = transformers.AutoConfig.for_model(kind, **copy.deepcopy(SIZES | settings))
    save_random(config, folder, tokenizer_for(workshop, name))
    peer = Transformers(folder)
    ids = peer.ids(TEXT)
    require(len(ids) > 2 * ORIGINAL_CONTEXT, f"{name}: the text is too short")
    text = workshop.new_path(".txt")
    text.write_text(TEXT, encoding="utf-8")
    dew("window", "text", text, "-t", folder, "-o", data, "--context", len(ids) + 1, "--ratios", 1)

    logits = dew_logits(folder, TEXT)
    gaps = {
        "logits": gap(logits, peer.logits(ids)[-1]),
        "scores": scoring_gap(folder, peer),
        "decoding": decoding_gap(folder, ids[:PROMPT_IDS], *greedy(peer, ids[:PROMPT_IDS], NEW_IDS)),
        "gradients": gradient_gap(workshop, folder, peer, data),
        "PEFT": adapter_gap(workshop, folder, ids, data),
    }
    for what, size in gaps.items():
        require(size < TOLERANCE, f"{name}: {what}: {size} from the peer's")
    check_hf_export(workshop, folder, peer, ids)
    if context > 0:
        gaps["llama.cpp"] = check_gguf(workshop, name, folder, peer, ids, context)
    else:
        require_refusal(["export", folder, "--format", "gguf", "-o", workshop.new_path()], "try --format hf")
    rewrite_json(folder / "config.json", as_version_4)
    require(gap(dew_logits(folder, TEXT), logits) == 0, f"{name}: the config of transformers 4 differs")
    print(f"{name}:", ", ".join(f"{what} {size:.1e}" for what, size in gaps.items()))


def check_multimodal(workshop):
    """As Gemma 3 is published: the text model's config has only what differs from its class's defaults."""
    folder, tokenizer = workshop.new_path(), sentencepiece_tokenizer(workshop.new_path(".json"), False)
    text = {
        key: SIZES[key] for key in ["vocab_size", "hidden_size", "intermediate_size", "num_hidden_layers"]
    }
    text |= SLIDING | {"sliding_window_pattern": 2, "rope_scaling": {"rope_type": "linear", "factor": 8.0}}
    vision = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    save_random(
        transformers.Gemma3Config(text_config=copy.deepcopy(text), vision_config=vision), folder, tokenizer
    )
    rewrite_json(folder / "config.json", lambda config: config.update(text_config=text))
    peer = Transformers(folder)
    ids = peer.ids(TEXT)
    difference = gap(dew_logits(folder, TEXT), peer.logits(ids)[-1])
    exported = workshop.export(folder, "hf")
    difference = max(difference, gap(Transformers(exported).logits(ids), peer.logits(ids)))
    require(difference < TOLERANCE, f"multimodal gemma3: the logits differ by {difference}")

    # The small models' tokenizer has one token more than their embedding has rows.
    grown = tokenizers.Tokenizer.from_file(str(exported / "tokenizer.json"))
    grown.add_special_tokens(["<image_soft_token>"])
    grown.save(str(exported / "tokenizer.json"))
    dew("ckpt", "diff", exported, folder)
    print(f"multimodal gemma3: logits {difference:.1e}")


def check_gguf_refusals(workshop):
    file = workshop.export(workshop.random({"qk_norm": False, "layers": 2, "width": 64}), "gguf")
    for dropped, added, cause in [
        ([], {"expert_count": 8}, "mixtures of experts"),
        ([], {"attention.causal": False}, "both directions"),
        ([], {"attention.head_count": [2, 2]}, "llama.attention.head_count"),
        ([], {"attention.value_length": 16}, "value_length"),
        ([], {"rope.dimension_count": 16}, "dimension_count"),
        ([], {"rope.scaling.type": "dynamic"}, "dynamic"),
        ([], {"block_count": 3}, "has no tensor blk.2."),
        ([], {"block_count": 1}, "has no place"),
        (["context_length"], {}, "llama.context_length is missing"),
    ]:
        changed = with_keys(workshop, file, dropped, added)
        require_refusal(["info", changed], str(changed), cause)
    print("GGUF files that dew cannot reproduce are refused by name")


def main():
    with tempfile.TemporaryDirectory() as name:
        workshop = Workshop(Path(name))
        for case in sys.argv[2:] or CASES:
            check(workshop, case, *CASES[case])
        check_multimodal(workshop)
        check_gguf_refusals(workshop)


if __name__ == "__main__":
    main()
