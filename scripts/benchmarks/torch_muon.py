"""The optimisers of dew's default recipe in PyTorch: Muon for the blocks' matrices, AdamW for the rest."""

import math
from typing import Any

import torch
from torch import Tensor, nn


def orthogonalize(direction: Tensor) -> Tensor:
    """With the five steps and the quintic of torch.optim.Muon."""
    tall = direction.shape[0] > direction.shape[1]
    x = direction.T if tall else direction
    x = x / x.norm().clamp(min=1e-7)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.7750, alpha=2.0315), x, beta=3.4445)
    return x.T if tall else x


class Muon(torch.optim.Optimizer):
    """torch.optim.Muon iterates only in bf16, which would ruin the fp32 modes where bf16 is slow."""

    def __init__(self, matrices: list[Tensor], lr: float, momentum: float, dtype: torch.dtype) -> None:
        super().__init__(matrices, {"lr": lr})
        self.momentum, self.dtype = momentum, dtype
        self.averages = [torch.zeros_like(matrix) for matrix in matrices]

    @torch.no_grad()
    def step(self) -> None:
        (group,) = self.param_groups
        for matrix, average in zip(group["params"], self.averages, strict=True):
            average.lerp_(matrix.grad, 1 - self.momentum)
            direction = matrix.grad.lerp_(average, self.momentum).to(self.dtype)
            scale = math.sqrt(max(1, matrix.shape[0] / matrix.shape[1]))
            matrix.sub_(orthogonalize(direction), alpha=group["lr"] * scale)


def recipe_optimizers(model: nn.Module, settings: dict[str, Any], bf16: bool) -> list[torch.optim.Optimizer]:
    """Without weight decay, and with one rate for all that AdamW takes."""
    matrices = [p for p in model.blocks.parameters() if p.dim() == 2]
    rest = [p for p in model.parameters() if all(p is not matrix for matrix in matrices)]
    lr, momentum = settings["lr"], settings["momentum"]
    if bf16 and hasattr(torch.optim, "Muon"):
        muon = torch.optim.Muon(matrices, lr, weight_decay=0, momentum=momentum)
    else:
        muon = Muon(matrices, lr, momentum, torch.bfloat16 if bf16 else torch.float32)
    betas = tuple(settings["betas"])
    return [muon, torch.optim.AdamW(rest, settings["adamw_lr"], betas, weight_decay=0, fused=True)]
