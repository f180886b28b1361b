"""A sample's text as it comes: where it ends, and what is said about each character."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import torch

from model_core.sampling.choice import Floats
from model_core.text.characters import MARKER
from model_core.text.vocabulary import RARE_ID

FinishReason = Literal["length", "stop", "end"]


@dataclass(frozen=True, slots=True)
class Odds:
    """As the model gave them, before temperature. The empty string is a record's end."""

    logprob: float
    top: dict[str, float]


class Piece(NamedTuple):
    sample: int
    text: str
    finish_reason: FinishReason | None = None
    odds: Sequence[Odds] = ()  # one for each character, if asked for


def odds_of(logits: Floats, ids: Sequence[int], symbols: str, alternatives: int) -> list[Odds]:
    logprobs = torch.from_numpy(logits[: len(ids)]).log_softmax(-1).numpy()
    ranked = np.argsort(-logprobs)[:, : alternatives + 1].tolist()
    odds = []
    for row, id, best in zip(logprobs, ids, ranked, strict=True):
        shown = [other for other in best if other != RARE_ID][:alternatives]
        odds.append(Odds(float(row[id]), {symbols[i].strip(MARKER): float(row[i]) for i in shown}))
    return odds


class Writer:
    """Holds back text that may yet turn into a stop string."""

    def __init__(self, sample: int, max_chars: int, stop: Sequence[str]) -> None:
        self.sample, self.left, self.stop = sample, max_chars, stop
        self.held = ""
        self.held_odds: list[Odds] = []

    def add(self, text: str, odds: Sequence[Odds] = ()) -> Piece:
        """A marker in `text` ends the record."""
        reason: FinishReason | None = None
        text, ended, _ = text[: self.left].partition(MARKER)
        self.left -= len(text)
        if ended or not self.left:
            reason = "end" if ended else "length"
        if not self.stop:
            return Piece(self.sample, text, reason, odds[: len(text)])

        text, odds = self.held + text, [*self.held_odds, *odds]
        # The stop string that is completed first, however the text was cut into pieces.
        found = [(at + len(stop), at) for stop in self.stop if (at := text.find(stop)) >= 0]
        end = len(text)
        if found:
            end, reason = min(found)[1], "stop"
        elif not reason:
            openings = (i for i in range(end) if any(s.startswith(text[i:]) for s in self.stop))
            end = next(openings, end)
        self.held, self.held_odds = text[end:], odds[end:]
        return Piece(self.sample, text[:end], reason, odds[:end])
