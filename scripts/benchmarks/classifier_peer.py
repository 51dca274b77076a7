"""The side of transformers in the classify workload. Usage: classifier_peer.py JOB_JSON PRECISION [STEPS]

Follows dew's recorded recipe on the same texts, in shuffled batches that are padded to their longest text.
Times the training steps alone. With STEPS it stops after those, and scores nothing.
"""

import json
import math
import random
import sys
import time
from pathlib import Path
from typing import Any

import torch
import transformers
from torch.nn.utils.rnn import pad_sequence


def logits_of(model: Any, texts: list[list[int]], bf16: bool) -> Any:
    ids = pad_sequence([torch.tensor(text) for text in texts], batch_first=True)
    with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
        return model(input_ids=ids, attention_mask=ids != 0).logits.float()


def make_optimizer(model: Any, config: dict[str, Any], steps: int) -> tuple[Any, Any]:
    settings, schedule = config["optimizer"], config["schedule"]
    groups: dict[float, list[Any]] = {}
    for name, parameter in model.named_parameters():
        is_head = parameter.ndim == 2 and ("pooler" in name or "classifier" in name)
        groups.setdefault(settings["adamw_lr" if is_head else "lr"], []).append(parameter)
    listed = [{"params": parameters, "lr": rate} for rate, parameters in groups.items()]
    optimizer = torch.optim.AdamW(listed, betas=tuple(settings["betas"]), weight_decay=0, fused=True)

    def scale(step: int) -> float:
        warmup, floor = schedule["warmup"], schedule["final_ratio"]
        decay = (1 + math.cos(math.pi * (step - warmup) / (steps - warmup))) / 2
        return (step + 1) / warmup if step < warmup else floor + (1 - floor) * decay

    return optimizer, torch.optim.lr_scheduler.LambdaLR(optimizer, scale)


def main() -> None:
    job = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
    bf16, config, rows = sys.argv[2] == "bf16", job["config"], job["train"]
    classes = sorted({row["label"] for row in rows})
    torch.manual_seed(0)
    dropout = {"hidden_dropout_prob": config["model"]["dropout"], "attention_probs_dropout_prob": 0}
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        job["base"], num_labels=len(classes), **dropout
    ).train()
    batch, epochs = config["train"]["batch"], config["train"]["epochs"]
    steps = math.ceil(epochs * len(rows) / batch)
    optimizer, schedule = make_optimizer(model, config, steps)
    draw = random.Random(0)
    stream = [row for _ in range(math.ceil(epochs) + 1) for row in draw.sample(rows, len(rows))]

    is_trial = len(sys.argv) > 3
    started = time.perf_counter()
    for step in range(int(sys.argv[3]) if is_trial else steps):
        own = stream[step * batch : (step + 1) * batch]
        labels = torch.tensor([classes.index(row["label"]) for row in own])
        torch.nn.functional.cross_entropy(
            logits_of(model, [row["ids"] for row in own], bf16), labels
        ).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), config["optimizer"]["clip"], foreach=True)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    report: dict[str, float | str] = {"seconds": time.perf_counter() - started}
    report["version"] = f"{transformers.__version__}, PyTorch {torch.__version__}"

    if not is_trial:
        tokenizer = transformers.AutoTokenizer.from_pretrained(job["base"])
        test = sorted(job["test"], key=lambda row: len(row[0]))
        model.eval().requires_grad_(False)
        right = 0
        for first in range(0, len(test), 64):
            texts, labels = zip(*test[first : first + 64], strict=True)
            answers = logits_of(model, tokenizer(list(texts))["input_ids"], bf16).argmax(-1)
            right += sum(classes[answer] == label for answer, label in zip(answers, labels, strict=True))
        report["right"] = 100 * right / len(test)
    print(json.dumps(report))


if __name__ == "__main__":
    main()
