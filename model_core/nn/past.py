"""Two forms of what was read before. Attention uses either in place, without copying it."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Cached(NamedTuple):
    keys: Tensor  # [batch, heads, slots, head size]
    values: Tensor

    def scores(self, query: Tensor) -> Tensor:
        return query @ self.keys.mT

    def mix(self, weights: Tensor) -> Tensor:
        return weights @ self.values


class Folded:
    """Remembered rows, whose keys and values are never made.

    A key is affine in its standardised row, so a few queries can be carried back through the
    projection in place of many rows forward, and the rows can be mixed before they are projected.
    The numbers are the same; for a short segment and a long memory the work is a tenth.
    """

    def __init__(self, rows: Tensor, norm: nn.LayerNorm, key: nn.Linear, value: nn.Linear) -> None:
        self.rows = F.layer_norm(rows, rows.shape[-1:], eps=norm.eps)
        self.norm, self.key, self.value = norm, key, value

    def scores(self, query: Tensor) -> Tensor:
        matrix, offset = self._affine(self.key, query.shape[1])
        carried = torch.einsum("bhqd,hdw->bhqw", query, matrix).flatten(1, 2)
        by_row = (carried @ self.rows.mT).unflatten(1, query.shape[1:3])
        return by_row + (query * offset).sum(-1, keepdim=True)

    def mix(self, weights: Tensor) -> Tensor:
        matrix, offset = self._affine(self.value, weights.shape[1])
        mixed = (weights.flatten(1, 2) @ self.rows).unflatten(1, weights.shape[1:3])
        projected = torch.einsum("bhqw,hdw->bhqd", mixed, matrix)
        return projected + weights.sum(-1, keepdim=True) * offset

    def _affine(self, projection: nn.Linear, heads: int) -> tuple[Tensor, Tensor]:
        """The norm's gain and bias, then the projection: [heads, d, width] and [heads, 1, d]."""
        matrix = (projection.weight * self.norm.weight).unflatten(0, (heads, -1))
        return matrix, projection(self.norm.bias).view(heads, 1, -1)


Past = Cached | Folded
