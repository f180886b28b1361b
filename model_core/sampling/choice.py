"""From logits to the next character."""

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from model_core.config import Strict
from model_core.text.characters import Ids

GREEDY_BELOW = 1e-6


class Choice(Strict):
    temperature: float = Field(default=0, ge=0, le=100)
    top_k: int | None = Field(default=None, ge=1)
    top_p: float | None = Field(default=None, gt=0, le=1)

    @property
    def greedy(self) -> bool:
        return self.temperature < GREEDY_BELOW or self.top_k == 1

    def pick(self, logits: NDArray[np.float32], luck: NDArray[np.float64]) -> Ids:
        """logits [rows, vocabulary] and one uniform number a row -> one id a row."""
        if self.greedy:
            return logits.argmax(-1)
        scores = logits.astype(np.float64)
        weights = np.exp((scores - scores.max(-1, keepdims=True)) / self.temperature)
        if self.top_k or self.top_p:
            ranked = -np.sort(-weights)[:, : self.top_k]
            total = ranked.cumsum(-1)
            last = (total < (self.top_p or 1) * total[:, -1:]).sum(-1, keepdims=True)
            weights[weights < np.take_along_axis(ranked, last, -1)] = 0
        total = weights.cumsum(-1)
        return (total <= luck[:, None] * total[:, -1:]).sum(-1)


GREEDY = Choice()
