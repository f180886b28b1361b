from collections.abc import Sequence
from typing import Annotated

from fastapi import APIRouter, BackgroundTasks, Query
from sqlalchemy.orm import Session

from api.errors import ApiError
from api.receipts import Key, made_before
from api.resources import Page, Paging, Reply, Validated, find, page
from api.services import ServicesDep
from api.submission import JobRequest, Submission, check_queue, given, hold_inputs
from model_core.config import ModelConfig, Preset, TrainingConfig
from model_core.text.characters import Unit
from workers import jobs, retention
from workers.broker import wake_worker
from workers.store.store import Store
from workers.store.tables import Job, Status

router = APIRouter(prefix="/jobs", tags=["jobs"])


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


class JobPaging(Paging):
    status: Status | None = None


def describe(session: Session, rows: Sequence[Job]) -> list[JobReply]:
    workers = jobs.live_hardware(session)
    queue = jobs.queue_positions(session, [job.id for job in rows if job.status == "queued"])

    def reply(job: Job) -> JobReply:
        able = sum(hardware.suits(job.device_kind, job.devices) for hardware in workers)
        waiting = {"queue_position": queue.get(job.id), "workers_alive": able}
        return JobReply.model_validate(vars(job) | job.config | waiting)

    return list(map(reply, rows))


def _reply(session: Session, id: str) -> JobReply:
    return describe(session, [find(session, Job, id)])[0]


@router.post("", status_code=201)
def create_job(
    request: JobRequest, services: ServicesDep, later: BackgroundTasks, key: Key = None
) -> JobReply:
    """Queue a job. The reply shows every field as it was resolved."""
    with services.store.transaction() as session:
        check_queue(session, 1)
        submission = Submission(request, session, services.store)
        config = submission.resolve(request.preset, given(request.model), given(request.training))
        job = submission.job(config)
        if earlier := made_before(session, key, request, job.id):
            return _reply(session, earlier)
        jobs.enqueue(session, job)
        hold_inputs(session, job)
        later.add_task(wake_worker, services.celery)
        return _reply(session, job.id)


@router.get("")
def list_jobs(paging: Annotated[JobPaging, Query()], services: ServicesDep) -> Page[JobReply]:
    """Newest first; with `status=queued`, in the order of the queue."""
    wanted = [Job.status == paging.status] if paging.status else []
    with services.store.transaction() as session:
        rows, more = page(session, Job, paging, *wanted, oldest_first=paging.status == "queued")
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
        jobs.resume(session, id)
        hold_inputs(session, job)
        later.add_task(wake_worker, services.celery)
        return _reply(session, id)


@router.delete("/{id}", status_code=204)
def delete_job(id: str, services: ServicesDep) -> None:
    with services.store.transaction() as session:
        retention.delete_job(session, find(session, Job, id).id)
    services.free_space()
