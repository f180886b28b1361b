"""The API's requests and replies, as the client types them. docs/api.md explains the fields."""

from typing import Any, Literal, NamedTuple, TypedDict

Json = dict[str, Any]


class Dataset(TypedDict):
    id: str
    name: str
    unit: Literal["text", "line", "block"]
    characters: int
    records: int
    vocabulary_size: int
    rare_characters: int
    sha256: str
    preview: list[str]
    suggested_unit: str | None
    files: list[Json]


class Job(TypedDict):
    id: str
    name: str
    status: Literal["queued", "running", "paused", "succeeded", "failed", "cancelled"]
    queue_position: int | None
    workers_alive: int
    step: int
    train_seconds: float
    val_loss: float | None
    best_checkpoint: str | None
    error: str | None
    device: str | None
    unit: str
    parameters: int
    preset: str
    model: Json
    training: Json


class Experiment(TypedDict):
    id: str
    name: str
    status: str
    jobs_total: int
    jobs_ended: int
    results: list[Json]
    conclusion: str


class Checkpoint(TypedDict):
    id: str
    name: str
    job: str | None
    step: int
    val_loss: float | None
    unit: str


class Span(TypedDict):
    start: int
    length: int


class Odds(TypedDict):
    logprob: float
    top: dict[str, float]


class Sample(TypedDict):
    text: str
    finish_reason: Literal["length", "stop", "end"]
    copied: bool | None
    longest_copy: Span | None
    loop: Span | None
    logprobs: list[Odds] | None


class Score(TypedDict):
    text: str
    loss: float
    logprobs: list[float]
    end_logprob: float | None


class Sampling(TypedDict, total=False):
    prompt: str
    max_chars: int
    temperature: float
    top_k: int
    top_p: float
    seed: int
    stop: str | list[str]


class Event(NamedTuple):
    name: str
    data: Json
    id: str
