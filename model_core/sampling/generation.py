"""A request for text, answered: the samples in order, each checked against the training data."""

import secrets
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, model_validator

from model_core.checkpoint import Checkpoint
from model_core.errors import InputError
from model_core.sampling.choice import Choice
from model_core.sampling.loops import find_loop
from model_core.sampling.orders import Order
from model_core.sampling.writing import FinishReason, Odds, Piece
from model_core.text.characters import normalise
from model_core.text.copying import CopyFinder

DEFAULT_CHARS = 500
MAX_TOTAL_CHARS = 20_000_000
MAX_TOTAL_LOGPROBS = 2_000_000
TRIES_PER_RECORD = 20
MIN_TRIES = 200
MAX_WAITING_PIECES = 256  # each takes far more memory than its text


Stops = Annotated[
    list[Annotated[str, Field(min_length=1, max_length=100)]],
    Field(max_length=16),
    BeforeValidator(lambda stop: [stop] if isinstance(stop, str) else stop),
]


def check_total(characters: int, logprobs: int | None, param: str) -> None:
    limit, reason = MAX_TOTAL_CHARS, ""
    if logprobs is not None:
        limit, reason = MAX_TOTAL_LOGPROBS // (logprobs + 2), " with these logprobs"
    if characters > limit:
        raise InputError(
            f"This asks for up to {characters:,} characters in all, and a request can have at most "
            f"{limit:,}{reason}. Ask for fewer samples, or shorter ones.",
            param,
        )


class GenerationOptions(Choice):
    prompt: str = Field(default="", max_length=1_000_000)
    max_chars: int | None = Field(default=None, ge=1, le=1_000_000)
    n: int = Field(default=1, ge=1, le=100_000)
    seed: int = Field(default_factory=lambda: secrets.randbits(32), ge=0, lt=2**63)
    stop: Stops = Field(default_factory=list)
    logprobs: int | None = Field(default=None, ge=0, le=20)
    novel_only: bool = False
    check_copies: bool = True

    @model_validator(mode="before")
    @classmethod
    def _fill_in(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            return fields
        given = {name: value for name, value in fields.items() if value is not None}
        # Greedy decoding has only one record to offer.
        return {"temperature": 1} | given if given.get("novel_only") else given


@dataclass(frozen=True, slots=True)
class Span:
    start: int
    length: int


@dataclass(frozen=True, slots=True)
class Sample:
    text: str
    finish_reason: FinishReason
    copied: bool | None = None  # records: whether prompt and text together are a known record
    longest_copy: Span | None = None  # continuous text
    loop: Span | None = None  # a passage that is repeated from there to the end
    logprobs: Sequence[Odds] | None = None


class Generation:
    """Give `orders` to decoders, and `absorb` their pieces; `samples` holds the finished ones."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        options: GenerationOptions,
        sources: Sequence[CopyFinder] = (),
        decoders: int = 1,
    ) -> None:
        """`sources` are the datasets that the model has learnt from, if they are at hand."""
        self.options = options
        self.sources = sources if options.check_copies or options.novel_only else ()
        self.vocabulary = vocabulary = checkpoint.header.vocabulary
        self.prompt = normalise(options.prompt)
        max_chars = options.max_chars or 2 * vocabulary.longest_record or DEFAULT_CHARS
        self._check(max_chars)

        tries = options.n
        if options.novel_only:
            tries = 1 if options.greedy else max(TRIES_PER_RECORD * options.n, MIN_TRIES)
        stop = [normalise(text) for text in options.stop]
        self.orders = [
            Order(
                checkpoint.model,
                vocabulary,
                self.prompt,
                max_chars,
                options,
                range(first, tries, decoders),
                options.seed,
                stop,
                options.logprobs,
            )
            for first in range(min(decoders, tries))
        ]
        self.samples: list[Sample] = []
        self.tries = 0
        self._pieces: defaultdict[int, list[Piece]] = defaultdict(list)
        self._passed_on = 0  # pieces of the current sample
        self._seen: set[str] = set()

    def _check(self, max_chars: int) -> None:
        options = self.options
        self.vocabulary.require_known(self.prompt, "prompt")
        check_total(options.n * max_chars, options.logprobs, "n")
        if options.novel_only and not self.vocabulary.records:
            raise InputError("novel_only needs a model that was trained on records.", "novel_only")
        if options.novel_only and not self.sources:
            raise InputError(
                "novel_only needs the model's dataset, which is not stored here.", "novel_only"
            )

    def absorb(self, pieces: Iterable[Piece]) -> list[Piece]:
        """What can be shown now. Samples are written side by side, and shown one after another."""
        for piece in pieces:
            (parts := self._pieces[piece.sample]).append(piece)
            if len(parts) > MAX_WAITING_PIECES and piece.sample != self.tries:
                parts[:] = [_join(parts)]
        return list(self._ready())

    def _ready(self) -> Iterator[Piece]:
        novel_only = self.options.novel_only
        while len(self.samples) < self.options.n and (parts := self._pieces.get(self.tries)):
            if not novel_only and len(parts) > self._passed_on:
                parts[self._passed_on :] = [_join(parts[self._passed_on :])]
                yield parts[-1]
            if not parts[-1].finish_reason:
                self._passed_on = len(parts)
                return
            whole = _join(self._pieces.pop(self.tries))
            self.tries, self._passed_on = self.tries + 1, 0
            sample = self._examine(whole)
            if novel_only:
                if sample.copied or sample.finish_reason == "length" or sample.text in self._seen:
                    continue
                self._seen.add(sample.text)
                yield whole._replace(sample=len(self.samples))
            self.samples.append(sample)
        if len(self.samples) == self.options.n:
            for order in self.orders:
                order.cancelled = True

    def _examine(self, whole: Piece) -> Sample:
        assert whole.finish_reason
        text, copied, longest = whole.text, None, None
        if self.sources and self.vocabulary.records:
            copied = any(source.has_record(self.prompt + text) for source in self.sources)
        elif self.sources:
            spans = (Span(*source.longest_copy(text)) for source in self.sources)
            longest = max(spans, key=lambda span: span.length)
        loop = find_loop(text) if whole.finish_reason == "length" else None
        odds = None if self.options.logprobs is None else whole.odds
        return Sample(text, whole.finish_reason, copied, longest, loop and Span(*loop), odds)


def _join(parts: list[Piece]) -> Piece:
    if len(parts) == 1:
        return parts[0]
    text, odds = "".join([p.text for p in parts]), [odds for p in parts for odds in p.odds]
    return Piece(parts[0].sample, text, parts[-1].finish_reason, odds)
