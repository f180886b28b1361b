from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import asdict
from typing import Any

from anyio import to_thread
from fastapi import APIRouter, Request, Response
from pydantic import BaseModel

from api.loading import Ready, load
from api.services import ServicesDep
from api.streaming import Stream, event, finish, while_connected, written
from model_core.sampling.generation import Generation, GenerationOptions, Sample
from model_core.sampling.writing import Piece
from model_core.text.characters import SEPARATORS

router = APIRouter(tags=["sampling"])
SENT_ALREADY: Any = {"data": {"__all__": {"text", "logprobs"}}}


class GenerateRequest(GenerationOptions):
    checkpoint: str
    stream: bool = False


class GenerateReply(BaseModel):
    data: list[Sample]
    checkpoint: str
    seed: int
    tries: int  # samples drawn; with `novel_only`, more than are returned
    shortfall: int  # how many fewer than `n` were found


@router.post("/generate", response_model=GenerateReply)
async def generate(body: GenerateRequest, request: Request, services: ServicesDep) -> Response:
    """Continue a prompt: whole, as server-sent events, or as bare text/plain."""

    def prepare() -> tuple[Ready, Generation]:
        ready = load(services, body.checkpoint, sources=body.check_copies or body.novel_only)
        return ready, ready.generation(body)

    ready, generation = await to_thread.run_sync(prepare)
    pieces = written(ready.model, [generation], services)

    def reply() -> GenerateReply:
        return GenerateReply(
            data=generation.samples,
            checkpoint=ready.row.id,
            seed=body.seed,
            tries=generation.tries,
            shortfall=body.n - len(generation.samples),
        )

    async def events() -> AsyncGenerator[bytes, None]:
        async with aclosing(pieces):
            async for (shown,) in pieces:
                yield b"".join(map(_event, shown))
        yield event(reply().model_dump(exclude=SENT_ALREADY), "done")

    async def characters() -> AsyncGenerator[bytes, None]:
        current, separator = 0, SEPARATORS[ready.row.unit]
        async with aclosing(pieces):
            async for (shown,) in pieces:
                parts = []
                for piece in shown:
                    parts.append(separator * (piece.sample - current) + piece.text)
                    current = piece.sample
                yield "".join(parts).encode()
        if generation.samples and ready.row.unit != "text":
            yield b"\n"

    if request.headers.get("accept", "").startswith("text/plain"):
        return Stream(characters(), "text/plain")
    if body.stream:
        return Stream(events())
    await while_connected(request, finish(pieces))
    content = await to_thread.run_sync(lambda: reply().model_dump_json())
    return Response(content, media_type="application/json")


def _event(piece: Piece) -> bytes:
    odds = {"logprobs": list(map(asdict, piece.odds))} if piece.odds else {}
    return event({"index": piece.sample, "text": piece.text} | odds)
