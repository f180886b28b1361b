import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from model_core.config import ModelConfig
from model_core.nn.attention import Attention
from model_core.nn.compression import Compressor, attention_loss
from model_core.nn.feed_forward import FeedForward
from model_core.nn.state import LayerState


def make_norm(config: ModelConfig) -> nn.Module:
    if config.norm == "rms":
        return nn.RMSNorm(config.width, eps=1e-6, elementwise_affine=False)
    return nn.LayerNorm(config.width)


class Block(nn.Module):
    """A pre-norm transformer layer that can remember, and compress, its inputs."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        self.attention_norm = make_norm(config)
        self.attention = Attention(config)
        self.feed_forward_norm = make_norm(config)
        self.feed_forward = FeedForward(config)
        self.dropout = nn.Dropout(config.dropout)
        self.compressor = Compressor(config) if config.compressed_memory else None
        if config.zero_init:
            nn.init.zeros_(self.attention.output.weight)
            nn.init.zeros_(self.feed_forward.down.weight)

    def forward(
        self, x: Tensor, state: LayerState, reach: Tensor | None
    ) -> tuple[Tensor, LayerState]:
        compressed, rows, usage, old_keys, old_values = state
        if old_keys is None and compressed.shape[1] + rows.shape[1]:
            remembered = self.attention_norm(torch.cat([compressed, rows], 1))
            old_keys, old_values = self.attention.keys_and_values(remembered, 0)

        normed = self.attention_norm(x)
        if old_keys is None or old_values is None:
            keys, values = self.attention.keys_and_values(normed, 0)
        else:
            keys, values = self.attention.keys_and_values(normed, old_keys.shape[2])
            keys, values = torch.cat([old_keys, keys], 2), torch.cat([old_values, values], 2)

        weigh = self.compressor is not None and self.compressor.kind == "most_used"
        attended, weights = self.attention(normed, keys, values, reach, weigh)
        if self.config.has_memory:
            rows = torch.cat([rows, x.detach()], 1)
            usage = F.pad(usage, (0, x.shape[1]))
        if weigh:
            usage = usage + weights.detach()[..., compressed.shape[1] :].float().sum((1, 2))

        x = x + self.dropout(attended)
        x = x + self.dropout(self.feed_forward(self.feed_forward_norm(x)))
        return x, LayerState(compressed, rows, usage, keys, values)

    def commit(self, state: LayerState) -> tuple[LayerState, Tensor | None]:
        """End a segment: evict what overflows memory. In training, also the compression loss."""
        config, rate = self.config, self.config.compression_rate
        compressed, rows, usage = state.compressed, state.rows, state.usage
        length = rows.shape[1]
        evicted = max(length - config.memory, 0)
        loss = None
        if self.compressor is not None:
            evicted = min(math.ceil(evicted / rate), length // rate) * rate
        if self.compressor is not None and evicted:
            old = rows[:, :evicted]
            # A row has been seen by its own query and by every later one.
            queries = torch.arange(length, length - evicted, -1, device=rows.device)
            slots = self.compressor(old, usage[:, :evicted] / queries).float()
            if self.training and config.compression_loss == "attention":
                segment = rows[:, -config.context :]
                loss = attention_loss(self.attention, self.attention_norm, segment, old, slots)
            if self.training and config.compression_loss == "autoencoder":
                loss = self.compressor.autoencoding_loss(old, slots)
            stored = slots if config.compression_loss == "bptt" else slots.detach()
            compressed = torch.cat([compressed, stored], 1)[:, -config.compressed_memory :]
        return LayerState(compressed, rows[:, evicted:], usage[:, evicted:]), loss
