#!/usr/bin/env python3
"""Checks that dew's adapters and PEFT's compute the same in both. Usage: lora_check.py BIN_FOLDER"""

import contextlib
import json
import tempfile
import warnings
from pathlib import Path

import peft
import torch
import transformers
from export_check import GPT2, GROUPED, LLAMA, PROMPT, Workshop
from model_peers import CORPUS, Transformers, dew, dew_logits, gap, require

TOLERANCE = 1e-4
# The model, train.lora, whether the tokenizer gains tokens, and whether the base is a transformers folder.
CASES = {
    "llama": (LLAMA | {"tie_embeddings": True}, {"rank": 4}, True, True),
    "qwen3": (GROUPED | {"head_dim": 16}, {"rank": 3, "alpha": 2, "targets": ["q", "v", "up"]}, True, False),
    "gpt2": (GPT2, {"rank": 2, "alpha": 5}, True, True),
    "gpt2 grouped": (GPT2 | {"kv_heads": 2}, {"rank": 3, "targets": ["k", "v", "down"]}, False, False),
    "starcoder2": (GPT2 | {"position": "rope", "kv_heads": 2}, {"rank": 2}, False, False),
}
TIED = {"tie_word_embeddings": True}
LONG = {"vocab_size": 5000, "intermediate_size": 2500}  # dew reads these matrices in several blocks
ENDS = ["embed_tokens", "lm_head"]
# Adapters that PEFT saves: the base's architecture and settings, LoraConfig's, and what else is done.
SAVED = {
    "some layers": (
        "llama",
        TIED,
        {"target_modules": ["q_proj", "up_proj"], "layers_to_transform": [1]},
        "gguf",
    ),
    "patterns": (
        "llama",
        LONG,
        {
            "use_rslora": True,
            "rank_pattern": {"k_proj": 5, r"^model\.layers\.0\..*down_proj": 2},
            "alpha_pattern": {"proj": 99, r"1\.self_attn\.[qv]_proj": 1.5, "q_proj": 20},
        },
        "",
    ),
    "tied embedding": ("llama", TIED | LONG, {"target_modules": ["embed_tokens", "o_proj"]}, "f16"),
    "tied head": ("llama", TIED | LONG, {"target_modules": ["lm_head"]}, "bf16"),
    "both ends, resized": ("llama", {}, {"target_modules": ENDS}, "grow"),
    "resized": ("llama", TIED, {}, "grow gguf"),
    "shrunk": ("llama", {"vocab_size": 448}, {}, "grow"),
    "new tokens, no rows": ("llama", TIED, {}, "grow unsaved"),
    "saved modules": ("llama", TIED, {"modules_to_save": [*ENDS, "norm", "layers.1.mlp"]}, "grow"),
    "saved embedding": ("llama", TIED, {"modules_to_save": ENDS[:1]}, ""),
    "saved and tied": ("llama", TIED, {"modules_to_save": ENDS[:1], "ensure_weight_tying": True}, "grow"),
    "tied tokens": ("llama", TIED, {"trainable_token_indices": [400, 7]}, "grow"),
    "tokens": ("llama", {}, {"trainable_token_indices": {"embed_tokens": [400], "lm_head": [9, 3]}}, "grow"),
    "late tokens": ("llama", TIED | LONG, {"trainable_token_indices": [4999, 2048, 2047]}, ""),
    "gpt2": ("gpt2", {}, {"fan_in_fan_out": True, "bias": "all", "modules_to_save": ["c_fc", "wpe"]}, "gguf"),
    "gpt_neox": ("gpt_neox", {}, {"lora_bias": True, "modules_to_save": ["lm_head"]}, "gguf"),
    "phi3": ("phi3", {"num_key_value_heads": 2, "intermediate_size": 2500}, {}, "gguf"),
    "gemma2": (
        "gemma2",
        {"num_key_value_heads": 2, "head_dim": 8},
        {"target_modules": ["embed_tokens", "v_proj"], "modules_to_save": ["post_attention_layernorm"]},
        "",
    ),
}
TEMPLATE = (
    "{% for m in messages %}<new>{{ m.role }}: {{ m.content }};{% endfor %}"
    "{% if add_generation_prompt %}<new>assistant: {% endif %}"
)


