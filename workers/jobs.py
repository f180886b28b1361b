"""Every change of a job's status. Each is one conditional statement, so none can race another."""

from typing import Any

from sqlalchemy import ColumnElement, case, func, select, update
from sqlalchemy.orm import Session

from workers.store.database import Now
from workers.store.tables import Event, Heartbeat, Job, Status

LEASE_SECONDS = 10
MAX_CRASHES = 3


def enqueue(session: Session, job: Job) -> None:
    session.add(job)
    session.flush()
    _announce(session, job.id, job.status, None)


def claim(session: Session) -> tuple[str, int] | None:
    """Take the oldest queued job; returns its id and its new fencing token."""
    oldest = select(Job.id).where(Job.status == "queued").order_by(Job.id).limit(1)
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
    _change(session, which, status=func.coalesce(Job.stop_as, "queued"))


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


def queue_positions(session: Session) -> dict[str, int]:
    queued = session.scalars(select(Job.id).where(Job.status == "queued").order_by(Job.id))
    return {job: position for position, job in enumerate(queued, start=1)}


def count_workers(session: Session) -> int:
    return session.execute(select(func.count()).where(Heartbeat.alive_until > Now())).scalar_one()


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
