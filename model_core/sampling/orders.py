"""What a decoder is asked for: samples that continue one prompt."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

from model_core.nn.model import Transformer
from model_core.sampling.cache import Reading, skim
from model_core.sampling.choice import GREEDY, Choice, Noise
from model_core.sampling.writing import Piece, Writer
from model_core.text.vocabulary import Vocabulary

# An order whose reader is this far behind gives up its rows until the reader has caught up.
MAX_UNREAD_PIECES = 5000


@dataclass(slots=True)
class Stream:
    """One sample being written."""

    order: "Order"
    reading: Reading
    writer: Writer
    noise: Noise | None
    tail: str  # its newest characters
    empty: bool  # no record is empty, so this one may not end yet
    since: int = 0  # the decoder's step at which it got its row


class Order:
    """A decoder appends to `pieces`; a reader, in any thread, takes them."""

    def __init__(
        self,
        model: Transformer,
        vocabulary: Vocabulary,
        prompt: str,
        max_chars: int,
        choice: Choice = GREEDY,
        samples: range = range(1),
        seed: int = 0,
        stop: Sequence[str] = (),
        alternatives: int | None = None,
    ) -> None:
        self.vocabulary, self.prompt, self.max_chars = vocabulary, prompt, max_chars
        self.choice, self.seed, self.stop, self.alternatives = choice, seed, stop, alternatives
        self.unstarted = samples
        self.parked: deque[Stream] = deque()
        self.rows = 0
        self.pieces: deque[Piece] = deque()
        self.cancelled = False
        self._skimming = skim(model, vocabulary.opening(prompt))
        self._opening: Reading | None = None

    @property
    def done(self) -> bool:
        return not self.rows and (self.cancelled or not (self.unstarted or self.parked))

    @property
    def wanted(self) -> bool:
        return not self.cancelled and len(self.pieces) < MAX_UNREAD_PIECES

    @property
    def waiting(self) -> bool:
        """Whether it could use another row."""
        return bool(self._opening and (self.unstarted or self.parked)) and self.wanted

    def take(self) -> list[Piece]:
        return [self.pieces.popleft() for _ in range(len(self.pieces))]

    def prepare(self) -> None:
        """Read some of the prompt, once for all samples."""
        if self._opening is None:
            try:
                next(self._skimming)
            except StopIteration as end:
                self._opening = end.value

    def next_stream(self) -> Stream:
        if self.parked:
            return self.parked.popleft()
        assert self._opening
        sample, self.unstarted = self.unstarted[0], self.unstarted[1:]
        choice, size = self.choice, self.vocabulary.size
        return Stream(
            self,
            Reading(self._opening.memory, self._opening.tokens.copy()),
            Writer(sample, self.max_chars, self.stop),
            None if choice.greedy else Noise(self.seed, sample, choice.temperature, size),
            tail=self.vocabulary.lead + self.prompt[-16:],
            empty=not self.prompt,
        )
