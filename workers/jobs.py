"""Every change of a job's status. Each is conditional on the last, so none can race another."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Select, case, func, select, update
from sqlalchemy.orm import Session

from model_core.config import Hardware
from workers.store.database import Now
from workers.store.tables import Event, Heartbeat, Job, Status

LEASE_SECONDS = 10
MAX_CRASHES = 3
MAX_QUEUED = 10_000
# Less than a lease, so that a process frozen in a transaction does not hold up a takeover.
IDLE_SECONDS = 8


def enqueue(session: Session, job: Job) -> None:
    session.add(job)
    session.flush()
    _announce(session, job.id, job.status, None)


def next_for(hardware: Hardware) -> Select[str]:
    """The oldest queued job that a worker with this hardware can train."""
    fits = Job.device_kind.is_(None) | (Job.device_kind == hardware.kind)
    query = select(Job.id).where(Job.status == "queued", fits, Job.devices <= hardware.count)
    return query.order_by(Job.id).limit(1)


def claim(session: Session, hardware: Hardware) -> tuple[str, int] | None:
    """Returns the job's id and its new fencing token."""
    oldest = next_for(hardware)
    claimed = _change(
        session,
        Job.id == oldest.with_for_update(skip_locked=True).correlate(None).scalar_subquery(),
        status="running",
        fence=Job.fence + 1,
        lease_until=Now() + LEASE_SECONDS,
    )
    return claimed[0] if claimed else None


def stop(session: Session, which: ColumnElement[bool], status: Status) -> None:
    """Cancel or pause. A running job is only asked to: its trainer saves first."""
    _lock(session, which)
    waiting = Job.status.in_({"queued", "paused"} - {status})
    _change(session, which & waiting, status=status)
    running = (Job.status == "running") & Job.stop_as.is_distinct_from("cancelled")
    session.execute(update(Job).where(which, running).values(stop_as=status))


def resume(session: Session, job: str) -> None:
    """Queue a stopped job again, or withdraw the request to stop a running one."""
    session.execute(update(Job).where(Job.id == job).values(stop_as=None))
    stopped = (Job.id == job) & Job.status.in_(["paused", "cancelled", "failed"])
    _change(session, stopped, status="queued", error=None, crashes=0)


def finish(session: Session, which: ColumnElement[bool], error: str | None = None) -> None:
    _change(session, which, status="failed" if error else "succeeded", error=error)


def release(session: Session, which: ColumnElement[bool]) -> None:
    """Hand back an unfinished job: to the queue, unless it was asked to stop."""
    _change(session, which, status=func.coalesce(Job.stop_as, "queued"), error=None)


def crash(session: Session, which: ColumnElement[bool], cause: str) -> None:
    """Like `release`, but a job that keeps crashing without progress fails."""
    hopeless = (Job.crashes + 1 >= MAX_CRASHES) & Job.stop_as.is_(None)
    _change(
        session,
        which,
        status=case((hopeless, "failed"), else_=func.coalesce(Job.stop_as, "queued")),
        error=case((hopeless, f"Gave up after {MAX_CRASHES} attempts. {cause}")),
        crashes=Job.crashes + 1,
    )


def requeue_expired(session: Session) -> None:
    expired = (Job.status == "running") & (Job.lease_until < Now())
    crash(session, expired, "The worker stopped answering.")


def count_queued(session: Session, *which: ColumnElement[bool]) -> int:
    return session.execute(select(func.count()).where(Job.status == "queued", *which)).scalar_one()


def queue_positions(session: Session, jobs: list[str]) -> dict[str, int]:
    """Of these queued jobs, and of those between them."""
    if not jobs:
        return {}
    between = select(Job.id).where(Job.status == "queued", Job.id.between(min(jobs), max(jobs)))
    first = count_queued(session, Job.id < min(jobs)) + 1
    return {job: at for at, job in enumerate(session.scalars(between.order_by(Job.id)), first)}


def live_workers(session: Session) -> Sequence[Heartbeat]:
    alive = select(Heartbeat).where(Heartbeat.alive_until > Now())
    return session.scalars(alive.order_by(Heartbeat.id)).all()


def live_hardware(session: Session) -> list[Hardware]:
    return [Hardware.model_validate(worker.hardware) for worker in live_workers(session)]


def _lock(session: Session, which: ColumnElement[bool]) -> None:
    """For a change in two statements. SQLite has locked everything from the first one on."""
    session.execute(select(Job.id).where(which).order_by(Job.id).with_for_update())


def _change(session: Session, which: ColumnElement[bool], **values: Any) -> list[tuple[str, int]]:
    statement = update(Job).where(which).values(stop_as=None, **values)
    changed = session.execute(
        statement.returning(Job.id, Job.fence, Job.status, Job.error),
        execution_options={"synchronize_session": False},
    ).all()
    for job, _, status, error in changed:
        _announce(session, job, status, error)
    return [(job, fence) for job, fence, _, _ in changed]


def _announce(session: Session, job: str, status: Status, error: str | None) -> None:
    session.add(Event(job=job, kind="status", data={"status": status, "error": error}))
