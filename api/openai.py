"""OpenAI's shapes, and what they mean here."""

import secrets
from collections.abc import Sequence
from itertools import product
from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from model_core.config import Strict
from model_core.errors import InputError
from model_core.sampling.generation import GenerationOptions, Stops, check_total
from model_core.sampling.writing import Odds, Piece
from model_core.text.characters import normalise
from workers.store.tables import Json

# Accepted only with the value that asks for nothing.
UNSUPPORTED = {"frequency_penalty": 0, "presence_penalty": 0, "logit_bias": {}, "suffix": ""}


class StreamOptions(Strict):
    include_usage: bool | None = None
    include_obfuscation: bool | None = None  # padding, which is never added


class CompletionRequest(Strict):
    model: str
    prompt: list[Annotated[str, Field(max_length=1_000_000)]] = Field(
        [""], min_length=1, max_length=256
    )
    max_tokens: int = Field(default=16, ge=0, le=1_000_000)
    temperature: float = Field(default=1, ge=0, le=2)
    top_p: float = Field(default=1, ge=0, le=1)
    n: int = Field(default=1, ge=1, le=128)
    seed: int = Field(default_factory=lambda: secrets.randbits(32), ge=-(2**63), lt=2**63)
    stop: Stops = Field(default_factory=list)
    logprobs: int | None = Field(default=None, ge=0, le=20)
    echo: bool = False
    stream: bool = False
    stream_options: StreamOptions | None = None
    user: str | None = None  # only ever an identifier

    @model_validator(mode="before")
    @classmethod
    def _honourable(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            return fields
        given = {name: value for name, value in fields.items() if value is not None}
        for name, neutral in (UNSUPPORTED | {"best_of": given.get("n", 1)}).items():
            if given.pop(name, neutral) != neutral:
                raise InputError(f"{name} is not supported.", name)
        return given

    @field_validator("prompt", mode="before")
    @classmethod
    def _texts(cls, prompt: Any) -> Any:
        listed = prompt if isinstance(prompt, list) else [prompt]
        if not all(isinstance(text, str) for text in listed):
            raise InputError("A prompt is text; token ids are not supported.", "prompt")
        return list(map(normalise, listed))

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.stream_options and not self.stream:
            raise InputError("stream_options needs stream.", "stream_options")
        echoed = sum(map(len, self.prompt)) * self.echo
        total = self.n * (len(self.prompt) * self.max_tokens + echoed)
        check_total(total, self.logprobs, "max_tokens")
        return self

    def generations(self) -> list[GenerationOptions]:
        if not self.max_tokens:
            return []
        return [
            GenerationOptions(
                prompt=prompt,
                max_chars=self.max_tokens,
                temperature=self.temperature if self.top_p else 0,
                top_p=self.top_p or None,
                n=self.n,
                seed=(self.seed + number) % 2**63,  # or equal prompts would get equal texts
                stop=self.stop,
                logprobs=self.logprobs,
            )
            for number, prompt in enumerate(self.prompt)
        ]


class Choices:
    """Turns pieces of text into parts of choices, and counts them."""

    def __init__(self, request: CompletionRequest) -> None:
        self.request = request
        self.pairs = list(product(range(len(request.prompt)), range(request.n)))
        self.lengths = [0] * len(self.pairs)

    def echoes(self, odds: Sequence[Sequence[Odds]]) -> list[Json]:
        prompts = self.request.prompt
        return [
            self._part(index, Piece(sample, prompts[prompt], None, odds[prompt]), 0)
            for index, (prompt, sample) in enumerate(self.pairs)
        ]

    def add(self, prompt: int, piece: Piece) -> Json:
        index = prompt * self.request.n + piece.sample
        offset = len(self.request.prompt[prompt]) + self.lengths[index]
        self.lengths[index] += len(piece.text)
        return self._part(index, piece, offset)

    def joined(self, parts: list[Json]) -> list[Json]:
        whole: dict[int, Json] = {}
        for part in parts:
            if (choice := whole.setdefault(part["index"], part)) is not part:
                choice["text"] += part["text"]
                choice["finish_reason"] = part["finish_reason"]
                for name, values in (part["logprobs"] or {}).items():
                    choice["logprobs"][name] += values
        return [whole[index] for index in sorted(whole)]

    def usage(self) -> Json:
        read, written = sum(map(len, self.request.prompt)), sum(self.lengths)
        return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}

    def _part(self, index: int, piece: Piece, offset: int) -> Json:
        logprobs = None
        if self.request.logprobs is not None:
            pairs = zip(piece.text, piece.odds, strict=True)
            logprobs = {
                "tokens": list(piece.text),
                "token_logprobs": [odds.logprob for odds in piece.odds],
                "top_logprobs": [odds.top | {token: odds.logprob} for token, odds in pairs],
                "text_offset": list(range(offset, offset + len(piece.text))),
            }
        reason = "stop" if piece.finish_reason == "end" else piece.finish_reason
        return {"index": index, "text": piece.text, "logprobs": logprobs, "finish_reason": reason}


def describe_model(id: str, created_at: float) -> Json:
    return {"id": id, "object": "model", "created": int(created_at), "owned_by": "charloom"}
