import secrets
import time
from typing import Any, Literal

from sqlalchemy import (
    JSON,
    BigInteger,
    Double,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    ScalarSelect,
    String,
    select,
)
from sqlalchemy.orm import DeclarativeBase, Mapped, column_property, declared_attr, mapped_column

Status = Literal["queued", "running", "paused", "succeeded", "failed", "cancelled"]
ACTIVE: tuple[Status, ...] = ("queued", "running")
UNFINISHED: tuple[Status, ...] = (*ACTIVE, "paused")
Json = dict[str, Any]


def new_id(prefix: str) -> str:
    """Ids sort by age, which orders both the queue and the pages of a list."""
    return f"{prefix}_{time.time_ns() // 1000:014x}{secrets.token_hex(2)}"


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(column_0_label)s",
            "ix": "ix_%(column_0_N_label)s",
        }
    )
    type_annotation_map = {  # noqa: RUF012
        int: BigInteger,
        float: Double,
        Status: String,
        Json: JSON,
        list[str]: JSON,
        list[Json]: JSON,
    }


class Resource(Base):
    __abstract__ = True

    id: Mapped[str] = mapped_column(primary_key=True, sort_order=-1)
    created_at: Mapped[float] = mapped_column(default=time.time, sort_order=-1)


class Dataset(Resource):
    __tablename__ = "datasets"

    name: Mapped[str]
    unit: Mapped[str]
    characters: Mapped[int]
    records: Mapped[int]
    vocabulary_size: Mapped[int]
    rare_characters: Mapped[int]
    sha256: Mapped[str]
    preview: Mapped[list[str]]
    suggested_unit: Mapped[str | None]
    files: Mapped[list[Json]]


class Experiment(Resource):
    __tablename__ = "experiments"

    name: Mapped[str]
    dataset: Mapped[str]
    settings: Mapped[list[Json]]
    seeds: Mapped[int]


class Checkpoint(Resource):
    __tablename__ = "checkpoints"

    # None for one that was imported.
    job: Mapped[str | None] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"), index=True)
    name: Mapped[str]
    lineage: Mapped[list[str]]  # as of its job
    preset: Mapped[str]
    parameters: Mapped[int]
    step: Mapped[int]
    val_loss: Mapped[float | None]
    train_seconds: Mapped[float]
    unit: Mapped[str]
    resumable: Mapped[bool]


def _of_best(column: Mapped[Any], job: object) -> ScalarSelect[Any]:
    best_first = Checkpoint.val_loss.nulls_last(), Checkpoint.id.desc()
    query = select(column).where(Checkpoint.job == job).order_by(*best_first).limit(1)
    return query.correlate_except(Checkpoint).scalar_subquery()


class Job(Resource):
    __tablename__ = "jobs"
    __table_args__ = (Index(None, "status", "id"),)

    id: Mapped[str] = mapped_column(primary_key=True, sort_order=-2)
    name: Mapped[str]
    dataset: Mapped[str]
    unit: Mapped[str]
    validation_dataset: Mapped[str | None]
    init_from: Mapped[str | None]
    # The datasets that the weights have seen: this job's, then those of what it fine-tunes.
    lineage: Mapped[list[str]]
    config: Mapped[Json]
    parameters: Mapped[int]
    device_kind: Mapped[str | None]  # with `devices`, what a worker must have to take it
    devices: Mapped[int] = mapped_column(default=1)
    experiment: Mapped[str | None] = mapped_column(ForeignKey("experiments.id"), index=True)
    setting: Mapped[int | None]  # which of the experiment's

    status: Mapped[Status] = mapped_column(default="queued")
    stop_as: Mapped[Status | None]  # what a running job was asked to become
    step: Mapped[int] = mapped_column(default=0)
    train_seconds: Mapped[float] = mapped_column(default=0.0)
    device: Mapped[str | None]
    error: Mapped[str | None]

    fence: Mapped[int] = mapped_column(default=0)
    lease_until: Mapped[float | None]
    crashes: Mapped[int] = mapped_column(default=0)  # since the last checkpoint

    @declared_attr
    def best_checkpoint(cls) -> Mapped[str | None]:
        return column_property(_of_best(Checkpoint.id, cls.id))

    @declared_attr
    def val_loss(cls) -> Mapped[float | None]:
        return column_property(_of_best(Checkpoint.val_loss, cls.id))


class Event(Base):
    __tablename__ = "events"
    # Clients resume from an id, so SQLite must never give one out twice.
    __table_args__ = (
        Index(None, "job", "id"),
        Index(None, "job", "kind", "id"),
        {"sqlite_autoincrement": True},
    )

    id: Mapped[int] = mapped_column(BigInteger().with_variant(Integer, "sqlite"), primary_key=True)
    job: Mapped[str] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"))
    kind: Mapped[str]
    step: Mapped[int | None]
    data: Mapped[Json]


class Heartbeat(Base):
    __tablename__ = "heartbeats"

    id: Mapped[str] = mapped_column(primary_key=True)
    host: Mapped[str]
    hardware: Mapped[Json]
    job: Mapped[str | None]
    alive_until: Mapped[float]


class Garbage(Base):
    """Blobs to delete. One that is being made stands here until its row does."""

    __tablename__ = "garbage"

    key: Mapped[str] = mapped_column(primary_key=True)
    due: Mapped[float]


class Receipt(Base):
    """What the request with this `Idempotency-Key` made."""

    __tablename__ = "receipts"

    key: Mapped[str] = mapped_column(primary_key=True)
    request: Mapped[str]  # its hash
    resource: Mapped[str]
    created_at: Mapped[float] = mapped_column(default=time.time, index=True)
