"""The gradient of a batch, taken in parts: side by side on a CPU, in turn where memory is short."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from model_core.config import TrainingConfig
from model_core.nn.dropout import seeded
from model_core.nn.model import Transformer
from model_core.nn.state import State
from model_core.text.batches import Batch
from model_core.training.lanes import Lanes


class Gradient(NamedTuple):
    parts: list[Tensor]  # one for each weight
    totals: Tensor  # summed loss, right guesses, compression loss times rows; left on the device
    states: list[State]
    compressed: bool


class Gradients:
    def __init__(
        self, model: Transformer, config: TrainingConfig, dtype: torch.dtype, lanes: Lanes
    ) -> None:
        self.model, self.config, self.dtype, self.lanes = model, config, dtype, lanes
        self.weights = list(model.parameters())
        self.turns = 1
        self.forward = model.forward
        if config.compile:
            torch._dynamo.config.suppress_errors = True  # without a C compiler, it only runs slower
            self.forward = torch.compile(model.forward, mode="reduce-overhead")

    def of(self, batch: Batch, rows: range, state: State | None, step: int) -> Gradient:
        """`rows` are this process's share of the batch, and `state` is theirs."""
        while True:
            try:
                return self._in_parts(batch, rows, state, step)
            except torch.OutOfMemoryError:
                if self.turns * self.lanes.count >= len(rows):
                    raise
                self.turns *= 2

    def _in_parts(self, batch: Batch, rows: range, state: State | None, step: int) -> Gradient:
        def work(part: range) -> Gradient:
            own = slice(part.start - rows.start, part.stop - rows.start)
            with seeded(self.config.seed, step, part.start):
                return self._of_part(batch, part, state and state.map(lambda x: x[own]))

        total: Gradient | None = None
        for turn in share(rows, self.turns):
            for found in self.lanes.map(work, share(turn, self.lanes.count)):
                if total is None:
                    total = found
                    continue
                torch._foreach_add_([*total.parts, total.totals], [*found.parts, found.totals])
                total.states.extend(found.states)
        assert total
        return total

    def _of_part(self, batch: Batch, rows: range, state: State | None) -> Gradient:
        device = self.model.device
        inputs, targets, positions = (
            None if part is None else _send(torch.from_numpy(part[rows.start : rows.stop]), device)
            for part in (batch.inputs, batch.targets, batch.positions)
        )
        assert inputs is not None
        assert targets is not None
        # Lanes would share the cache of cast weights, and their timing would decide the rounding.
        with torch.autocast(
            device.type, self.dtype, self.dtype != torch.float32, cache_enabled=False
        ):
            logits, state = self.forward(inputs, state, positions)
        loss = F.cross_entropy(logits.flatten(0, 1).float(), targets.flatten(), reduction="sum")
        extra = state.compression_loss
        weighed = loss.new_zeros(()) if extra is None else extra * len(rows)
        # Every character weighs the same, however much of its batch is padding.
        objective = (loss + weighed * batch.characters / len(batch.inputs)) / batch.room
        found = torch.autograd.grad(objective, self.weights, materialize_grads=True)
        correct = (logits.detach().argmax(-1) == targets).sum()
        totals = torch.stack([loss.detach(), correct, weighed.detach()])
        states = [state.map(Tensor.detach)] if self.model.config.has_memory else []
        parts = [part.contiguous() for part in found]
        return Gradient(parts, totals, states, extra is not None)


def share(rows: range, ways: int) -> list[range]:
    """As evenly as can be, and none empty."""
    ways = min(ways, len(rows))
    return [rows[len(rows) * way // ways : len(rows) * (way + 1) // ways] for way in range(ways)]


def _send(tensor: Tensor, device: torch.device) -> Tensor:
    # A copy from unpinned memory would wait for the device.
    return (
        tensor.pin_memory().to(device, non_blocking=True)
        if device.type == "cuda"
        else tensor.to(device)
    )
