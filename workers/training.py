"""Training one claimed job: model_core's events on one side, fenced writes on the other."""

import logging
import time
from collections.abc import Callable
from dataclasses import asdict
from functools import partial

import torch
from obstore.exceptions import BaseError as RemoteError
from sqlalchemy import ColumnElement, delete, select
from sqlalchemy.exc import DBAPIError, InternalError, OperationalError
from sqlalchemy.orm import Session

from model_core.config import DeviceKind, JobConfig
from model_core.training.events import CheckpointDue
from model_core.training.launch import Launch
from model_core.training.run import DivergedError, Run
from workers import jobs
from workers.lease import Lease, LeaseLostError
from workers.patience import patiently
from workers.saving import save
from workers.store.tables import Checkpoint, Event, Job

log = logging.getLogger(__name__)
Ending = Callable[[Session, ColumnElement[bool]], None]


def train(lease: Lease, device: DeviceKind, threads: int, stopped: Callable[[], bool]) -> None:
    """Returns when the job has ended, been handed back, or been lost to another worker."""
    ending: Ending = jobs.release
    try:
        prepare, goal = partial(_prepare, lease, device, threads), "its data can be fetched"
        (launch, seconds), _ = patiently(prepare, (RemoteError,), goal, lease, stopped)
        with launch.trainer() as trainer:
            lease.set(device=f"{device} {str(trainer.dtype).removeprefix('torch.')}", error=None)
            _record(lease, Run(trainer, seconds, stopped))
    except LeaseLostError:
        log.warning("%s belongs to another worker now", lease.job)
        return
    except DivergedError as error:
        ending = partial(jobs.finish, error=str(error))
    except torch.OutOfMemoryError:
        advice = "The device ran out of memory with one row at a time. Try a smaller model."
        ending = partial(jobs.finish, error=advice)
    except (OperationalError, InternalError) as error:  # no fault of the job's
        log.warning("%s lost the database, and will resume: %s", lease.job, error.orig)
    except Exception as error:
        log.exception("%s crashed", lease.job)
        ending = partial(jobs.crash, cause=f"{type(error).__name__}: {error}")
    _end(lease, ending, stopped)


def _end(lease: Lease, ending: Ending, stopped: Callable[[], bool]) -> None:
    """A job that succeeded did so with its last checkpoint, and is no longer held."""
    while True:
        try:
            with lease.store.transaction() as session:
                return ending(session, lease.held)
        except DBAPIError:
            if stopped():  # its lease will run out
                return
            time.sleep(1)


def _prepare(lease: Lease, device: DeviceKind, threads: int) -> tuple[Launch, float]:
    store = lease.store
    with lease.write() as session:
        job = session.get_one(Job, lease.job)
        last = session.scalar(select(Checkpoint).filter_by(job=job.id, resumable=True))
        job.step, job.train_seconds = (last.step, last.train_seconds) if last else (0, 0.0)
        # The steps since the checkpoint will be taken, and reported, again.
        session.execute(delete(Event).where(Event.job == job.id, Event.step > job.step))

    start, validation = last.id if last else job.init_from, job.validation_dataset
    launch = Launch(
        config=JobConfig.model_validate(job.config),
        device=device,
        threads=threads,
        corpus=store.corpus(job.dataset).folder,
        validation=store.corpus(validation).folder if validation else None,
        weights=store.weights(start) if start else None,
        resume_state=store.resume_state(last.id) if last else None,
    )
    return launch, job.train_seconds


def _record(lease: Lease, run: Run) -> None:
    for event in run:
        if isinstance(event, CheckpointDue):
            save(lease, run, event)
            continue
        kind = type(event).__name__.lower()
        with lease.write(step=event.step, train_seconds=run.seconds) as session:
            session.add(Event(job=lease.job, kind=kind, step=event.step, data=asdict(event)))
