"""OpenAI's completions and models. A token is a character, and a model is a checkpoint."""

import secrets
import time
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import Any

from anyio import to_thread
from fastapi import APIRouter, Request, Response
from pydantic_core import to_json
from sqlalchemy import select

from api.loading import Ready, load
from api.openai import Choices, CompletionRequest, describe_model
from api.resources import find_checkpoint
from api.services import Services, ServicesDep
from api.streaming import Stream, drain, event, while_connected, written
from model_core.sampling.generation import Generation
from model_core.sampling.scoring import Scoring
from model_core.sampling.writing import Odds, Piece
from workers.store.tables import Checkpoint, Json

router = APIRouter(tags=["OpenAI"])


@router.get("/models")
def list_models(services: ServicesDep) -> Json:
    """Every checkpoint, newest first."""
    with services.store.transaction() as session:
        rows = session.execute(
            select(Checkpoint.id, Checkpoint.created_at).order_by(Checkpoint.id.desc())
        )
        return {"object": "list", "data": [describe_model(*row) for row in rows], "has_more": False}


@router.get("/models/{id}")
def read_model(id: str, services: ServicesDep) -> Json:
    with services.store.transaction() as session:
        row = find_checkpoint(session, id, "model")
    return describe_model(row.id, row.created_at)


@router.post("/completions")
async def complete(body: CompletionRequest, request: Request, services: ServicesDep) -> Response:
    """As OpenAI's, with its defaults: 16 characters at temperature 1."""
    ready, generations = await to_thread.run_sync(_prepare, body, services)
    choices = Choices(body)
    head = {
        "id": f"cmpl-{secrets.token_hex(12)}",
        "object": "text_completion",
        "created": int(time.time()),
        "model": ready.row.id,
    }

    async def parts() -> AsyncGenerator[list[Json], None]:
        if body.echo:
            yield choices.echoes(await _prompt_odds(body, ready, services))
        if not generations:
            yield [choices.add(p, Piece(i, "", "length")) for p, i in choices.pairs]
            return
        async with aclosing(written(ready.model, generations, services)) as news:
            async for shown in news:
                yield [choices.add(p, piece) for p, pieces in enumerate(shown) for piece in pieces]

    async def events() -> AsyncGenerator[bytes, None]:
        counted = bool(body.stream_options and body.stream_options.include_usage)
        usage: dict[str, Any] = {"usage": None} if counted else {}
        async with aclosing(parts()) as found:
            async for some in found:
                yield b"".join(event(head | {"choices": [part]} | usage) for part in some)
        if counted:
            yield event(head | {"choices": [], "usage": choices.usage()})
        yield b"data: [DONE]\n\n"

    async def collect() -> list[Json]:
        async with aclosing(parts()) as found:
            return [part async for some in found for part in some]

    if body.stream:
        return Stream(events())
    (found,) = await while_connected(request, collect())
    content = await to_thread.run_sync(
        lambda: to_json(head | {"choices": choices.joined(found), "usage": choices.usage()})
    )
    return Response(content, media_type="application/json")


def _prepare(body: CompletionRequest, services: Services) -> tuple[Ready, list[Generation]]:
    ready = load(services, body.model, "model")
    return ready, list(map(ready.generation, body.generations()))


async def _prompt_odds(
    body: CompletionRequest, ready: Ready, services: Services
) -> Sequence[Sequence[Odds]]:
    if body.logprobs is None:
        return [[] for _ in body.prompt]
    model, vocabulary = ready.model.checkpoint.model, ready.model.checkpoint.header.vocabulary
    scoring = await to_thread.run_sync(Scoring, model, vocabulary, body.prompt, body.logprobs)
    await drain(scoring.work(), services)
    texts = zip(scoring.bounds, body.prompt, strict=True)
    return [[scoring.odds[first + i] for i in range(len(text))] for (first, _), text in texts]
