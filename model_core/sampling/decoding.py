"""Writing text, one cached step a character."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
import torch

from model_core.nn.model import Transformer
from model_core.sampling.choice import GREEDY, Choice
from model_core.text.vocabulary import MARKER_ID, RARE_ID, Vocabulary

FinishReason = Literal["length", "stop", "end"]
MAX_ROWS = 512
CACHE_FLOATS = 2**24


class Piece(NamedTuple):
    sample: int
    text: str
    finish_reason: FinishReason | None = None


class Writer:
    """One sample: its own random numbers, and the text that may yet turn into a stop string."""

    def __init__(self, sample: int, seed: int, max_chars: int, stop: Sequence[str]) -> None:
        self.sample, self.left, self.stop = sample, max_chars, stop
        self.random = np.random.default_rng([seed, sample])
        self.held = ""

    def add(self, character: str | None) -> Piece:
        """None ends a record."""
        if character is None:
            return Piece(self.sample, self.held, "end")
        text = self.held + character
        self.left -= 1
        if stops := [len(stop) for stop in self.stop if text.endswith(stop)]:
            return Piece(self.sample, text[: -max(stops)], "stop")
        if not self.left:
            return Piece(self.sample, text, "length")
        self.held = text
        while self.held and not any(stop.startswith(self.held) for stop in self.stop):
            self.held = self.held[1:]
        return Piece(self.sample, text[: len(text) - len(self.held)])


@torch.inference_mode()
def decode(
    model: Transformer,
    vocabulary: Vocabulary,
    prompt: str,
    max_chars: int,
    choice: Choice = GREEDY,
    samples: range = range(1),
    seed: int = 0,
    stop: Sequence[str] = (),
) -> Iterator[list[Piece]]:
    """Yield what each step of the model adds. A sample's text depends on no other sample."""
    config = model.config
    opening = torch.from_numpy(vocabulary.opening(prompt)).to(model.device)
    prompted = model.empty_state(1)
    for part in opening[None].split(config.context, dim=1):
        first_logits, prompted = model(part, prompted)
        yield []

    group = int(np.clip(CACHE_FLOATS // (config.slots * config.width * config.layers), 1, MAX_ROWS))
    for first in range(0, len(samples), group):
        writers = [Writer(sample, seed, max_chars, stop) for sample in samples[first:][:group]]
        rows = [0] * len(writers)
        logits, state = first_logits[rows, -1:], prompted.select(rows)
        may_end = vocabulary.records and bool(prompt)  # no record is empty
        while True:
            scores = logits[:, -1].cpu().numpy()
            scores[:, [RARE_ID] if may_end else [RARE_ID, MARKER_ID]] = -np.inf
            may_end = vocabulary.records
            ids = choice.pick(scores, np.array([writer.random.random() for writer in writers]))
            pieces = [
                writer.add(None if id == MARKER_ID else vocabulary.symbols[id])
                for writer, id in zip(writers, ids.tolist(), strict=True)
            ]
            yield pieces
            rows = [row for row, piece in enumerate(pieces) if not piece.finish_reason]
            if not rows:
                break
            if len(rows) < len(writers):
                writers = [writers[row] for row in rows]
                state = state.select(rows)
            logits, state = model(torch.from_numpy(ids[rows, None]).to(model.device), state)
