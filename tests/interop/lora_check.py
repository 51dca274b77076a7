#!/usr/bin/env python3
"""Checks that an adapter computes the same in dew, merged and in PEFT. Usage: lora_check.py BIN_FOLDER"""

import contextlib
import json
import tempfile
import warnings
from pathlib import Path

import peft
import torch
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
                model = peft.AutoPeftModelForCausalLM.from_pretrained(folder)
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
    adapted = load_adapter(workshop.export(run, "peft"), base_folder, from_folder)
    wanted = adapted(torch.tensor([ids])).logits[0, -1].numpy()
    # Training is where dew runs the base and the adapter side by side.
    unmerged_loss = json.loads((run / "experiment.json").read_text())["final_metrics"]["val"]["loss"]
    gaps = {
        "the final model": gap(dew_logits(run, PROMPT), wanted),
        "the adapter and its base": gap(dew_logits(f"{run}:latest", PROMPT), wanted),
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


def main():
    with tempfile.TemporaryDirectory() as folder:
        workshop = Workshop(Path(folder))
        for name, case in CASES.items():
            check(workshop, name, *case)


if __name__ == "__main__":
    main()
