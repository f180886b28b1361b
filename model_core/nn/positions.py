"""Where characters stand, and three ways to tell the model."""

from typing import NamedTuple, Self

import torch
from torch import Tensor, nn

from model_core.config import ModelConfig


class Places(NamedTuple):
    """Of the tokens being read. A batch size of 1 stands for all rows."""

    slots: Tensor  # [batch, length]: each token's place in memory and window together
    depth: Tensor  # [batch, length]: how many earlier tokens of its text it may look at
    behind: Tensor  # [batch, 1, length, keys]: how far each key lies behind it
    mask: Tensor  # like `behind`: 0, or minus infinity for a key that it cannot see
    causal: bool = False  # whether `mask` is the plain triangle

    @classmethod
    def of(cls, slots: Tensor, depth: Tensor, past_slots: Tensor, packed: bool = False) -> Self:
        """The keys are those at `past_slots` [batch, past], then the tokens' own."""
        behind = slots[:, None, :, None] - torch.cat([past_slots, slots], 1)[:, None, None]
        hidden = behind < 0
        if packed:
            hidden = hidden | (behind > depth[:, None, :, None])
        return cls(slots, depth, behind.clamp(min=0), torch.where(hidden, -torch.inf, 0.0))


def _angles(length: int, width: int) -> Tensor:
    frequencies = 10_000 ** (-torch.arange(0, width, 2) / width)
    return torch.arange(length)[:, None] * frequencies


def sinusoids(length: int, width: int) -> Tensor:
    """[length, width]: sines on the even features, cosines on the odd."""
    angles = _angles(length, width)
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)[:, :width]


class Rotary(nn.Module):
    """Turns pairs of features by an angle that grows with the slot."""

    cos: Tensor
    sin: Tensor

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        angles = _angles(config.slots, config.head_size)
        self.register_buffer("cos", angles.cos(), persistent=False)
        self.register_buffer("sin", angles.sin(), persistent=False)

    def forward(self, x: Tensor, slots: Tensor) -> Tensor:
        """x: [batch, heads, length, head size]."""
        if torch.onnx.is_in_onnx_export():  # as one operator in place of eight
            return torch.onnx.ops.rotary_embedding(x, self.cos, self.sin, slots, interleaved=True)
        turn = torch.complex(self.cos[slots], self.sin[slots])[:, None]
        pairs = torch.view_as_complex(x.float().unflatten(-1, (-1, 2)))
        return torch.view_as_real(pairs * turn).flatten(-2).type_as(x)


class Relative(nn.Module):
    """Transformer-XL's score, (q + u)·k + q·R[r] + S[r], for a key r slots behind its query."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.u = nn.Parameter(torch.zeros(config.heads, 1, config.head_size))
        self.R = nn.Parameter(torch.zeros(config.heads, config.slots, config.head_size))
        self.S = nn.Parameter(torch.zeros(config.heads, 1, config.slots))

    def forward(self, query: Tensor, behind: Tensor) -> tuple[Tensor, Tensor]:
        """The query to match keys with, and the scaled bias [batch, heads, queries, keys]."""
        scale, keys = query.shape[-1] ** -0.5, torch.sym_min(behind.shape[-1], self.R.shape[1])
        by_distance = torch.einsum("bhqd,hrd->bhqr", query, self.R[:, :keys] * scale)
        by_distance = by_distance + self.S[..., :keys].type_as(query) * scale
        bias = by_distance.gather(-1, behind.expand(*query.shape[:3], -1))
        return query + self.u.type_as(query), bias
