"""A request for text, answered: the samples in order, each checked against the training data."""

import secrets
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field, field_validator, model_validator

from model_core.checkpoint import Checkpoint
from model_core.errors import InputError
from model_core.sampling.choice import Choice
from model_core.sampling.decoding import FinishReason, Piece, decode
from model_core.text.characters import normalise
from model_core.text.copying import CopyFinder

DEFAULT_CHARS = 500
MAX_TOTAL_CHARS = 20_000_000
TRIES_PER_RECORD = 20
MIN_TRIES = 200


class GenerationOptions(Choice):
    prompt: str = Field(default="", max_length=1_000_000)
    max_chars: int | None = Field(default=None, ge=1, le=1_000_000)
    n: int = Field(default=1, ge=1, le=100_000)
    seed: int = Field(default_factory=lambda: secrets.randbits(32), ge=0, lt=2**63)
    stop: list[Annotated[str, Field(min_length=1, max_length=100)]] = Field([], max_length=16)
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

    @field_validator("stop", mode="before")
    @classmethod
    def _listed(cls, stop: Any) -> Any:
        return [stop] if isinstance(stop, str) else stop


@dataclass(frozen=True)
class Span:
    start: int
    length: int


@dataclass(frozen=True)
class Sample:
    text: str
    finish_reason: FinishReason
    copied: bool | None = None  # records: whether prompt and text together are a known record
    longest_copy: Span | None = None  # continuous text


class Generation:
    """Iterate for the text as it is written; `samples` holds those that are finished."""

    def __init__(
        self, checkpoint: Checkpoint, options: GenerationOptions, sources: Sequence[CopyFinder] = ()
    ) -> None:
        """`sources` are the datasets that the model has learnt from, if they are at hand."""
        self.checkpoint, self.options = checkpoint, options
        self.sources = sources if options.check_copies or options.novel_only else ()
        self.vocabulary = vocabulary = checkpoint.header.vocabulary
        self.prompt = normalise(options.prompt)
        self.max_chars = options.max_chars or 2 * vocabulary.longest_record or DEFAULT_CHARS
        self.samples: list[Sample] = []
        self.tries = 0

        vocabulary.require_known(self.prompt, "prompt")
        if options.n * self.max_chars > MAX_TOTAL_CHARS:
            raise InputError(
                f"n x max_chars can be at most {MAX_TOTAL_CHARS:,}; max_chars is {self.max_chars}.",
                "n",
            )
        if options.novel_only and not vocabulary.records:
            raise InputError("novel_only needs a model that was trained on records.", "novel_only")
        if options.novel_only and not sources:
            raise InputError("novel_only needs the model's dataset, which is gone.", "novel_only")

    def __iter__(self) -> Iterator[list[Piece]]:
        options = self.options
        tries = options.n
        if options.novel_only:
            tries = 1 if options.greedy else max(TRIES_PER_RECORD * options.n, MIN_TRIES)
        steps = decode(
            self.checkpoint.model,
            self.vocabulary,
            self.prompt,
            self.max_chars,
            options,
            range(tries),
            options.seed,
            [normalise(stop) for stop in options.stop],
        )
        parts: list[str] = []
        seen: set[str] = set()
        for pieces in _in_order(steps):
            if not options.novel_only:
                yield pieces
            for piece in pieces:
                parts.append(piece.text)
                if not piece.finish_reason:
                    continue
                sample = self._examine("".join(parts), piece.finish_reason)
                parts, self.tries = [], self.tries + 1
                if options.novel_only:
                    if sample.copied or sample.finish_reason == "length" or sample.text in seen:
                        continue
                    seen.add(sample.text)
                    yield [Piece(len(self.samples), sample.text, sample.finish_reason)]
                self.samples.append(sample)
                if len(self.samples) == options.n:
                    return
                yield []
            yield []  # a chance to give up, however long nothing new is found

    def _examine(self, text: str, reason: FinishReason) -> Sample:
        if not self.sources:
            return Sample(text, reason)
        if self.vocabulary.records:
            copied = any(source.has_record(self.prompt + text) for source in self.sources)
            return Sample(text, reason, copied=copied)
        spans = (Span(*source.longest_copy(text)) for source in self.sources)
        return Sample(text, reason, longest_copy=max(spans, key=lambda span: span.length))


def _in_order(steps: Iterable[list[Piece]]) -> Iterator[list[Piece]]:
    """Samples are written side by side; hold each back until those before it are finished."""
    waiting: defaultdict[int, list[str]] = defaultdict(list)
    reasons: dict[int, FinishReason | None] = {}
    current = 0
    for pieces in steps:
        for piece in pieces:
            waiting[piece.sample].append(piece.text)
            reasons[piece.sample] = piece.finish_reason
        ready = []
        while current in waiting:
            ready.append(Piece(current, "".join(waiting.pop(current)), reasons.pop(current)))
            current += bool(ready[-1].finish_reason)
        yield ready
