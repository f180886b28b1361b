"""Three ways to tell the model where a character stands."""

import torch
from torch import Tensor, nn

from model_core.config import ModelConfig


def _angles(length: int, width: int) -> Tensor:
    frequencies = 10_000 ** (-torch.arange(0, width, 2) / width)
    return torch.arange(length)[:, None] * frequencies


def sinusoids(length: int, width: int) -> Tensor:
    """[length, width]: sines on the even features, cosines on the odd."""
    angles = _angles(length, width)
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)[:, :width]


def distances(queries: int, keys: int, device: torch.device) -> Tensor:
    """[queries, keys]: how far each key lies behind each query. The queries are the last keys."""
    slots = torch.arange(keys, device=device)
    return slots[keys - queries :, None] - slots


class Rotary(nn.Module):
    """Turns pairs of features by an angle that grows with the slot."""

    cos: Tensor
    sin: Tensor

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        angles = _angles(config.slots, config.head_size)[:, None]
        self.register_buffer("cos", torch.cat([angles.cos(), angles.cos()], -1), persistent=False)
        self.register_buffer("sin", torch.cat([-angles.sin(), angles.sin()], -1), persistent=False)

    def forward(self, x: Tensor, first_slot: int) -> Tensor:
        """x: [batch, length, heads, head size]."""
        slots = slice(first_slot, first_slot + x.shape[1])
        partner = x.roll(x.shape[-1] // 2, dims=-1)
        return torch.addcmul(x * self.cos[slots].type_as(x), partner, self.sin[slots].type_as(x))


class Relative(nn.Module):
    """Transformer-XL's score, (q + u)·k + q·R[r] + S[r], for a key r slots behind its query."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.u = nn.Parameter(torch.zeros(config.heads, 1, config.head_size))
        self.R = nn.Parameter(torch.zeros(config.heads, config.slots, config.head_size))
        self.S = nn.Parameter(torch.zeros(config.heads, 1, config.slots))

    def forward(self, query: Tensor, keys: int) -> tuple[Tensor, Tensor]:
        """The query to match keys with, and the scaled bias [batch, heads, queries, keys]."""
        by_distance = torch.einsum("bhqd,hrd->bhqr", query, self.R[:, :keys]) + self.S[..., :keys]
        behind = distances(query.shape[2], keys, query.device).clamp(min=0)
        bias = by_distance.gather(-1, behind.expand_as(by_distance)) * query.shape[-1] ** -0.5
        return query + self.u.type_as(query), bias.type_as(query)
