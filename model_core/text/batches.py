"""Four ways to feed a model: text or records, to a model with memory or without."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from model_core.config import JobConfig
from model_core.text.characters import Ids
from model_core.text.split import Split
from model_core.text.vocabulary import MARKER_ID, Vocabulary

PADDING = -100  # the target that cross-entropy ignores


class Batch(NamedTuple):
    inputs: Ids  # [rows, length]
    targets: Ids
    characters: int  # how many of the targets are not padding
    room: int  # how many a full batch of these rows would hold
    continues: bool = False  # whether each row goes on from the batch before
    positions: Ids | None = None  # where rows hold several records


class Batches(ABC):
    """An endless sequence of batches that follows from the seed, `cursor` and `offset` alone."""

    def __init__(self, split: Split, vocabulary: Vocabulary, config: JobConfig) -> None:
        self.split = split
        self.ids = np.append(MARKER_ID, vocabulary.encode(split.corpus.summary.alphabet))
        self.rows = config.training.batch_size  # may change between batches, without memory
        self.length = config.model.context * config.training.unroll
        self.seed = config.training.seed
        self.cursor = 0  # windows, records or groups of records used up
        self.offset = 0  # characters used of the current one
        self._epoch, self._order = -1, np.empty(0, np.int64)

    @abstractmethod
    def __next__(self) -> Batch: ...

    def state_dict(self) -> dict[str, int]:
        return {"cursor": self.cursor, "offset": self.offset}

    def load_state_dict(self, state: dict[str, int]) -> None:
        self.cursor, self.offset = state["cursor"], state["offset"]

    def batch(
        self, inputs: Ids, targets: Ids, continues: bool = False, positions: Ids | None = None
    ) -> Batch:
        characters = int((targets != PADDING).sum())
        return Batch(inputs, targets, characters, self.rows * self.length, continues, positions)

    def shuffle(self, random: np.random.Generator) -> Ids:
        """The items of one epoch, in order."""
        assert self.split.training_records is not None
        return random.permutation(self.split.training_records)

    def order(self, epoch: int) -> Ids:
        if epoch != self._epoch:
            self._epoch, self._order = (
                epoch,
                self.shuffle(np.random.default_rng([self.seed, epoch])),
            )
        return self._order

    def item(self, index: int) -> Ids:
        epoch, place = divmod(index, len(self._order) or len(self.order(0)))
        return self.order(epoch)[place]

    def read_ring(self, starts: Ids, length: int) -> tuple[Ids, Ids]:
        """The training text is a ring, so that every character is a target equally often."""
        places = (starts[:, None] + np.arange(length + 1)) % self.split.training_characters
        ids = self.ids[self.split.corpus.tokens[places]]
        return ids[:, :-1], ids[:, 1:]

    def read_padded(self, places: Ids) -> tuple[Ids, Ids]:
        """A negative place is padding."""
        tokens, real = self.split.corpus.tokens, places >= 0
        return self.ids[tokens[places]], np.where(real, self.ids[tokens[places + 1]], PADDING)


class Windows(Batches):
    """Shuffled windows that tile the text, at another offset in each epoch."""

    def shuffle(self, random: np.random.Generator) -> Ids:
        size = self.split.training_characters
        return random.permutation(np.arange(0, size, self.length)) + random.integers(size)

    def __next__(self) -> Batch:
        starts = np.array([self.item(self.cursor + row) for row in range(self.rows)])
        self.cursor += self.rows
        return self.batch(*self.read_ring(starts, self.length))


class Streams(Batches):
    """Each row reads on from where it stopped, so that its memory stays true."""

    def __next__(self) -> Batch:
        size = self.split.training_characters
        first = np.random.default_rng(self.seed).integers(size)
        starts = first + np.arange(self.rows) * size // self.rows + self.offset
        continues = self.offset > 0
        self.offset += self.length
        return self.batch(*self.read_ring(starts, self.length), continues)


class PackedRecords(Batches):
    """Shuffled records, each put in the first row with room. A long one goes in pieces."""

    def __next__(self) -> Batch:
        markers = self.split.corpus.markers
        places = np.full((self.rows, self.length), -1)
        positions = np.zeros_like(places)
        counting = np.arange(self.length)
        used = [0] * self.rows
        while True:
            record = self.item(self.cursor)
            start = int(markers[record]) + self.offset
            left = int(markers[record + 1]) - start
            size = min(left, self.length)
            row = next((row for row, n in enumerate(used) if n + size <= self.length), None)
            if row is None:
                return self.batch(*self.read_padded(places), positions=positions)
            span = row, slice(used[row], used[row] + size)
            places[span], positions[span] = counting[:size] + start, counting[:size]
            used[row] += size
            self.offset = self.offset + size if size < left else 0
            self.cursor += size == left


class RecordStreams(Batches):
    """One record a row, from empty memory. Rows of like length keep the padding small."""

    def shuffle(self, random: np.random.Generator) -> Ids:
        records, markers = super().shuffle(random), self.split.corpus.markers
        records = np.resize(records, -(-len(records) // self.rows) * self.rows)
        # Sorting by whole steps, not by characters, keeps each group as mixed as it can be.
        steps = -((markers[records] - markers[records + 1]) // self.length)
        return random.permutation(records[np.argsort(steps, kind="stable")].reshape(-1, self.rows))

    def __next__(self) -> Batch:
        records, markers = self.item(self.cursor), self.split.corpus.markers
        starts, ends = markers[records] + self.offset, markers[records + 1]
        left = int((ends - starts).max())
        places = starts[:, None] + np.arange(min(left, self.length))
        continues = self.offset > 0
        self.offset = self.offset + self.length if left > self.length else 0
        self.cursor += left <= self.length
        return self.batch(
            *self.read_padded(np.where(places < ends[:, None], places, -1)), continues
        )


def make_batches(split: Split, vocabulary: Vocabulary, config: JobConfig) -> Batches:
    if vocabulary.records:
        kind: type[Batches] = RecordStreams if config.model.has_memory else PackedRecords
    else:
        kind = Streams if config.model.has_memory else Windows
    return kind(split, vocabulary, config)
