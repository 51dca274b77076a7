"""dew's default model in PyTorch: a Llama with QK-norm and an untied head, under dew's names."""

from typing import Any

import torch
import torch.nn.functional as F
from safetensors import safe_open
from torch import Tensor, nn

EPSILON = 1e-5
ROPE_THETA = 10_000


class RmsNorm(nn.RMSNorm):
    def __init__(self, width: int) -> None:
        super().__init__(width, EPSILON)

    def forward(self, x: Tensor) -> Tensor:
        """Under autocast a query is bf16, and PyTorch wants a gain of its input's type."""
        return F.rms_norm(x, self.normalized_shape, self.weight.to(x.dtype), self.eps)


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = x.chunk(2, dim=-1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], dim=-1)


class Attention(nn.Module):
    def __init__(self, model: dict[str, Any]) -> None:
        super().__init__()
        width, self.heads = model["width"], model["heads"]
        size = width // self.heads
        self.qkv = nn.Linear(width, 3 * width, bias=False)
        self.q_norm, self.k_norm = RmsNorm(size), RmsNorm(size)
        self.out = nn.Linear(width, width, bias=False)
        frequencies = ROPE_THETA ** (-torch.arange(0, size, 2, dtype=torch.float64) / size)
        angles = torch.arange(model["context"])[:, None, None] * frequencies
        self.register_buffer("turns", torch.stack([angles.cos(), angles.sin()]).float())

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.qkv(x).unflatten(-1, (3, self.heads, -1)).unbind(2)  # [batch, time, heads, size]
        cos, sin = self.turns.to(v.dtype)
        q, k = rotate(self.q_norm(q), cos, sin), rotate(self.k_norm(k), cos, sin)
        mixed = F.scaled_dot_product_attention(*(part.transpose(1, 2) for part in (q, k, v)), is_causal=True)
        return self.out(mixed.transpose(1, 2).flatten(2))


class Block(nn.Module):
    def __init__(self, model: dict[str, Any]) -> None:
        super().__init__()
        width, hidden = model["width"], model["ffn_width"]
        self.attention_norm, self.attention = RmsNorm(width), Attention(model)
        self.mlp_norm = RmsNorm(width)
        self.mlp = nn.ModuleDict(
            {
                "gate_up": nn.Linear(width, 2 * hidden, bias=False),
                "down": nn.Linear(hidden, width, bias=False),
            }
        )

    def forward(self, x: Tensor) -> Tensor:  # [batch, time, width]
        x = x + self.attention(self.attention_norm(x))
        gate, up = self.mlp.gate_up(self.mlp_norm(x)).chunk(2, dim=-1)
        return x + self.mlp.down(F.silu(gate) * up)


class Llama(nn.Module):
    def __init__(self, model: dict[str, Any], vocab_size: int) -> None:
        super().__init__()
        self.token_embedding = nn.Embedding(vocab_size, model["width"])
        self.blocks = nn.Sequential(*(Block(model) for _ in range(model["layers"])))
        self.final_norm = RmsNorm(model["width"])
        self.head = nn.Linear(model["width"], vocab_size, bias=False)

    def forward(self, windows: Tensor) -> Tensor:
        """The mean loss of windows [batch, context + 1]."""
        logits = self.head(self.final_norm(self.blocks(self.token_embedding(windows[:, :-1]))))
        return F.cross_entropy(logits.flatten(0, 1), windows[:, 1:].flatten())

    @torch.no_grad()
    def load_weights(self, file: str) -> None:
        with safe_open(file, "pt") as stored:
            for name, parameter in self.named_parameters():
                parameter.copy_(stored.get_tensor(name).view_as(parameter))
