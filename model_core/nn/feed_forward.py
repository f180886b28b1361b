"""The feed-forward layers of Shazeer, "GLU Variants Improve Transformer"."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from model_core.config import ModelConfig
from model_core.nn.dropout import dropout

Activation = Callable[[Tensor], Tensor]

GATED: dict[str, Activation] = {
    "glu": torch.sigmoid,
    "bilinear": torch.positive,
    "reglu": F.relu,
    "geglu": F.gelu,
    "swiglu": F.silu,
}
PLAIN: dict[str, Activation] = {"relu": F.relu, "gelu": F.gelu, "swish": F.silu}


class FeedForward(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        gated = config.feed_forward in GATED
        self.activation = (GATED | PLAIN)[config.feed_forward]
        self.up = nn.Linear(config.width, config.ff_width, bias=not gated)
        self.linear = nn.Linear(config.width, config.ff_width, bias=False) if gated else None
        self.dropout = config.dropout
        self.down = nn.Linear(config.ff_width, config.width, bias=not gated)

    def forward(self, x: Tensor) -> Tensor:
        hidden = self.activation(self.up(x))
        if self.linear is not None:
            hidden = hidden * self.linear(x)
        return self.down(dropout(hidden, self.dropout, self.training))
