from typing import Annotated

from anyio import to_thread
from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from api.resources import find_checkpoint
from api.services import Services, ServicesDep
from api.streaming import finish
from model_core.config import Strict
from model_core.errors import TooLargeError
from model_core.sampling.scoring import Scoring
from model_core.text.characters import normalise

router = APIRouter(tags=["sampling"])
MAX_CHARACTERS = 10_000_000


class ScoreRequest(Strict):
    checkpoint: str
    texts: list[Annotated[str, Field(min_length=1)]] = Field(min_length=1, max_length=200_000)


class Score(BaseModel):
    loss: float
    logprobs: list[float]
    end_logprob: float | None  # of a record's ending where it does


class ScoreReply(BaseModel):
    data: list[Score]


@router.post("/score", response_model=ScoreReply)
async def score(body: ScoreRequest, request: Request, services: ServicesDep) -> Response:
    scoring, records = await to_thread.run_sync(_prepare, body, services)
    await finish(scoring, request, services)
    content = await to_thread.run_sync(_reply, scoring, records)
    return Response(content, media_type="application/json")


def _prepare(body: ScoreRequest, services: Services) -> tuple[Scoring, bool]:
    if sum(map(len, body.texts)) > MAX_CHARACTERS:
        raise TooLargeError(f"texts can hold at most {MAX_CHARACTERS:,} characters.", "texts")
    with services.store.transaction() as session:
        id = find_checkpoint(session, body.checkpoint, "checkpoint").id
    checkpoint = services.model(id)
    vocabulary = checkpoint.header.vocabulary
    texts = [normalise(text) for text in body.texts]
    return Scoring(checkpoint.model, vocabulary, texts), vocabulary.records


def _reply(scoring: Scoring, records: bool) -> str:
    scores = []
    for array in scoring.logprobs:
        logprobs = array.tolist()
        loss = -sum(logprobs) / len(logprobs)
        end = logprobs.pop() if records else None
        scores.append(Score(loss=loss, logprobs=logprobs, end_logprob=end))
    return ScoreReply(data=scores).model_dump_json()
