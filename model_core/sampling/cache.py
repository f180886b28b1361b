"""Many texts being read by one model, each in a row of one cache."""

from collections.abc import Generator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from model_core.nn.model import Transformer
from model_core.nn.past import Cached
from model_core.nn.state import State
from model_core.sampling.step import Arrays, Runner, Step
from model_core.text.characters import Ids

MAX_ROWS = 256
MAX_FLOATS = 2**25
SLOT_STEP = 16


@dataclass(slots=True)
class Reading:
    """One text. `memory` and `tokens` say all about it, so it can leave its row at any time."""

    memory: State  # as of the open segment's start
    tokens: list[int]  # the open segment
    read: int = 0  # how many of them are in the cache
    slots: int = 0  # how many `memory` takes
    earlier: list[int] = field(default_factory=list)  # the few tokens before the segment
    # What memory will be given of the segment, each with the cache's width at the time.
    traces: list[tuple[int, Arrays]] = field(default_factory=list)


@torch.inference_mode()
def skim(model: Transformer, ids: Ids) -> Generator[None, None, Reading]:
    """Get to the last segment of a prompt, pausing after each piece of work."""
    context, memory = model.config.context, model.empty_state(1)
    stride = context if model.config.has_memory else context - context // 2
    start = max(-((context - len(ids)) // stride), 0) * stride
    if model.config.has_memory:
        for first in range(0, start, context):
            segment = torch.from_numpy(ids[None, first : first + context]).to(model.device)
            _, memory = model(segment, memory)
            yield
    return Reading(memory, ids[start:].tolist())


class Cache:
    def __init__(self, model: Transformer, rows: int = MAX_ROWS) -> None:
        self.model, self.config = model, model.config
        self.step = Step(model)
        self.runner: Runner = self.step.run
        widest = self.config.slots + 2 * SLOT_STEP  # padding can run past a segment's end
        self.row_floats = self.step.blank_cache(1, widest)[0].size
        self.capacity = max(min(MAX_FLOATS // self.row_floats, rows), 1)
        self._room, self.last = self.step.blank_cache(self.capacity, widest)
        self.stored = self._room
        self.readings: list[Reading] = []

    def add(self, reading: Reading) -> None:
        self.readings.append(reading)
        self._open(len(self.readings) - 1)

    def remove(self, row: int) -> None:
        """The last row takes its place."""
        last = self.readings.pop()
        if row < len(self.readings):
            moved, used = len(self.readings), last.slots + last.read
            self.readings[row], self.last[row] = last, self.last[moved]
            self.stored[:, row, :, :used] = self.stored[:, moved, :, :used]

    def run(self, first: int, feeds: list[list[int]]) -> Arrays:
        """Show rows from `first` on their next tokens. Returns `Step`'s logits, then its traces."""
        config, rows = self.config, slice(first, first + len(feeds))
        length, back = max(map(len, feeds)), config.ngram - 1
        padding, tokens, starts = [0] * (back + length), [], []
        for reading, feed in zip(self.readings[rows], feeds, strict=True):
            read = reading.read
            before = reading.tokens[max(read - back, 0) : read]
            if read < back:
                before = (padding + reading.earlier + before)[-back:]
            tokens.append(before + feed + padding[: length - len(feed)])
            starts.append((reading.slots + read, len(reading.earlier) + read))
        onward, start = np.arange(length), np.array(starts)
        recent = np.array(tokens).take(onward[:, None] + np.arange(back, -1, -1), 1)

        needed = max(reading.slots + reading.read for reading in self.readings)
        self._fit(max(needed, max(starts)[0] + length))
        stored = self.stored[:, rows]
        logits, new, *traces = self.runner([recent, start, self.last[rows], *stored])
        new = new.reshape(len(feeds), len(stored), config.heads, length, -1)
        if len(feeds) == 1:
            stored[:, 0, :, starts[0][0] : starts[0][0] + length] = new[0]
        else:
            slots = start[:, :1] + onward
            stored[:, np.arange(len(feeds))[:, None], :, slots] = new.transpose(0, 3, 1, 2, 4)
        return [logits, *traces]

    def keep(self, first: int, counts: list[int], traces: Arrays) -> None:
        """Count the first few tokens of each row of the last run as read; the rest were wrong."""
        config, rows = self.config, slice(first, first + len(counts))
        width = self.stored.shape[3]
        if config.shift:
            newest = traces[0][range(len(counts)), [count - 1 for count in counts]]
            self.last[rows] = newest.reshape(len(counts), -1, config.width)
        for index, count in enumerate(counts):
            reading = self.readings[first + index]
            reading.read += count
            if config.has_memory:
                reading.traces.append((width, [trace[index, :count] for trace in traces]))
            if reading.read == config.context:
                self._turn(first + index)

    def _fit(self, slots: int, shrink: bool = True) -> None:
        """Attention reads every slot of a row, used or not, so rows are kept as short as can be."""
        parts, rows, heads, width, size = self.stored.shape
        if slots > width or (shrink and slots < width - 3 * SLOT_STEP):
            kept = self.stored[:, : len(self.readings), :, :slots].copy()
            width = -(-slots // SLOT_STEP) * SLOT_STEP
            room = self._room.reshape(parts, -1)[:, : rows * heads * width * size]
            self.stored = room.reshape(parts, rows, heads, width, size)
            self.stored[:, : len(self.readings), :, : kept.shape[3]] = kept

    def _turn(self, row: int) -> None:
        """The segment is full: commit it or, without memory, keep its newest half."""
        reading, context = self.readings[row], self.config.context
        if self.config.has_memory:
            reading.memory = self._committed(reading)
        del reading.tokens[: context if self.config.has_memory else context - context // 2]
        self._open(row)

    @torch.inference_mode()
    def _committed(self, reading: Reading) -> State:
        config, memory = self.config, reading.memory
        rows = self._tensor(np.concatenate([trace[0] for _, trace in reading.traces]))
        drawn = self._drawn(reading) if config.tracks_usage else [None] * config.layers
        parts = zip(memory.layers, rows.split(config.width, -1), drawn, strict=True)
        layers = tuple(layer.remember(new, weights) for layer, new, weights in parts)
        history = self._tensor(np.array(reading.earlier + reading.tokens[: config.context]))
        return self.model.commit(State(layers, history))

    def _drawn(self, reading: Reading) -> list[Any]:
        """For each layer, the attention that each slot drew from the segment."""
        total = np.zeros((self.config.layers, reading.slots + reading.read), np.float32)
        slot = reading.slots
        for stored, (_, weights) in reading.traces:
            summed, count = weights.sum(0).reshape(len(total), -1), len(weights)
            total[:, :slot] += summed[:, :slot]
            total[:, slot : slot + count] += summed[:, stored : stored + count]
            slot += count
        return [self._tensor(layer) for layer in total]

    def _open(self, row: int) -> None:
        """Fill a row with its text's memory, and none of the segment."""
        reading = self.readings[row]
        reading.read, reading.traces, self.last[row] = 0, [], 0
        if not self.config.has_memory:
            return
        reading.slots, reading.earlier = reading.memory.slots, reading.memory.history[0].tolist()
        self._fit(reading.slots, shrink=False)
        with torch.inference_mode():
            for index, layer in enumerate(reading.memory.layers):
                past = self.model.blocks[index].recall(layer, fold=False)
                for part, tensor in enumerate(past if isinstance(past, Cached) else ()):
                    self.stored[2 * index + part, row, :, : reading.slots] = tensor[0].cpu().numpy()

    def _tensor(self, array: NDArray[Any]) -> torch.Tensor:
        return torch.from_numpy(array[None]).to(self.model.device)
