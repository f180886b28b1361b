from collections.abc import AsyncIterator
from itertools import chain, groupby
from typing import Any

from anyio import to_thread
from fastapi import APIRouter, Request, Response
from pydantic import BaseModel
from sqlalchemy import select

from api.resources import find_checkpoint
from api.services import Services, ServicesDep
from api.streaming import event, finish, in_slices, stream
from model_core.sampling.generation import Generation, GenerationOptions, Sample
from workers.store.tables import Checkpoint, Dataset, Job

router = APIRouter(tags=["sampling"])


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
async def generate(
    body: GenerateRequest, request: Request, services: ServicesDep
) -> GenerateReply | Response:
    checkpoint, generation = await to_thread.run_sync(_prepare, body, services)

    def reply() -> GenerateReply:
        return GenerateReply(
            data=generation.samples,
            checkpoint=checkpoint.id,
            seed=body.seed,
            tries=generation.tries,
            shortfall=body.n - len(generation.samples),
        )

    async def events() -> AsyncIterator[bytes]:
        async for texts in _texts(generation, services):
            yield b"".join(event({"index": index, "text": text}) for index, text in texts)
        if not services.closing:
            sent_already: Any = {"data": {"__all__": {"text"}}}
            yield event(reply().model_dump(exclude=sent_already), "done")

    async def characters() -> AsyncIterator[bytes]:
        current, separator = 0, "\n" if checkpoint.unit == "line" else "\n\n"
        async for texts in _texts(generation, services):
            parts = []
            for index, text in texts:
                parts.append(separator * (index - current) + text)
                current = index
            yield "".join(parts).encode()

    if request.headers.get("accept", "").startswith("text/plain"):
        return stream(characters(), "text/plain")
    if body.stream:
        return stream(events())
    await finish(generation, request, services)
    return reply()


def _prepare(body: GenerateRequest, services: Services) -> tuple[Checkpoint, Generation]:
    with services.store.transaction() as session:
        checkpoint = find_checkpoint(session, body.checkpoint, "checkpoint")
        lineage = session.get_one(Job, checkpoint.job).lineage
        stored = session.scalars(select(Dataset.id).where(Dataset.id.in_(lineage))).all()
    # Without the job's own dataset, calling anything new would be a guess.
    sources = [services.copy_finder(id) for id in stored] if lineage[0] in stored else []
    return checkpoint, Generation(services.model(checkpoint.id), body, sources)


async def _texts(
    generation: Generation, services: Services
) -> AsyncIterator[list[tuple[int, str]]]:
    """What each slice of work adds to each sample."""
    async for steps in in_slices(generation, services):
        by_sample = groupby(chain.from_iterable(steps), lambda piece: piece.sample)
        if texts := [(index, "".join(p.text for p in pieces)) for index, pieces in by_sample]:
            yield texts
