from collections.abc import AsyncIterator, Sequence
from typing import Annotated

import anyio
from fastapi import APIRouter, BackgroundTasks, Header
from fastapi.responses import StreamingResponse
from fastapi.sse import KEEPALIVE_COMMENT
from sqlalchemy import select
from sqlalchemy.orm import Session

from api.errors import ApiError
from api.resources import Page, PagingDep, Reply, Validated, find, page
from api.services import ServicesDep
from api.streaming import event, stream
from api.submission import JobRequest, Submission, given
from model_core.config import ModelConfig, Preset, TrainingConfig
from model_core.text.characters import Unit
from workers import jobs, retention
from workers.broker import wake_worker
from workers.store.store import Store
from workers.store.tables import ACTIVE, Dataset, Event, Job, Status

router = APIRouter(prefix="/jobs", tags=["jobs"])
POLL_SECONDS = 0.1
POLLS_PER_KEEPALIVE = 100


class JobReply(Reply, Validated):
    name: str
    status: Status
    stop_as: Status | None
    queue_position: int | None
    workers_alive: int
    step: int
    train_seconds: float
    best_checkpoint: str | None
    error: str | None
    device: str | None
    dataset: str
    unit: Unit
    validation_dataset: str | None
    init_from: str | None
    experiment: str | None
    parameters: int
    preset: Preset
    model: ModelConfig
    training: TrainingConfig


def describe(session: Session, rows: Sequence[Job]) -> list[JobReply]:
    workers = jobs.count_workers(session)
    queue = jobs.queue_positions(session) if any(job.status == "queued" for job in rows) else {}
    return [
        JobReply.model_validate(
            vars(job) | job.config | {"queue_position": queue.get(job.id), "workers_alive": workers}
        )
        for job in rows
    ]


def _reply(session: Session, id: str) -> JobReply:
    return describe(session, [find(session, Job, id)])[0]


@router.post("", status_code=201)
def create_job(request: JobRequest, services: ServicesDep, later: BackgroundTasks) -> JobReply:
    with services.store.transaction() as session:
        submission = Submission(request, session, services.store)
        config = submission.resolve(request.preset, given(request.model), given(request.training))
        jobs.enqueue(session, job := submission.job(config))
        later.add_task(wake_worker, services.celery)
        return _reply(session, job.id)


@router.get("")
def list_jobs(paging: PagingDep, services: ServicesDep) -> Page[JobReply]:
    with services.store.transaction() as session:
        rows, more = page(session, Job, paging)
        return Page(data=describe(session, rows), has_more=more)


@router.get("/{id}")
def read_job(id: str, services: ServicesDep) -> JobReply:
    with services.store.transaction() as session:
        return _reply(session, id)


@router.post("/{id}/cancel")
def cancel_job(id: str, services: ServicesDep) -> JobReply:
    return _stop(services.store, id, "cancelled")


@router.post("/{id}/pause")
def pause_job(id: str, services: ServicesDep) -> JobReply:
    return _stop(services.store, id, "paused")


def _stop(store: Store, id: str, status: Status) -> JobReply:
    with store.transaction() as session:
        jobs.stop(session, Job.id == find(session, Job, id).id, status)
        job = _reply(session, id)
    if status not in (job.status, job.stop_as):
        raise ApiError(409, f"The job is {job.stop_as or job.status} and cannot be {status}.", "id")
    return job


@router.post("/{id}/resume")
def resume_job(id: str, services: ServicesDep, later: BackgroundTasks) -> JobReply:
    with services.store.transaction() as session:
        job = find(session, Job, id)
        if job.status == "succeeded":
            raise ApiError(409, "The job has spent its budget; fine-tune it with init_from.", "id")
        for dataset in filter(None, (job.dataset, job.validation_dataset)):
            find(session, Dataset, dataset, "dataset")
        jobs.resume(session, id)
        later.add_task(wake_worker, services.celery)
        return _reply(session, id)


@router.delete("/{id}", status_code=204)
def delete_job(id: str, services: ServicesDep) -> None:
    with services.store.transaction() as session:
        checkpoints = retention.delete_job(session, find(session, Job, id).id)
    services.store.delete_checkpoint_files(checkpoints)


@router.get("/{id}/events", response_class=StreamingResponse)
def follow_job(
    id: str, services: ServicesDep, last_event_id: Annotated[int, Header(ge=0, lt=2**63)] = 0
) -> StreamingResponse:
    """Past events, then live ones until the job is neither queued nor running."""
    with services.store.transaction() as session:
        find(session, Job, id)

    async def events(after: int) -> AsyncIterator[bytes]:
        idle = 0
        while not services.closing:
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

    return stream(events(last_event_id))


def _poll(store: Store, job: str, after: int) -> tuple[bool, Sequence[Event]]:
    with store.transaction() as session:
        # The status first: once it is final, every event is there to be read.
        active = session.scalar(select(Job.status).where(Job.id == job)) in ACTIVE
        query = select(Event).where(Event.job == job, Event.id > after).order_by(Event.id)
        return active, session.scalars(query.limit(1000)).all()
