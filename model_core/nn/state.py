"""What the model has read so far. The caller owns it; the model never changes one in place."""

from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor


class LayerState(NamedTuple):
    compressed: Tensor  # [batch, slots, width]
    rows: Tensor  # [batch, rows, width]: the layer's inputs in memory, then in the open segment
    usage: Tensor  # [batch, rows]: attention that each row has drawn, for `most_used`
    keys: Tensor | None = None  # [batch, heads, slots + rows, head size], within a segment
    values: Tensor | None = None


class State(NamedTuple):
    layers: tuple[LayerState, ...]
    history: Tensor  # [batch, tokens]: the open segment and the few tokens before it
    filled: int = 0  # tokens in the open segment
    compression_loss: Tensor | None = None  # of the call that returned this state, in training

    def map(self, change: Callable[[Tensor], Tensor]) -> "State":
        """The same state with `change` applied to each tensor."""
        layers = tuple(
            LayerState._make(None if part is None else change(part) for part in layer)
            for layer in self.layers
        )
        return State(layers, change(self.history), self.filled)

    def select(self, rows: list[int]) -> "State":
        return self.map(lambda part: part[rows])
