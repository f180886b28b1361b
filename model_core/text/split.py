"""Which part of a corpus trains and which is held out. The same for every job and seed."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from model_core.errors import InputError
from model_core.text.characters import Ids
from model_core.text.corpus import Corpus

MIN_CHARACTERS = 20
# By default a tenth is held out, but no more than this: each checkpoint must score all of it.
DEFAULT_HELD_OUT = 2**17
MAX_HELD_OUT = 10_000_000


@dataclass(frozen=True)
class Split:
    corpus: Corpus
    training_records: Ids | None  # None for continuous text, whose head trains
    training_characters: int  # a record's end counts as one
    held_out: list[str]

    def sample(self, count: int) -> NDArray[np.unsignedinteger]:
        """About so many training tokens: the end of a text, or whole records from all over."""
        tokens, size = self.corpus.tokens, self.training_characters
        if self.training_records is None:
            return tokens[max(size - count, 0) : size]
        records, markers = self.training_records[:: size // count + 1], self.corpus.markers
        lengths = markers[records + 1] - markers[records]
        firsts = np.repeat(markers[records] - (lengths.cumsum() - lengths), lengths)
        return tokens[firsts + np.arange(len(firsts))]


def check_split(corpus: Corpus, fraction: float | None, validation: Corpus | None) -> None:
    """Refuse a split that cannot be made, at less cost than making it."""
    summary = corpus.summary
    if not summary.records and summary.characters < MIN_CHARACTERS:
        raise InputError(
            f"The dataset has {summary.characters} characters; training needs at least "
            f"{MIN_CHARACTERS}.",
            "dataset",
        )
    if validation is None:
        param, size = "training.validation_fraction", (fraction or 0) * summary.characters
        if summary.records and corpus.hashes.min() == corpus.hashes.max():
            raise InputError(
                "Training needs at least 2 different records: one to learn and one to hold out.",
                "dataset",
            )
    else:
        param, size = "validation_dataset", validation.summary.characters
        if bool(summary.records) != bool(validation.summary.records):
            raise InputError("Both datasets must be continuous text, or both records.", param)
    if size > MAX_HELD_OUT:
        raise InputError(f"At most {MAX_HELD_OUT:,} characters can be held out.", param)
    if validation and summary.records and np.isin(corpus.hashes, validation.hashes).all():
        raise InputError("Every record is in the validation dataset: none is left to train.", param)


def make_split(
    corpus: Corpus, fraction: float | None = None, validation: Corpus | None = None
) -> Split:
    summary = corpus.summary
    fraction = fraction or min(0.1, DEFAULT_HELD_OUT / len(corpus.tokens))
    if not summary.records:
        if validation:
            return Split(
                corpus, None, summary.characters, [validation.text(0, len(validation.tokens))]
            )
        head = min(int(summary.characters * (1 - fraction)), summary.characters - 1)
        return Split(corpus, None, head, [corpus.text(head, summary.characters)])

    if validation:
        held = np.isin(corpus.hashes, validation.hashes)
        held_out = [validation.record(index) for index in range(validation.summary.records)]
    else:
        held = _lowest(corpus.hashes, max(round(summary.records * fraction), 1))
        held_out = [corpus.record(int(index)) for index in np.flatnonzero(held)]
    indices = np.flatnonzero(held)
    held_characters = int((corpus.markers[indices + 1] - corpus.markers[indices]).sum())
    training_characters = summary.characters + summary.records - held_characters
    return Split(corpus, np.flatnonzero(~held), training_characters, held_out)


def _lowest(hashes: NDArray[np.uint64], count: int) -> NDArray[np.bool_]:
    """Drawing by hash reaches the whole file and keeps equal records on one side."""
    held = hashes <= np.partition(hashes, count - 1)[count - 1]
    return hashes < hashes.max() if held.all() else held
