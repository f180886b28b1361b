"""AdamW, and Muon for the blocks' matrices."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer

from model_core.config import TrainingConfig
from model_core.nn.model import Transformer

# Under Muon, AdamW trains the output layer and the rest at these shares of the learning rate.
HEAD_SHARE, REST_SHARE = 0.45, 1.5
DECAY_SHARE = 0.5  # and of the weight decay
MOMENTUM = 0.8
# The first steps of Polar Express (Amsel et al., 2025): a polynomial fitted to each iteration.
POLYNOMIALS = [
    (8.2051, -22.9019, 16.4607),
    (4.0664, -2.8612, 0.5184),
    (3.9096, -2.8234, 0.5250),
    (3.2856, -2.4153, 0.4853),
]


class Muon(Optimizer):
    """Momentum, orthogonalised (Jordan et al., 2024). Each group holds matrices of one shape.

    `torch.optim.Muon` takes one matrix at a time and always in bfloat16, which on a processor
    without it costs more than the rest of the step.
    """

    def __init__(self, matrices: list[Tensor], weight_decay: float, dtype: torch.dtype) -> None:
        by_shape = defaultdict(list)
        for matrix in matrices:
            by_shape[matrix.shape].append(matrix)
        defaults = {"lr": 0.0, "weight_decay": weight_decay, "share": 1}
        super().__init__([{"params": group} for group in by_shape.values()], defaults)
        self.dtype = dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            matrices, rate = group["params"], group["lr"]
            gradients = torch.stack([matrix.grad for matrix in matrices])
            state = self.state[matrices[0]]
            if not state:
                state["velocity"] = torch.zeros_like(gradients)
            ahead = gradients.lerp_(state["velocity"].lerp_(gradients, 1 - MOMENTUM), MOMENTUM)
            updates = orthogonalise(ahead.to(self.dtype))
            rows, columns = matrices[0].shape
            for matrix, update in zip(matrices, updates, strict=True):
                matrix.mul_(1 - rate * group["weight_decay"])
                matrix.add_(update, alpha=-rate * max(rows / columns, 1) ** 0.5)


def orthogonalise(x: Tensor) -> Tensor:
    """Push the singular values of each matrix toward 1 by Newton-Schulz iteration."""
    if x.shape[1] > x.shape[2]:
        return orthogonalise(x.mT).mT
    x = x / (x.norm(dim=(1, 2), keepdim=True) * 1.02 + 1e-7)
    for first, third, fifth in POLYNOMIALS:
        gram = x @ x.mT
        x = torch.baddbmm(
            x, torch.baddbmm(gram, gram, gram, beta=third, alpha=fifth), x, beta=first
        )
    return x


def make_optimizers(
    model: Transformer, config: TrainingConfig, dtype: torch.dtype
) -> list[Optimizer]:
    """Each parameter group's `share` says how much of the scheduled rate it takes."""
    shares: dict[Tensor, float] = dict.fromkeys(model.parameters(), 1.0)
    if config.optimizer == "adamw":
        return [_adamw(shares, config.weight_decay, betas=(0.9, 0.999))]
    matrices: list[Tensor] = [
        module.weight
        for name, module in model.named_modules()
        if isinstance(module, nn.Linear) and name != "head" and "compressor" not in name
    ]
    taken = set(matrices)
    shares = {weight: REST_SHARE for weight in shares if weight not in taken}
    shares[model.head.weight] = HEAD_SHARE
    rest = _adamw(shares, config.weight_decay * DECAY_SHARE, betas=(MOMENTUM, 0.99))
    return [Muon(matrices, config.weight_decay, dtype), rest]


def _adamw(shares: dict[Tensor, float], decay: float, betas: tuple[float, float]) -> AdamW:
    alike = defaultdict(list)
    for weight, share in shares.items():
        alike[share, decay * (weight.ndim > 1)].append(weight)
    groups = [
        {"params": weights, "share": share, "weight_decay": decay}
        for (share, decay), weights in alike.items()
    ]
    return AdamW(groups, betas=betas, fused=True)