def make_data(workshop, base, grows):
    """The new EOS is both read and predicted, between all of these short documents."""
    text, data = workshop.new_path(".jsonl"), workshop.new_path()
    lines = [line for line in CORPUS.read_text(encoding="utf-8").splitlines() if line][:40]
    text.write_text("".join(json.dumps({"text": line[:60]}) + "\n" for line in lines), encoding="utf-8")
    specials = ["--special", "<a>", "--special", "<end>", "--eos-token", "<end>"] if grows else []
    dew("window", "text", text, "-t", base, *specials, "-o", data, "--context", 32, "--ratios", "0.7,0.3")
    return data


def tune(workshop, base, lora, data):
    run = workshop.new_path()
    train = {"steps": 5, "lora": lora, "precision": "fp32"}
    config = {"optimizer": {"lr": 0.03}, "schedule": {"warmup": 0}, "train": train}
    options = ["--data", data, "--base", base, "-o", run, "--device", "cpu"]
    dew("train", "-", *options, stdin=json.dumps(config).encode())
    return run


def validation_loss(model, data):
    shown = dew("window", "show", data, "--split", "val", "--json", "--count", 1000)
    windows = [torch.tensor(json.loads(line)["ids"]) for line in shown.splitlines()]
    logits = torch.cat([model(ids[None, :-1]).logits[0] for ids in windows])
    return torch.nn.functional.cross_entropy(logits, torch.cat([ids[1:] for ids in windows])).item()


def load_adapter(folder, base_folder, names_base):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        if names_base:
            with contextlib.chdir(base_folder.parent):  # the adapter holds no absolute path
                model = peft.AutoPeftModelForCausalLM.from_pretrained(folder, attn_implementation="eager")
        else:
            base = Transformers(base_folder).model
            rows = json.loads((folder / "adapter_config.json").read_text()).get("trainable_token_indices")
            if rows:
                base.resize_token_embeddings(max(rows["embed_tokens"]) + 1)
            model = peft.PeftModel.from_pretrained(base, folder)
    complaints = [str(warning.message) for warning in caught if "keys" in str(warning.message)]
    require(not complaints, f"{folder}: PEFT did not load it whole: {complaints}")
    return model.eval()


def check(workshop, name, model, lora, grows, from_folder):
    file = workshop.random(model)
    base_folder = workshop.export(file, "hf")
    base = base_folder if from_folder else file
    data = make_data(workshop, base, grows)
    run = tune(workshop, base, lora, data)
    merged = workshop.new_path(".safetensors.zst")
    dew("ckpt", "merge", run, "-o", merged)

    exported = Transformers(workshop.export(merged, "hf"))
    ids = exported.ids(PROMPT)
    folder = workshop.export(run, "peft")
    adapted = load_adapter(folder, base_folder, from_folder)
    wanted = adapted(torch.tensor([ids])).logits[0, -1].numpy()
    # Training is where dew runs the base and the adapter side by side.
    unmerged_loss = json.loads((run / "experiment.json").read_text())["final_metrics"]["val"]["loss"]
    gaps = {
        "the final model": gap(dew_logits(run, PROMPT), wanted),
        "the adapter and its base": gap(dew_logits(f"{run}:latest", PROMPT), wanted),
        "the PEFT folder": gap(dew_logits(folder, PROMPT, "--base", base), wanted),
        "the merged model": gap(dew_logits(merged, PROMPT), wanted),
        "the merged model in transformers": gap(exported.logits(ids)[-1], wanted),
        "the unmerged validation loss": abs(unmerged_loss - validation_loss(adapted, data)),
        "PEFT's own merge": gap(
            adapted.merge_and_unload()(torch.tensor([ids])).logits[0, -1].numpy(), wanted
        ),
    }
    for what, size in gaps.items():
        require(size < TOLERANCE, f"{name}: {what} is {size} from PEFT")
    before = dew_logits(base, PROMPT)
    moved = gap(before, wanted[: len(before)])
    require(moved > 0.1, f"{name}: training moved the logits by only {moved}, which shows nothing")
    print(f"{name}: within {max(gaps.values()):.1e} of PEFT, and {moved:.1f} from the base")


