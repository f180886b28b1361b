"""Guessing the next few characters, so that one step of the model can confirm several.

A guess changes how fast text comes, and never what it is.
"""

from functools import lru_cache

from model_core.sampling.choice import Floats
from model_core.text.vocabulary import MARKER_ID

CONTEXTS = (-8, -6, -4, -3, -2, -1)
MAX_ENTRIES = 300_000
MAX_FLOATS = 2**25
MAX_LENGTH = 10
# Rough costs in multiply-adds: of the Python around a step, a row, a draft and a token,
STEP_COST, ROW_COST, DRAFT_COST, TOKEN_COST = 15e6, 0.5e6, 0.5e6, 0.3e6
# and of fetching a float from memory.
FETCH_COST = 6


class Drafter:
    """Remembers what the model last said after each short run of characters."""

    def __init__(self, symbols: str, weights: int, row_floats: int) -> None:
        self.symbols, self.weights, self.row_floats = symbols, weights, row_floats
        self.limit = min(MAX_ENTRIES, MAX_FLOATS // len(symbols))
        self.said: dict[str, Floats] = {}
        self.right, self.tried = 7.0, 10.0

    def length(self, rows: int) -> int:
        """How many tokens a row should show the model, the known one included."""
        accuracy = round(max(self.right / self.tried, 0.5), 1)
        return _best_length(rows, accuracy, self.weights, self.row_floats)

    def guess(self, tail: str, count: int, noise: Floats | None) -> list[int]:
        said, ids = self.said, []
        for position in range(count):
            for start in CONTEXTS:
                if (logits := said.get(tail[start:])) is not None:
                    break
            else:
                break
            id = int((logits if noise is None else logits + noise[position]).argmax())
            if id == MARKER_ID:
                break
            ids.append(id)
            tail += self.symbols[id]
        return ids

    def learn(self, tail: str, text: str, logits: Floats, guessed: int) -> None:
        """Each character of `text` was picked from a row of `logits`; all but the last, guessed."""
        said = self.said
        if len(said) > self.limit:
            said.clear()
        for character, row in zip(text, logits[: len(text)].copy(), strict=True):
            for start in CONTEXTS:
                said[tail[start:]] = row
            tail += character
        self.right = 0.99 * self.right + len(text) - 1
        self.tried = 0.99 * self.tried + max(min(len(text), guessed), 1)


@lru_cache(4096)
def _best_length(rows: int, accuracy: float, weights: int, row_floats: int) -> int:
    def speed(length: int) -> float:
        row = ROW_COST + FETCH_COST * row_floats / 2  # on average, half of it is filled
        row += DRAFT_COST * (length > 1) + length * (TOKEN_COST + weights)
        kept = sum(accuracy**guesses for guesses in range(length))
        return kept / (STEP_COST + FETCH_COST * weights + rows * row)

    return max(range(1, MAX_LENGTH + 1), key=speed)
