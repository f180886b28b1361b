from functools import cached_property
from typing import Self

import numpy as np
from pydantic import Field

from model_core.config import Strict
from model_core.errors import InputError
from model_core.text.characters import MARKER, Ids, Unit, code_points
from model_core.text.corpus import MAX_RECORD_CHARACTERS, Summary

MARKER_ID = 0
RARE_ID = 1
MAX_CHARACTERS = 8192


class Vocabulary(Strict):
    """How a model sees text: the marker, one entry for all rare characters, then `characters`."""

    characters: str = Field(min_length=1, max_length=MAX_CHARACTERS, pattern=r"^[^\x00]*$")
    # What the model is shown before a text's first character: the marker, if texts are records.
    lead: str = Field(min_length=1, max_length=1)
    longest_record: int = Field(default=0, ge=0, le=MAX_RECORD_CHARACTERS)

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

    @property
    def unit(self) -> Unit:
        return "text" if not self.records else "block" if "\n" in self.characters else "line"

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

    def whole(self, texts: list[str]) -> tuple[Ids, Ids]:
        """Finished texts, each as its lead and all that the model must predict; where each starts.

        A last start marks the end of all.
        """
        end = MARKER if self.records else ""
        ids = self.encode("".join([self.lead + text + end for text in texts]))
        starts = np.cumsum([0] + [1 + len(text) + len(end) for text in texts])
        if self.records:
            ids[starts[:-1]] = ids[starts[1:] - 1] = MARKER_ID
        return ids, starts

    def require_known(self, text: str, param: str) -> None:
        unknown = np.flatnonzero(self.encode(text) == RARE_ID)
        if len(unknown):
            character = text[unknown[0]]
            other = character.swapcase()
            hint = f" It has {other!r}." if len(other) == 1 and other in self.symbols else ""
            raise InputError(
                f"{param} holds {character!r} (U+{ord(character):04X}), which is not in the "
                f"model's vocabulary.{hint}",
                param,
            )
