"""AdamW, and Muon for the blocks' matrices."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer

from model_core.config import TrainingConfig
from model_core.nn.model import Transformer

# Under Muon, AdamW trains the embeddings and the rest at this share of the learning rate.
ADAMW_SHARE = 2 / 3


class Muon(Optimizer):
    """Momentum, orthogonalised (Jordan et al., 2024). Each group holds matrices of one shape.

    `torch.optim.Muon` takes one matrix at a time and always in bfloat16, which on a processor
    without it costs more than the rest of the step.
    """

    def __init__(self, matrices: list[Tensor], weight_decay: float, dtype: torch.dtype) -> None:
        by_shape = defaultdict(list)
        for matrix in matrices:
            by_shape[matrix.shape].append(matrix)
        defaults = {"lr": 0.0, "weight_decay": weight_decay, "momentum": 0.9}
        super().__init__([{"params": group} for group in by_shape.values()], defaults)
        self.dtype = dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            matrices, rate, momentum = group["params"], group["lr"], group["momentum"]
            gradients = torch.stack([matrix.grad for matrix in matrices])
            state = self.state[matrices[0]]
            if not state:
                state["velocity"] = torch.zeros_like(gradients)
            ahead = gradients.lerp_(state["velocity"].lerp_(gradients, 1 - momentum), momentum)
            updates = orthogonalise(ahead.to(self.dtype))
            rows, columns = matrices[0].shape
            for matrix, update in zip(matrices, updates, strict=True):
                matrix.mul_(1 - rate * group["weight_decay"])
                matrix.add_(update, alpha=-rate * max(rows / columns, 1) ** 0.5)


def orthogonalise(x: Tensor) -> Tensor:
    """Push the singular values of each matrix toward 1 by Newton-Schulz iteration."""
    if x.shape[1] > x.shape[2]:
        return orthogonalise(x.mT).mT
    x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(5):
        gram = x @ x.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        x = torch.baddbmm(x, polynomial, x, beta=3.4445)
    return x


def make_optimizers(
    model: Transformer, config: TrainingConfig, dtype: torch.dtype
) -> list[Optimizer]:
    """Each parameter group's `share` says how much of the scheduled rate it takes."""
    if config.optimizer == "adamw":
        return [_adamw(list(model.parameters()), config, share=1, betas=(0.9, 0.999))]
    matrices: list[Tensor] = [
        module.weight
        for name, module in model.blocks.named_modules()
        if isinstance(module, nn.Linear) and "compressor" not in name
    ]
    taken = set(matrices)
    rest = [weight for weight in model.parameters() if weight not in taken]
    return [
        Muon(matrices, config.weight_decay, dtype),
        _adamw(rest, config, share=ADAMW_SHARE, betas=(0.9, 0.99)),
    ]


def _adamw(
    weights: list[nn.Parameter], config: TrainingConfig, share: float, betas: tuple[float, float]
) -> AdamW:
    groups = [
        {"params": [w for w in weights if w.ndim > 1], "weight_decay": config.weight_decay},
        {"params": [w for w in weights if w.ndim == 1], "weight_decay": 0.0},
    ]
    return AdamW([group | {"share": share} for group in groups], betas=betas, fused=True)
