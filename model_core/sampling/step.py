"""The model as a function of arrays, for rows that each stand at a place of their own."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from model_core.nn.model import Transformer
from model_core.nn.past import Cached
from model_core.nn.positions import Places

Arrays = list[NDArray[Any]]
Runner = Callable[[Arrays], Arrays]


class Step(nn.Module):
    def __init__(self, model: Transformer) -> None:
        super().__init__()
        self.model, self.config = model, model.config
        config = model.config
        self.attending = config.layers - config.local_layers
        self.branches = (config.layers + self.attending) * config.shift

    def blank_cache(self, rows: int, slots: int) -> Arrays:
        """Keys and values; each branch's last input."""
        config = self.config
        shape = (2 * self.attending, rows, config.heads, slots, config.head_size)
        last = (rows, max(self.branches, 1), config.width)
        return [np.zeros(shape, np.float32), np.zeros(last, np.float32)]

    def forward(self, recent: Tensor, starts: Tensor, last: Tensor, *cache: Tensor) -> list[Tensor]:
        """`starts` [rows, 2] gives each row's first slot and depth.

        Returns the logits, the new keys and values, and the parts of the traces that this model
        needs later, each as [rows, length, branches or layers, features].
        """
        config, limit = self.config, self.config.slots - 1
        onward = torch.arange(recent.shape[1], device=recent.device)
        slots, depth = starts[:, :1] + onward, starts[:, 1:] + onward
        stored = torch.arange(cache[0].shape[2], device=recent.device)
        ahead_of_all = 2**20
        places = Places.of(slots, depth, torch.where(stored < starts[:, :1], stored, ahead_of_all))
        # Padding can run past the tables' ends.
        places = places._replace(
            slots=slots.clamp(max=limit),
            depth=depth if config.has_memory else depth.clamp(max=limit),
            behind=places.behind.clamp(max=limit),
        )
        pasts = [None] * config.local_layers + list(map(Cached, cache[::2], cache[1::2]))
        lasts = iter(last.split(1, dim=1))
        before = [
            (past, [next(lasts) for _ in range((2 if past else 1) * config.shift)])
            for past in pasts
        ]
        x, traces = self.model.read(recent, places, before, weigh=True)

        owns = [part for trace in traces for part in trace.own or ()]
        outputs = [self.model.predict(x), torch.cat(owns, 1)]
        if config.shift:
            outputs.append(torch.cat([y for trace in traces for y in trace.normed], 2))
        if config.has_memory:
            outputs.append(torch.cat([trace.rows for trace in traces], 2))
        if config.tracks_usage:
            outputs.append(
                torch.cat([t.weights.sum(1) for t in traces if t.weights is not None], 2)
            )
        return outputs

    @torch.inference_mode()
    def run(self, arrays: Arrays) -> Arrays:
        inputs = (torch.from_numpy(array).to(self.model.device) for array in arrays)
        return [output.cpu().numpy() for output in self(*inputs)]
