"""Saving a checkpoint: files first and the row last, so that a row stands for a whole one."""

from contextlib import suppress
from functools import partial

from safetensors import SafetensorError
from sqlalchemy import update

from model_core.training import resuming
from model_core.training.events import CheckpointDue
from model_core.training.run import Run
from workers import jobs, retention
from workers.lease import Lease, LeaseLostError
from workers.patience import patiently
from workers.store.blobs import STORAGE_ERRORS
from workers.store.store import (
    RESUME_FILE,
    WEIGHTS_FILE,
    Store,
    discard,
    keep,
    resume_key,
    weights_key,
)
from workers.store.tables import Checkpoint, Event, Job, new_id

SAVING_ERRORS = *STORAGE_ERRORS, SafetensorError


def save(lease: Lease, run: Run, due: CheckpointDue) -> None:
    id = new_id("ckpt")
    keys = [weights_key(id), *([] if run.finished else [resume_key(id)])]
    try:
        write, goal = partial(_write, lease.store, run, id), "a checkpoint can be saved"
        run.excuse(patiently(write, SAVING_ERRORS, goal, lease, run.stopped)[1])
        _record(lease, run, due, id, keys)
    except (LeaseLostError, *SAVING_ERRORS):
        with lease.store.transaction() as session:
            discard(session, keys)
        raise
    finally:
        lease.store.collect()


def _write(store: Store, run: Run, id: str) -> None:
    try:
        with store.create(weights_key(id)) as folder:
            run.trainer.checkpoint().save(folder / WEIGHTS_FILE)
        if not run.finished:
            with store.create(resume_key(id)) as folder:
                resuming.save(run.trainer, folder / RESUME_FILE)
    except SAVING_ERRORS:
        with suppress(*STORAGE_ERRORS):
            store.blobs.delete(weights_key(id))
        raise


def _record(lease: Lease, run: Run, due: CheckpointDue, id: str, keys: list[str]) -> None:
    seconds, ours = run.seconds, Checkpoint.job == lease.job
    with lease.write(step=due.step, train_seconds=seconds, crashes=0, error=None) as session:
        older = update(Checkpoint).where(ours, Checkpoint.resumable).values(resumable=False)
        discard(session, map(resume_key, session.scalars(older.returning(Checkpoint.id)).all()))
        for key in keys:
            keep(session, key)
        job = session.get_one(Job, lease.job)
        row = {"id": id, "step": due.step, "val_loss": due.val_loss}
        inherited = {name: getattr(job, name) for name in ("name", "unit", "lineage", "parameters")}
        details = {"preset": job.config["preset"], "train_seconds": seconds} | inherited
        session.add(Checkpoint(job=job.id, resumable=not run.finished, **row, **details))
        session.add(Event(job=job.id, kind="checkpoint", step=due.step, data=row))
        retention.thin_out(session, job.id, run.config.keep_checkpoints)
        if run.finished:
            jobs.finish(session, lease.held)
