"""Watching a job: its events, its curves so far, and a figure to hold them against."""

from collections.abc import AsyncGenerator, Sequence
from functools import lru_cache
from typing import Annotated

import anyio
from fastapi import APIRouter, Header
from fastapi.responses import StreamingResponse
from fastapi.sse import KEEPALIVE_COMMENT
from pydantic import BaseModel
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from api.resources import find
from api.services import ServicesDep
from api.streaming import Stream, event
from model_core.text.ngrams import KneserNey
from model_core.text.split import make_split
from workers.store.store import Store
from workers.store.tables import ACTIVE, Dataset, Event, Job, Json

router = APIRouter(prefix="/jobs/{id}", tags=["jobs"])
POLL_SECONDS = 0.1
POLLS_PER_KEEPALIVE = 100
HISTORY_POINTS = {"metrics": 1000, "estimate": 200, "checkpoint": 1000, "sample": 40}
BASELINE_ORDER, BASELINE_CHARACTERS = 6, 1_000_000


class History(BaseModel):
    metrics: list[Json]
    estimate: list[Json]
    checkpoint: list[Json]
    sample: list[Json]
    last_event_id: int


class Baseline(BaseModel):
    val_loss: float
    order: int


@router.get("/events", response_class=StreamingResponse)
def follow_job(
    id: str, services: ServicesDep, last_event_id: Annotated[int, Header(ge=0, lt=2**63)] = 0
) -> Stream:
    """Past events, then live ones until the job is neither queued nor running."""
    with services.store.transaction() as session:
        find(session, Job, id)

    async def events(after: int) -> AsyncGenerator[bytes, None]:
        idle = 0
        while True:
            services.engine.check_open()
            active, rows = await anyio.to_thread.run_sync(_poll, services.store, id, after)
            if rows:
                after, idle = rows[-1].id, 0
                yield b"".join(event(row.data, row.kind, row.id) for row in rows)
                continue
            if not active:
                return
            if (idle := idle + 1) % POLLS_PER_KEEPALIVE == 0:
                yield KEEPALIVE_COMMENT
            await anyio.sleep(POLL_SECONDS)

    return Stream(events(last_event_id))


@router.get("/history")
def read_history(id: str, services: ServicesDep) -> History:
    """The events so far, evenly thinned; follow on from `last_event_id`."""
    with services.store.transaction() as session:
        job = find(session, Job, id).id
        last = session.scalar(select(func.max(Event.id)).where(Event.job == job)) or 0
        kinds = {kind: _thinned(session, job, kind, last) for kind in HISTORY_POINTS}
    return History(**kinds, last_event_id=last)


@router.get("/baseline")
async def read_baseline(id: str, services: ServicesDep) -> Baseline:
    """The loss of the best Kneser-Ney n-gram on the job's held-out text."""

    def find_baseline() -> Baseline:
        with services.store.transaction() as session:
            job = find(session, Job, id)
            for dataset in filter(None, (job.dataset, job.validation_dataset)):
                find(session, Dataset, dataset, "dataset")
        fraction = job.config["training"]["validation_fraction"]
        return _baseline(services.store, job.dataset, fraction, job.validation_dataset)

    return await anyio.to_thread.run_sync(find_baseline, limiter=services.ingest_threads)


def _poll(store: Store, job: str, after: int) -> tuple[bool, Sequence[Event]]:
    with store.transaction() as session:
        # The status first: once it is final, every event is there to be read.
        active = session.scalar(select(Job.status).where(Job.id == job)) in ACTIVE
        query = select(Event).where(Event.job == job, Event.id > after).order_by(Event.id)
        return active, session.scalars(query.limit(1000)).all()


def _thinned(session: Session, job: str, kind: str, last: int) -> list[Json]:
    ours = select(Event.id).where(Event.job == job, Event.kind == kind, Event.id <= last)
    ids = session.scalars(ours.order_by(Event.id.desc())).all()
    kept = Event.id.in_(ids[:: len(ids) // HISTORY_POINTS[kind] + 1])
    return list(session.scalars(select(Event.data).where(kept).order_by(Event.id)))


@lru_cache(256)
def _baseline(store: Store, dataset: str, fraction: float | None, held: str | None) -> Baseline:
    split = make_split(store.corpus(dataset), fraction, store.corpus(held) if held else None)
    loss, order = KneserNey(split, BASELINE_ORDER, BASELINE_CHARACTERS).best()
    return Baseline(val_loss=loss, order=order)
