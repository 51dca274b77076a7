"""PyTorch's side of the training workloads. Usage: torch_peer.py JOB_JSON MODE

Prints one JSON object. The job holds a dew config, of which this reads the keys that the workloads set.
"""

import json
import math
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from safetensors import safe_open
from torch import Tensor, nn
from torch_llama import Llama
from torch_modes import Mode
from torch_muon import recipe_optimizers

Section = dict[str, Any]


class Block(nn.Module):
    """Its parameters bear dew's names, so that it can start from dew's weights."""

    def __init__(self, model: Section, activation: nn.Module) -> None:
        super().__init__()
        width, bias = model["width"], bool(model["bias"])
        self.heads = model["heads"]
        self.activation = activation
        self.attention_norm = nn.LayerNorm(width, bias=bias)
        self.attention = nn.ModuleDict(
            {"qkv": nn.Linear(width, 3 * width, bias), "out": nn.Linear(width, width, bias)}
        )
        self.mlp_norm = nn.LayerNorm(width, bias=bias)
        self.mlp = nn.ModuleDict(
            {"up": nn.Linear(width, 4 * width, bias), "down": nn.Linear(4 * width, width, bias)}
        )

    def forward(self, x: Tensor) -> Tensor:  # [batch, time, width]
        packed = self.attention.qkv(self.attention_norm(x)).chunk(3, dim=-1)
        q, k, v = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in packed)
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.attention.out(mixed.transpose(1, 2).flatten(2))
        return x + self.mlp.down(self.activation(self.mlp.up(self.mlp_norm(x))))


class Gpt2(nn.Module):
    """`padding` more rows align the head's products, and change neither the loss nor a gradient."""

    def __init__(self, model: Section, vocab_size: int, activation: nn.Module, padding: int = 0) -> None:
        super().__init__()
        self.vocab_size, self.padding = vocab_size, padding
        self.token_embedding = nn.Embedding(vocab_size + padding, model["width"])
        self.position_embedding = nn.Embedding(model["context"], model["width"])
        self.blocks = nn.Sequential(*(Block(model, activation) for _ in range(model["layers"])))
        self.final_norm = nn.LayerNorm(model["width"], bias=bool(model["bias"]))

    def forward(self, windows: Tensor) -> Tensor:
        """The mean loss of windows [batch, time + 1]."""
        inputs, targets = windows[:, :-1], windows[:, 1:]
        x = self.token_embedding(inputs) + self.position_embedding.weight[: inputs.shape[1]]
        logits = F.linear(self.final_norm(self.blocks(x)), self.token_embedding.weight)
        if self.padding:  # a mask, since a slice would undo the alignment
            ids = torch.arange(logits.shape[-1], device=logits.device)
            logits = logits.masked_fill(ids >= self.vocab_size, -1e4)
        return F.cross_entropy(logits.flatten(0, 1), targets.flatten())

    def draw_weights(self) -> None:
        for name, parameter in self.named_parameters():
            if parameter.dim() == 2:
                writes_residual = name.endswith(("out.weight", "down.weight"))
                nn.init.normal_(
                    parameter, std=0.02 / math.sqrt(2 * len(self.blocks) if writes_residual else 1)
                )

    @torch.no_grad()
    def load_weights(self, file: str) -> None:
        with safe_open(file, "pt") as stored:
            for name, parameter in self.named_parameters():
                real = parameter[: self.vocab_size] if name == "token_embedding.weight" else parameter
                real.copy_(stored.get_tensor(name).view_as(real))


def rate_scale(config: Section, step: int) -> float:
    """The share of its peak that every learning rate has. `step` counts from 1."""
    schedule = config["schedule"]
    if step <= schedule["warmup"]:
        return step / schedule["warmup"]
    if schedule["kind"] == "constant":
        return 1
    progress = (step - schedule["warmup"]) / (config["train"]["steps"] - schedule["warmup"])
    height = (1 + math.cos(math.pi * progress)) / 2
    return schedule["final_ratio"] + (1 - schedule["final_ratio"]) * height


def make_optimizer(parameters: list[Tensor], settings: Section) -> torch.optim.AdamW:
    groups = [
        {"params": [p for p in parameters if p.dim() == 2], "weight_decay": settings["weight_decay"]},
        {"params": [p for p in parameters if p.dim() == 1], "weight_decay": 0},
    ]
    return torch.optim.AdamW(groups, lr=settings["lr"], betas=tuple(settings["betas"]), fused=True)


def train(model: nn.Module, config: Section, next_batch: Callable[[], Tensor], mode: Mode) -> Section:
    settings = config["optimizer"]
    parameters = list(model.parameters())
    if settings["kind"] == "muon":
        optimizers = recipe_optimizers(model, settings, mode.bf16)
    else:
        optimizers = [make_optimizer(parameters, settings)]
    peak_rates = [(group, group["lr"]) for optimizer in optimizers for group in optimizer.param_groups]
    forward = torch.compile(model) if mode.compiled else model

    losses, norms, seconds = [], [], []
    for step in range(1, config["train"]["steps"] + 1):
        started = time.perf_counter()
        for group, peak in peak_rates:
            group["lr"] = peak * rate_scale(config, step)
        with torch.autocast("cpu", torch.bfloat16, enabled=mode.bf16):
            loss = forward(next_batch())
        loss.backward()
        norms.append(nn.utils.clip_grad_norm_(parameters, settings["clip"], foreach=True).item())
        for optimizer in optimizers:
            optimizer.step()
        model.zero_grad()
        losses.append(loss.item())
        seconds.append(time.perf_counter() - started)
    count = sum(p.numel() for p in parameters)
    return {"losses": losses, "norms": norms, "seconds": seconds, "parameters": count}


def train_on_batch(job: Section, mode: Mode) -> Section:
    shape, vocab_size = job["config"]["model"], job["vocab_size"]
    is_llama = shape["family"] == "llama"
    model = Llama(shape, vocab_size) if is_llama else Gpt2(shape, vocab_size, nn.GELU(approximate="tanh"))
    model.load_weights(job["weights"])
    batch = torch.tensor(job["windows"])
    return train(model, job["config"], lambda: batch, mode)


@torch.no_grad()
def loss_over(model: Gpt2, ids: Tensor, context: int) -> float:
    """Scores every id but the first, once."""
    whole = ids.unfold(0, context + 1, context)
    batches = [*whole.split(64), ids[None, len(whole) * context :]]
    total = sum(model(batch).item() * count for batch in batches if (count := batch[:, 1:].numel()))
    return total / (len(ids) - 1)


def train_on_characters(job: Section, mode: Mode) -> Section:
    """As nanoGPT does: the text's own alphabet, the exact GELU, and windows drawn at random offsets."""
    config = job["config"]
    context = config["model"]["context"]
    text = torch.frombuffer(bytearray(Path(job["text"]).read_bytes()), dtype=torch.uint8)
    alphabet, ids = text.unique(return_inverse=True)
    cut = len(ids) * 9 // 10
    windows = ids[:cut].unfold(0, context + 1, 1)

    model = Gpt2(config["model"], len(alphabet), nn.GELU())
    model.draw_weights()
    shape = (config["train"]["batch"],)
    report = train(model, config, lambda: windows[torch.randint(len(windows), shape)], mode)
    return report | {"validation_loss": loss_over(model, ids[cut:], context)}


def main() -> None:
    job = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
    torch.manual_seed(0)
    work = train_on_characters if "text" in job else train_on_batch
    print(json.dumps(work(job, Mode.parse(sys.argv[2])) | {"version": f"PyTorch {torch.__version__}"}))


if __name__ == "__main__":
    main()
