from typing import Annotated

from anyio import to_thread
from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field
from pydantic_core import to_json

from api.loading import load
from api.resources import find
from api.services import Services, ServicesDep
from api.streaming import drain, while_connected
from model_core.config import Strict
from model_core.errors import InputError, TooLargeError
from model_core.sampling.inspection import LayerAttention, attention_of_last
from model_core.sampling.scoring import Score, Scoring
from model_core.text.characters import normalise
from workers.store.store import Store
from workers.store.tables import Dataset

router = APIRouter(tags=["sampling"])
MAX_TEXTS, MAX_CHARACTERS = 200_000, 10_000_000


class ScoreRequest(Strict):
    checkpoint: str
    texts: list[Annotated[str, Field(min_length=1)]] = Field([], max_length=MAX_TEXTS)
    dataset: str | None = None  # instead of `texts`: its records, or its lines


class ScoreReply(BaseModel):
    data: list[Score]


class AttentionRequest(Strict):
    checkpoint: str
    text: str = Field(min_length=1, max_length=10_000)


class AttentionReply(BaseModel):
    data: list[LayerAttention]


@router.post("/score", response_model=ScoreReply)
async def score(body: ScoreRequest, request: Request, services: ServicesDep) -> Response:
    """The log-probability of each character of each text."""
    scoring = await to_thread.run_sync(_prepare, body, services)
    shares = int(services.model_threads.total_tokens)
    await while_connected(
        request, *(drain(scoring.work(i, shares), services) for i in range(shares))
    )
    content = await to_thread.run_sync(lambda: to_json({"data": scoring.scores()}))
    return Response(content, media_type="application/json")


@router.post("/attention")
async def attention(
    body: AttentionRequest, request: Request, services: ServicesDep
) -> AttentionReply:
    """Where the text's last character looks, layer by layer."""
    checkpoint = (await to_thread.run_sync(load, services, body.checkpoint)).model.checkpoint
    work = attention_of_last(checkpoint.model, checkpoint.header.vocabulary, normalise(body.text))
    (layers,) = await while_connected(request, drain(work, services))
    return AttentionReply(data=layers or [])


def _prepare(body: ScoreRequest, services: Services) -> Scoring:
    if bool(body.texts) == bool(body.dataset):
        raise InputError("Give texts or a dataset; just one of them.", "texts")
    _check_size(sum(map(len, body.texts)), len(body.texts), "texts")
    texts = _items(services.store, body.dataset) if body.dataset else map(normalise, body.texts)
    checkpoint = load(services, body.checkpoint).model.checkpoint
    return Scoring(checkpoint.model, checkpoint.header.vocabulary, list(texts))


def _items(store: Store, dataset: str) -> list[str]:
    with store.transaction() as session:
        row = find(session, Dataset, dataset, "dataset")
    _check_size(row.characters, row.records, "dataset")
    items = store.corpus(dataset).items()
    _check_size(row.characters, len(items), "dataset")
    return items


def _check_size(characters: int, texts: int, param: str) -> None:
    if characters > MAX_CHARACTERS or texts > MAX_TEXTS:
        raise TooLargeError(
            f"One request scores at most {MAX_TEXTS:,} texts and {MAX_CHARACTERS:,} characters. "
            "`charloom score` sends a larger file in parts.",
            param,
        )
