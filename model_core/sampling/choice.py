"""From logits to the next character."""

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from model_core.config import Strict

Floats = NDArray[np.float32]
GREEDY_BELOW = 1e-6
NOISE_FLOATS = 1024


class Choice(Strict):
    temperature: float = Field(default=0, ge=0, le=100)
    top_k: int | None = Field(default=None, ge=1)
    top_p: float | None = Field(default=None, gt=0, le=1)

    @property
    def greedy(self) -> bool:
        return self.temperature < GREEDY_BELOW or self.top_k == 1

    def pick(self, logits: Floats, noise: Floats | None) -> list[int]:
        """One id for each row of logits: the highest, once each has its `Noise` added."""
        if noise is None:
            return logits.argmax(-1).tolist()
        if self.top_k or (self.top_p or 1) < 1:
            ranked = -np.sort(-logits)[:, : self.top_k]
            total = np.exp((ranked - ranked[:, :1]) / self.temperature).cumsum(-1, np.float64)
            last = (total < (self.top_p or 1) * total[:, -1:]).sum(-1, keepdims=True)
            logits = np.where(logits < np.take_along_axis(ranked, last, -1), -np.inf, logits)
        return (logits + noise[: len(logits)]).argmax(-1).tolist()


class Noise:
    """Gumbel noise times the temperature, for each position of one sample.

    It is known ahead, so a guess that uses the same noise tends to come out the same way.
    """

    def __init__(self, seed: int, sample: int, temperature: float, size: int) -> None:
        self.random = np.random.Generator(np.random.SFC64([seed, sample]))
        self.temperature = temperature
        self.rows: Floats = np.empty((0, size), np.float32)

    def ahead(self, count: int) -> Floats:
        """At least `count` rows, from the next position on."""
        have, size = self.rows.shape
        if have < count:
            shape = max(count - have, NOISE_FLOATS // size), size
            waits = np.maximum(self.random.standard_exponential(shape, np.float32), 1e-12)
            fresh = np.log(waits) * np.float32(-self.temperature)
            self.rows = np.concatenate([self.rows, fresh]) if have else fresh
        return self.rows

    def use(self, count: int) -> None:
        self.rows = self.rows[count:]


GREEDY = Choice()
