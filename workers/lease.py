from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, select, update
from sqlalchemy.orm import Session

from workers.jobs import LEASE_SECONDS
from workers.store.database import Now
from workers.store.store import Store
from workers.store.tables import Job


class LeaseLostError(Exception):
    """The job has ended, or belongs to another worker now."""


@dataclass(frozen=True)
class Lease:
    """The right to write for one job, for as long as its fencing token is the newest."""

    store: Store
    job: str
    fence: int

    @property
    def held(self) -> ColumnElement[bool]:
        return (Job.id == self.job) & (Job.fence == self.fence) & (Job.status == "running")

    @contextmanager
    def write(self, **values: Any) -> Iterator[Session]:
        """Set fields of the job; it stays locked, and ours, until the transaction ends."""
        with self.store.transaction() as session:
            statement = update(Job).where(self.held).values(fence=self.fence, **values)
            if not session.scalar(statement.returning(Job.id)):
                raise LeaseLostError(self.job)
            yield session

    def set(self, **values: Any) -> None:
        with self.write(**values):
            pass

    def renew(self) -> bool:
        """Whether to train on."""
        try:
            with self.write(lease_until=Now() + LEASE_SECONDS) as session:
                return session.scalar(select(Job.stop_as).where(self.held)) is None
        except LeaseLostError:
            return False
