from functools import cached_property
from typing import Self

import numpy as np

from model_core.config import Strict
from model_core.errors import InputError
from model_core.text.characters import MARKER, Ids, code_points
from model_core.text.corpus import Summary

MARKER_ID = 0
RARE_ID = 1
MAX_CHARACTERS = 8192


class Vocabulary(Strict):
    """How a model sees text: the marker, one entry for all rare characters, then `characters`."""

    characters: str
    # What the model is shown before a text's first character: the marker, if texts are records.
    lead: str
    longest_record: int = 0

    @classmethod
    def of(cls, corpus: Summary, base: Self | None = None) -> Self:
        """The corpus's commonest characters, after those of `base`, which keep their ids."""
        known = base.characters if base else ""
        characters = "".join(dict.fromkeys(known + corpus.alphabet))[:MAX_CHARACTERS]
        if corpus.records:
            return cls(characters=characters, lead=MARKER, longest_record=corpus.longest_record)
        line_ends = "\n" in corpus.alphabet and "\n" in characters
        return cls(characters=characters, lead="\n" if line_ends else corpus.alphabet[0])

    @property
    def size(self) -> int:
        return len(self.characters) + 2

    @property
    def records(self) -> bool:
        return self.lead == MARKER

    @cached_property
    def symbols(self) -> str:
        """The character of each id."""
        return MARKER + "\N{REPLACEMENT CHARACTER}" + self.characters

    @cached_property
    def _ids(self) -> Ids:
        codes = code_points(self.characters)
        table = np.full(codes.max() + 2, RARE_ID)
        table[codes] = np.arange(2, self.size)
        return table

    def encode(self, text: str) -> Ids:
        return self._ids.take(code_points(text), mode="clip")

    def opening(self, text: str) -> Ids:
        """The ids of a text that is yet to be continued."""
        lead = [MARKER_ID] if self.records else self.encode(self.lead)
        return np.concatenate([lead, self.encode(text)])

    def whole(self, text: str) -> Ids:
        """The ids of a finished text: the lead, then everything that the model must predict."""
        ids = self.opening(text)
        return np.append(ids, MARKER_ID) if self.records else ids

    def require_known(self, text: str, param: str) -> None:
        unknown = np.flatnonzero(self.encode(text) == RARE_ID)
        if len(unknown):
            character = text[unknown[0]]
            raise InputError(
                f"{param} holds {character!r} (U+{ord(character):04X}), which is not in the "
                "model's vocabulary.",
                param,
            )
