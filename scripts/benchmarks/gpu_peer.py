"""PyTorch's side of gpu-check. Usage: gpu_peer.py JOB_JSON

Writes attention.json once it has chosen a back end, and compiled.json once it has compiled. After a line on
stdin, it trains from weights.safetensors on windows.json, and writes trained.json.
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch_peer import Gpt2, Section, make_optimizer

VOCABULARY_MULTIPLE = 128


def publish(name: str, value: Section) -> None:
    """By renaming, since gpu-check reads a file as soon as it is there."""
    draft = Path(f"{name}.draft")
    draft.write_text(json.dumps(value))
    draft.rename(name)


def now(device: str) -> float:
    if device == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def attention_milliseconds(config: Section, device: str) -> float:
    """Forward and backward, with the strides that the model has."""
    model = config["model"]
    shape = (config["train"]["batch"], model["context"], 3, model["heads"], model["width"] // model["heads"])
    packed = torch.randn(shape, device=device, dtype=torch.bfloat16)
    inputs = [part.transpose(1, 2).detach().requires_grad_() for part in packed.unbind(2)]

    def mean_of(repeats: int) -> float:
        started = now(device)
        for _ in range(repeats):
            mixed = F.scaled_dot_product_attention(*inputs, is_causal=True)
            torch.autograd.grad(mixed, inputs, mixed.detach())
        return 1000 * (now(device) - started) / repeats

    mean_of(5)
    return mean_of(30)


def choose_attention(config: Section, device: str) -> SDPBackend:
    backends = {"flash": SDPBackend.FLASH_ATTENTION, "cuDNN": SDPBackend.CUDNN_ATTENTION}
    times = {}
    for name, backend in backends.items():
        try:
            with sdpa_kernel(backend):
                times[name] = attention_milliseconds(config, device)
        except RuntimeError as error:
            print(f"{name} attention is not available: {error}", file=sys.stderr)
    if not times:
        raise RuntimeError("neither flash nor cuDNN attention runs")
    chosen = min(times, key=lambda name: times[name])
    publish("attention.json", {"chosen": chosen, "milliseconds": times, "version": torch.__version__})
    return backends[chosen]


def train(model: Gpt2, forward: Callable[[Tensor], Tensor], batch: Tensor, job: Section) -> Section:
    """Nothing is read back until the end, so that the host runs ahead of the GPU."""
    settings, device = job["config"]["optimizer"], job["device"]
    parameters = list(model.parameters())
    optimizer = make_optimizer(parameters, settings)
    losses, norms = [], []

    def seconds_of(steps: int) -> float:
        started = now(device)
        for _ in range(steps):
            with torch.autocast(device, torch.bfloat16, enabled=device == "cuda"):
                loss = forward(batch)
            loss.backward()
            losses.append(loss.detach())
            norms.append(nn.utils.clip_grad_norm_(parameters, settings["clip"], foreach=True))
            optimizer.step()
            optimizer.zero_grad()
        return now(device) - started

    seconds_of(job["warmup"])
    seconds = seconds_of(job["steps"])
    return {
        "seconds": seconds,
        "loss": torch.stack(losses).tolist(),
        "grad_norm": torch.stack(norms).tolist(),
    }


def main() -> None:
    job = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
    config, device, vocab_size = job["config"], job["device"], job["vocab_size"]
    torch.manual_seed(0)
    with sdpa_kernel(choose_attention(config, device)):
        padding = -vocab_size % VOCABULARY_MULTIPLE
        with torch.device(device):
            model = Gpt2(config["model"], vocab_size, nn.GELU(approximate="tanh"), padding)
            batch = torch.randint(vocab_size, (config["train"]["batch"], config["model"]["context"] + 1))
        model.draw_weights()
        forward = torch.compile(model)
        train(model, forward, batch, job | {"warmup": 1, "steps": 1})
        torch.cuda.empty_cache()  # dew is timed first, and plans within what is free
        parameters = sum(p.numel() for p in model.parameters()) - padding * config["model"]["width"]
        publish("compiled.json", {"parameters": parameters})

        if sys.stdin.readline():
            model.load_weights("weights.safetensors")
            batch.copy_(torch.tensor(json.loads(Path("windows.json").read_text())))
            publish("trained.json", train(model, forward, batch, job))


if __name__ == "__main__":
    main()
