"""What must stay, and what may be deleted."""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, delete, select, update
from sqlalchemy.orm import Session

from workers.store.store import dataset_key, discard, resume_key, weights_key
from workers.store.tables import ACTIVE, UNFINISHED, Checkpoint, Dataset, Job


class InUseError(Exception):
    """An unfinished job needs what was to be deleted."""


def delete_job(session: Session, job: str) -> None:
    idle = (Job.id == job) & Job.status.not_in(ACTIVE)
    if not session.scalar(update(Job).where(idle).values(status="cancelled").returning(Job.id)):
        raise InUseError(f"Job {job} is queued or running; cancel it first.")
    if _needed(session, job):
        raise InUseError(f"An unfinished job fine-tunes a checkpoint of {job}; cancel it first.")
    _drop(session, Checkpoint.job == job)
    session.execute(delete(Job).where(Job.id == job))


def delete_checkpoint(session: Session, checkpoint: Checkpoint) -> None:
    if checkpoint.id in _needed(session, checkpoint.job):
        raise InUseError("An unfinished job starts or resumes from this checkpoint.")
    _drop(session, Checkpoint.id == checkpoint.id)


def delete_dataset(session: Session, dataset: Dataset) -> None:
    session.delete(dataset)
    discard(session, [dataset_key(dataset.id)])
    uses_it = (Job.dataset == dataset.id) | (Job.validation_dataset == dataset.id)
    if job := session.scalar(select(Job.id).where(uses_it, Job.status.in_(UNFINISHED))):
        raise InUseError(f"Job {job} still needs this dataset; cancel it first.")


def _drop(session: Session, which: ColumnElement[bool]) -> None:
    dropped = delete(Checkpoint).where(which).returning(Checkpoint.id, Checkpoint.resumable)
    for id, resumable in session.execute(dropped).all():
        discard(session, [weights_key(id), *[resume_key(id)] * resumable])


def _needed(session: Session, job: str | None) -> set[str]:
    """The job's checkpoints that an unfinished job starts or resumes from."""
    # Locked first, so that a job that is being queued meanwhile is either seen here or refused.
    session.execute(update(Checkpoint).where(Checkpoint.job == job).values(job=job))
    unfinished = Job.status.in_(UNFINISHED)
    resumed_from = select(Job.id).where(Job.id == job, unfinished).exists() & Checkpoint.resumable
    started_from = Checkpoint.id.in_(select(Job.init_from).where(unfinished))
    query = select(Checkpoint.id).where(Checkpoint.job == job, resumed_from | started_from)
    return set(session.scalars(query))


def thin_out(session: Session, job: str, keep: int) -> None:
    """Delete checkpoints beyond `keep`, never the best or the newest."""
    rows = session.execute(
        select(Checkpoint.id, Checkpoint.step).where(Checkpoint.job == job).order_by(Checkpoint.id)
    )
    steps = dict(rows.all())
    best = session.scalar(select(Job.best_checkpoint).where(Job.id == job))
    protected = _needed(session, job) | {best, max(steps)}
    dropped = []
    while len(steps) > keep and (spare := [id for id in steps if id not in protected]):
        gaps = dict(zip(steps, _gaps(list(steps.values())), strict=False))
        dropped.append(min(spare, key=gaps.__getitem__))
        del steps[dropped[-1]]
    _drop(session, Checkpoint.id.in_(dropped))


def _gaps(steps: Sequence[int]) -> list[int]:
    """The hole that each but the last would leave. Dropping the least keeps the rest spread out."""
    return [after - before for before, after in zip([0, *steps], steps[1:], strict=False)]
