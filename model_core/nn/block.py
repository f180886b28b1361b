import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from model_core.config import ModelConfig
from model_core.nn.attention import Attention
from model_core.nn.compression import Compressor, attention_loss
from model_core.nn.dropout import dropout
from model_core.nn.feed_forward import FeedForward
from model_core.nn.past import Cached, Folded, Past
from model_core.nn.positions import Places
from model_core.nn.state import LayerState, Trace


def make_norm(config: ModelConfig) -> nn.LayerNorm:
    return nn.LayerNorm(config.width, elementwise_affine=config.norm_gains)


class Block(nn.Module):
    """A pre-norm transformer layer that can remember, and compress, its inputs."""

    def __init__(self, config: ModelConfig, attends: bool) -> None:
        super().__init__()
        self.config = config
        self.attention = Attention(config) if attends else None
        if attends:
            self.attention_norm = make_norm(config)
        self.feed_forward_norm = make_norm(config)
        self.feed_forward = FeedForward(config)
        self.shift = nn.Parameter(torch.zeros(1 + attends, config.width)) if config.shift else None
        self.compressor = Compressor(config) if config.compressed_memory else None
        if config.zero_init:
            nn.init.zeros_(self.feed_forward.down.weight)
            if self.attention:
                nn.init.zeros_(self.attention.output.weight)

    def forward(
        self, x: Tensor, past: Past | None, last: Sequence[Tensor], places: Places, weigh: bool
    ) -> tuple[Tensor, Trace]:
        rows, own, weights = x, None, None
        normed: list[Tensor] = []

        def shifted(y: Tensor) -> Tensor:
            """Add a learned share of the token before, feature by feature."""
            if self.shift is None:
                return y
            branch = len(normed)
            normed.append(y)
            if not last:
                before = y.roll(1, 1) * (places.depth > 0).type_as(y)[..., None]
            else:
                before = torch.cat([last[branch], y], 1)[:, :-1]
            return torch.addcmul(y, before, self.shift[branch])

        if self.attention:
            y, own, weights = self.attention(shifted(self.attention_norm(x)), past, places, weigh)
            x = x + dropout(y, self.config.dropout, self.training)
        y = self.feed_forward(shifted(self.feed_forward_norm(x)))
        x = x + dropout(y, self.config.dropout, self.training)
        return x, Trace(rows, tuple(normed), own, weights)

    def recall(self, state: LayerState, fold: bool = True) -> Past | None:
        """What `state` gives this layer to attend to."""
        if state.keys is not None and state.values is not None:
            return Cached(state.keys, state.values)
        if not (self.attention and state.compressed.shape[1] + state.rows.shape[1]):
            return None
        config, attention, norm = self.config, self.attention, self.attention_norm
        rows = torch.cat([state.compressed, state.rows], 1)
        affine = config.norm_gains and not config.qk_norm and config.positions == "relative"
        if fold and affine and 2 * config.heads * config.context <= min(rows.shape[1:]):
            return Folded(rows, norm, attention.key, attention.value)
        return attention.project(norm(rows), torch.arange(rows.shape[1], device=rows.device)[None])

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
                assert self.attention
                segment = rows[:, -config.context :]
                loss = attention_loss(self.attention, self.attention_norm, segment, old, slots)
            if self.training and config.compression_loss == "autoencoder":
                loss = self.compressor.autoencoding_loss(old, slots)
            stored = slots if config.compression_loss == "bptt" else slots.detach()
            compressed = torch.cat([compressed, stored], 1)[:, -config.compressed_memory :]
        return LayerState(compressed, rows[:, evicted:], usage[:, evicted:]), loss
