import torch
from torch import Tensor, nn
from torch.nn import functional as F

from model_core.config import ModelConfig
from model_core.nn.positions import Relative, Rotary, distances


class Attention(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        width, bias = config.width, config.attention_bias
        self.query = nn.Linear(width, width, bias=bias == "all")
        self.key = nn.Linear(width, width, bias=bias == "all")
        self.value = nn.Linear(width, width, bias=bias != "none")
        self.output = nn.Linear(width, width, bias=bias != "none")
        self.rotary = Rotary(config) if config.positions == "rotary" else None
        self.relative = Relative(config) if config.positions == "relative" else None

    def split(self, x: Tensor) -> Tensor:
        return x.unflatten(-1, (self.config.heads, -1))

    def matchable(self, x: Tensor, first_slot: int | None) -> Tensor:
        """Projected queries or keys as [batch, heads, length, head size]; no slot, no position."""
        x = self.split(x)
        if self.config.qk_norm:
            x = F.rms_norm(x, x.shape[-1:], eps=1e-6)
        if self.rotary is not None and first_slot is not None:
            x = self.rotary(x, first_slot)
        return x.transpose(1, 2)

    def keys_and_values(self, x: Tensor, first_slot: int) -> tuple[Tensor, Tensor]:
        return self.matchable(self.key(x), first_slot), self.split(self.value(x)).transpose(1, 2)

    def forward(
        self, x: Tensor, keys: Tensor, values: Tensor, reach: Tensor | None, weigh: bool
    ) -> tuple[Tensor, Tensor | None]:
        """Attend from `x`, whose own keys and values are the last ones.

        `reach` [batch, length] limits how many slots each query looks back. The attention
        weights are returned if `weigh` asks for them.
        """
        length, slots = x.shape[1], keys.shape[2]
        query = self.matchable(self.query(x), slots - length)
        bias = None
        if self.relative is not None:
            query, bias = self.relative(query, slots)
        dropout = self.config.dropout if self.training else 0.0

        # On the CPU the fused kernel is several times slower in bfloat16, and it takes neither
        # dropout nor a learned bias.
        fused = not weigh and not (
            x.is_cpu and (query.dtype != torch.float32 or dropout > 0 or bias is not None)
        )
        weights = None
        if fused and bias is None and reach is None and length in (1, slots):
            mixed = F.scaled_dot_product_attention(query, keys, values, None, dropout, length > 1)
        elif fused:
            mask = _mask(query, slots, bias, reach)
            mixed = F.scaled_dot_product_attention(query, keys, values, mask, dropout)
        else:
            scores = (query * query.shape[-1] ** -0.5) @ keys.mT
            weights = (scores + _mask(query, slots, bias, reach)).softmax(-1)
            mixed = F.dropout(weights, dropout) @ values
        return self.output(mixed.transpose(1, 2).flatten(2)), weights


def _mask(query: Tensor, slots: int, bias: Tensor | None, reach: Tensor | None) -> Tensor:
    """What to add to the scores: the bias, or minus infinity where a key is hidden."""
    behind = distances(query.shape[2], slots, query.device)
    hidden = behind < 0
    if reach is not None:
        hidden = hidden | (behind > reach[:, None, :, None])
    return torch.where(hidden, -torch.inf, query.new_zeros(()) if bias is None else bias)
