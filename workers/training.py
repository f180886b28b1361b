"""Training one claimed job: model_core's events on one side, fenced writes on the other."""

import logging
from collections.abc import Callable
from dataclasses import asdict
from functools import partial

import torch
from sqlalchemy import ColumnElement, delete, select, update
from sqlalchemy.orm import Session

from model_core import checkpoint as files
from model_core.config import JobConfig
from model_core.device import best_device
from model_core.text.split import make_split
from model_core.training.events import CheckpointDue, Metrics
from model_core.training.run import DivergedError, Run
from model_core.training.trainer import Trainer
from workers import jobs, retention
from workers.lease import Lease, LeaseLostError
from workers.store.store import RESUME_FILE, WEIGHTS_FILE, resume_key, weights_key
from workers.store.tables import Checkpoint, Event, Job, new_id

log = logging.getLogger(__name__)


def train(lease: Lease, stopped: Callable[[], bool]) -> None:
    """Returns when the job has ended, been handed back, or been lost to another worker."""
    ending: Callable[[Session, ColumnElement[bool]], None] = jobs.release
    try:
        _record(lease, _prepare(lease, stopped))
    except LeaseLostError:
        return
    except DivergedError as error:
        ending = partial(jobs.finish, error=str(error))
    except torch.OutOfMemoryError:
        advice = "The device ran out of memory. Try a smaller batch_size or model."
        ending = partial(jobs.finish, error=advice)
    except Exception as error:
        log.exception("%s crashed", lease.job)
        ending = partial(jobs.crash, cause=f"{type(error).__name__}: {error}")
    # A job that succeeded did so with its last checkpoint, and is no longer held.
    with lease.store.transaction() as session:
        ending(session, lease.held)


def _prepare(lease: Lease, stopped: Callable[[], bool]) -> Run:
    store = lease.store
    with lease.write() as session:
        job = session.get_one(Job, lease.job)
        last = session.scalar(select(Checkpoint).filter_by(job=job.id, resumable=True))
        job.step, job.train_seconds = (last.step, last.train_seconds) if last else (0, 0.0)
        # The steps since the checkpoint will be taken, and reported, again.
        session.execute(delete(Event).where(Event.job == job.id, Event.step > job.step))

    config = JobConfig.model_validate(job.config)
    validation = store.corpus(job.validation_dataset) if job.validation_dataset else None
    split = make_split(store.corpus(job.dataset), config.training.validation_fraction, validation)
    start = last.id if last else job.init_from
    base = files.Checkpoint.load(store.weights(start)) if start else None
    trainer = Trainer(config, split, best_device(), base)
    if last:
        trainer.load_resume_state(store.resume_state(last.id))
    lease.set(device=f"{trainer.device.type} {str(trainer.dtype).removeprefix('torch.')}")
    return Run(trainer, job.train_seconds, stopped)


def _record(lease: Lease, run: Run) -> None:
    for event in run:
        if isinstance(event, CheckpointDue):
            _save(lease, run, event)
            continue
        kind = "metrics" if isinstance(event, Metrics) else "sample"
        with lease.write(step=event.step, train_seconds=run.seconds) as session:
            session.add(Event(job=lease.job, kind=kind, step=event.step, data=asdict(event)))


def _save(lease: Lease, run: Run, due: CheckpointDue) -> None:
    """Files first and the row last, so that a row always stands for a whole checkpoint."""
    store, id = lease.store, new_id("ckpt")
    with store.blobs.create(weights_key(id)) as folder:
        run.trainer.checkpoint().save(folder / WEIGHTS_FILE)
    if not run.finished:
        with store.blobs.create(resume_key(id)) as folder:
            run.trainer.save_resume_state(folder / RESUME_FILE)

    seconds, ours = run.seconds, Checkpoint.job == lease.job
    try:
        with lease.write(step=due.step, train_seconds=seconds, crashes=0) as session:
            older = update(Checkpoint).where(ours, Checkpoint.resumable).values(resumable=False)
            superseded = list(session.scalars(older.returning(Checkpoint.id)))
            row = {"id": id, "step": due.step, "val_loss": due.val_loss}
            unit = session.get_one(Job, lease.job).unit
            details = {"train_seconds": seconds, "unit": unit, "resumable": not run.finished}
            session.add(Checkpoint(job=lease.job, **row, **details))
            session.add(Event(job=lease.job, kind="checkpoint", step=due.step, data=row))
            dropped = retention.thin_out(session, lease.job, run.config.keep_checkpoints)
            if run.finished:
                jobs.finish(session, lease.held)
    except LeaseLostError:
        store.delete_checkpoint_files([id])
        raise
    store.blobs.delete(*map(resume_key, superseded))
    store.delete_checkpoint_files(dropped)
