"""Finding one row or a page of them, and the shapes that all resources share."""

import math
from collections.abc import Sequence
from typing import Annotated, Generic, TypeVar

from fastapi import Query
from pydantic import BaseModel, ConfigDict, Field, computed_field
from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from api.errors import ApiError
from model_core.config import Strict
from workers.store.tables import ACTIVE, Checkpoint, Job, Resource

Row = TypeVar("Row", bound=Resource)
Item = TypeVar("Item")
Name = Annotated[str, Field(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f\x7f-\x9f]*$")]


class Reply(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    id: str
    created_at: float


class Validated(BaseModel):
    val_loss: float | None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def val_bpc(self) -> float | None:
        """The validation loss in bits per character."""
        return None if self.val_loss is None else self.val_loss / math.log(2)


class Page(BaseModel, Generic[Item]):
    data: Sequence[Item]
    has_more: bool


class Paging(Strict):
    after: str | None = Field(default=None, pattern=r"^[a-z]+_[0-9a-f]+$")
    limit: int = Field(default=100, ge=1, le=1000)


PagingDep = Annotated[Paging, Query()]


def find(session: Session, table: type[Row], id: str, param: str = "id", hold: bool = False) -> Row:
    """With `hold`, a transaction that has written keeps the row from being deleted."""
    row, lock = None, {"read": True} if hold else None
    if id.isidentifier():
        row = session.get(table, id, populate_existing=True, with_for_update=lock)
    if row is None:
        raise ApiError(404, f"There is no {table.__name__.lower()} {id[:80]!r}.", param)
    return row


def find_checkpoint(session: Session, id: str, param: str = "id") -> Checkpoint:
    """A job's id means its best checkpoint."""
    if id.startswith("job_"):
        job = find(session, Job, id, param)
        if job.best_checkpoint is None:
            soon = " yet; one comes within 30 s of training" if job.status in ACTIVE else ""
            raise ApiError(409, f"Job {id} is {job.status} and has no checkpoint{soon}.", param)
        id = job.best_checkpoint
    return find(session, Checkpoint, id, param)


def page(
    session: Session,
    table: type[Row],
    paging: Paging,
    *where: ColumnElement[bool],
    oldest_first: bool = False,
) -> tuple[Sequence[Row], bool]:
    """The rows, and whether there are more."""
    query = select(table).where(*where).order_by(table.id if oldest_first else table.id.desc())
    if paging.after:
        query = query.where(table.id > paging.after if oldest_first else table.id < paging.after)
    rows = session.scalars(query.limit(paging.limit + 1)).all()
    return rows[: paging.limit], len(rows) > paging.limit
