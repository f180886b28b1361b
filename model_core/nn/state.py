"""What the model has read so far. The caller owns it; the model never changes one in place."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from model_core.nn.past import Cached


class Trace(NamedTuple):
    """What reading some tokens left in one layer."""

    rows: Tensor  # [batch, length, width]: the layer's inputs
    normed: tuple[Tensor, ...]  # the same shape: each branch's input, if the next token shares it
    own: Cached | None
    weights: Tensor | None


class LayerState(NamedTuple):
    compressed: Tensor  # [batch, slots, width]
    rows: Tensor  # [batch, rows, width]: the layer's inputs in memory, then in the open segment
    usage: Tensor  # [batch, rows]: attention that each row has drawn, for `most_used`
    keys: Tensor | None = None  # [batch, heads, tokens, head size], of a model without memory
    values: Tensor | None = None
    last: Tensor | None = None  # [batch, branches, width]: the newest token's `Trace.normed`

    def remember(self, rows: Tensor, drawn: Tensor | None) -> "LayerState":
        """`drawn` [batch, slots + all rows] is the attention that the new rows gave out."""
        usage = F.pad(self.usage, (0, rows.shape[1]))
        if drawn is not None:
            usage = usage + drawn.detach()[:, self.compressed.shape[1] :]
        return LayerState(self.compressed, torch.cat([self.rows, rows.detach()], 1), usage)

    def cache(self, trace: Trace) -> "LayerState":
        keys, values = trace.own or (None, None)
        if trace.own and self.keys is not None and self.values is not None:
            keys = torch.cat([self.keys, trace.own.keys], 2)
            values = torch.cat([self.values, trace.own.values], 2)
        last = torch.stack([x[:, -1] for x in trace.normed], 1) if trace.normed else None
        return self._replace(keys=keys, values=values, last=last)


class State(NamedTuple):
    layers: tuple[LayerState, ...]
    history: Tensor  # [batch, tokens]: the open segment and the few tokens before it
    filled: int = 0  # tokens in the open segment
    compression_loss: Tensor | None = None  # of the call that returned this state, in training

    @property
    def slots(self) -> int:
        """How many the next token has behind it."""
        layer = self.layers[0]
        return layer.compressed.shape[1] + layer.rows.shape[1] or self.filled

    @staticmethod
    def join(states: list["State"]) -> "State":
        """The rows of all, for a model with memory."""
        if len(states) == 1:
            return states[0]
        layers = tuple(
            LayerState(*map(torch.cat, zip(*(layer[:3] for layer in same), strict=True)))
            for same in zip(*(state.layers for state in states), strict=True)
        )
        return State(layers, torch.cat([state.history for state in states]), states[0].filled)

    def map(self, change: Callable[[Tensor], Tensor]) -> "State":
        """The same state with `change` applied to each tensor."""
        layers = tuple(
            LayerState._make(None if part is None else change(part) for part in layer)
            for layer in self.layers
        )
        return State(layers, change(self.history), self.filled)
