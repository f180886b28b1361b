from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from model_core.config import ModelConfig
from model_core.nn.dropout import dropout
from model_core.nn.past import Cached, Past
from model_core.nn.positions import Places, Relative, Rotary


class Attended(NamedTuple):
    output: Tensor
    own: Cached  # the keys and values of the tokens just read
    weights: Tensor | None  # [batch, heads, length, keys], unless a fused kernel hid them


class Attention(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        width, inner, bias = config.width, config.heads * config.head_size, config.attention_bias
        self.query = nn.Linear(width, inner, bias=bias == "all")
        self.key = nn.Linear(width, inner, bias=bias == "all")
        self.value = nn.Linear(width, inner, bias=bias != "none")
        self.output = nn.Linear(inner, width, bias=bias != "none")
        self.rotary = Rotary(config) if config.positions == "rotary" else None
        self.relative = Relative(config) if config.positions == "relative" else None

    def split(self, x: Tensor) -> Tensor:
        """[batch, length, heads * head size] -> [batch, heads, length, head size]"""
        return x.unflatten(-1, (self.config.heads, -1)).transpose(1, 2)

    def matchable(self, x: Tensor, slots: Tensor | None) -> Tensor:
        """Projected queries or keys, split into heads; no slots, no position."""
        if self.config.qk_norm:
            heads = x.unflatten(-1, (self.config.heads, -1))
            x = F.layer_norm(heads, heads.shape[-1:]).type_as(x).transpose(1, 2)
        else:
            x = self.split(x)
        return x if self.rotary is None or slots is None else self.rotary(x, slots)

    def project(self, x: Tensor, slots: Tensor) -> Cached:
        return Cached(self.matchable(self.key(x), slots), self.split(self.value(x)))

    def forward(self, x: Tensor, past: Past | None, places: Places, weigh: bool) -> Attended:
        """Attend from `x` to the past and to itself. `weigh` asks for the weights."""
        query, own = self.matchable(self.query(x), places.slots), self.project(x, places.slots)
        bias = places.mask.type_as(query)
        if self.relative is not None:
            query, by_distance = self.relative(query, places.behind)
            bias = bias + by_distance
        rate = self.config.dropout if self.training else 0.0

        # On the CPU the fused kernel is several times slower in bfloat16, and it takes neither
        # dropout nor a learned bias.
        slow = x.is_cpu and (query.dtype != torch.float32 or rate or self.relative)
        weights = None
        if past is None and not weigh and not slow:
            causal = places.causal and self.relative is None
            mask = None if causal else bias
            mixed = F.scaled_dot_product_attention(query, *own, mask, rate, causal)
        else:
            query = query.contiguous() * query.shape[-1] ** -0.5
            scores = own.scores(query)
            if past is not None:
                scores = torch.cat([past.scores(query), scores], -1)
            weights = (scores + bias).softmax(-1)
            kept = dropout(weights, rate, self.training)
            if past is None:
                mixed = own.mix(kept)
            else:
                earlier, now = kept.split([kept.shape[-1] - x.shape[1], x.shape[1]], -1)
                mixed = past.mix(earlier) + own.mix(now)
        return Attended(self.output(mixed.transpose(1, 2).flatten(2)), own, weights)