def shake(parameters):
    for parameter in parameters:
        parameter.add_(0.1 * torch.randn_like(parameter))


def check_saved(workshop, name, architecture, settings, lora, extras):
    torch.manual_seed(0)
    base, folder = workshop.new_path(), workshop.new_path()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file=str(workshop.data / "tokenizer.json"))
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4}
    ids = dict.fromkeys(["bos_token_id", "eos_token_id", "pad_token_id"])
    config = transformers.AutoConfig.for_model(
        architecture, **({"vocab_size": len(tokenizer)} | sizes | ids | settings)
    )
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager")
    shake(model.parameters())
    model.save_pretrained(base)
    tokenizer.save_pretrained(base)

    model = transformers.AutoModelForCausalLM.from_pretrained(base, attn_implementation="eager")
    prompt = PROMPT
    if "grow" in extras:
        tokenizer.add_special_tokens({"pad_token": "<new>"})
        tokenizer.chat_template = TEMPLATE
        tokenizer.save_pretrained(folder)
        model.resize_token_embeddings(len(tokenizer))
        prompt += "<new> is"
    model = peft.get_peft_model(
        model, peft.LoraConfig(**({"r": 3, "target_modules": "all-linear"} | lora), task_type="CAUSAL_LM")
    ).eval()
    shake(parameter for parameter in model.parameters() if parameter.requires_grad)
    if dtype := {"f16": torch.float16, "bf16": torch.bfloat16}.get(extras):
        model.to(dtype)
    model.save_pretrained(folder, save_embedding_layers=False if "unsaved" in extras else "auto")

    loaded = (
        peft.AutoPeftModelForCausalLM.from_pretrained(folder, attn_implementation="eager") if dtype else model
    )
    wanted = loaded(torch.tensor([tokenizer.encode(prompt)])).logits[0, -1].numpy()
    bases = [[], ["--base", workshop.export(base, "gguf")]] if "gguf" in extras else [[]]
    size = max(gap(dew_logits(folder, prompt, "--allow-special", *option), wanted) for option in bases)
    # transformers adds a little noise to the mean that it gives a new row.
    require(
        size < TOLERANCE * (10 if "unsaved" in extras else 1), f"{name}: the logits are {size} from PEFT's"
    )
    moved = gap(dew_logits(base, PROMPT)[:400], dew_logits(folder, PROMPT)[:400])
    require(moved > 0.05, f"{name}: the adapter moves the logits by only {moved}, which shows nothing")
    if "gguf" in extras and "grow" in extras:
        exported = Transformers(workshop.export(folder, "hf"))
        require(exported.tokenizer.chat_template == TEMPLATE, f"{name}: its template is lost")
        require(exported.tokenizer.pad_token == "<new>", f"{name}: its padding token is lost")
        require(exported.model.config.tie_word_embeddings, f"{name}: its head is needlessly untied")
    print(f"PEFT's {name}: within {size:.1e}, and {moved:.1f} from the base")


def main():
    with tempfile.TemporaryDirectory() as folder:
        workshop = Workshop(Path(folder))
        for name, case in CASES.items():
            check(workshop, name, *case)
        warnings.simplefilter("ignore", UserWarning)  # PEFT warns of most of these settings
        for name, case in SAVED.items():
            check_saved(workshop, name, *case)


if __name__ == "__main__":
    main()
