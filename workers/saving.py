"""Saving a checkpoint: files first and the row last, so that a row stands for a whole one."""

import logging
import time
from contextlib import suppress

from obstore.exceptions import BaseError as RemoteError
from safetensors import SafetensorError
from sqlalchemy import update

from model_core.training import resuming
from model_core.training.events import CheckpointDue
from model_core.training.run import Run
from workers import jobs, retention
from workers.lease import Lease, LeaseLostError
from workers.store.store import RESUME_FILE, WEIGHTS_FILE, discard, keep, resume_key, weights_key
from workers.store.tables import Checkpoint, Event, Job, new_id

STORAGE_ERRORS = OSError, SafetensorError, RemoteError
PATIENCE_SECONDS = 1200
log = logging.getLogger(__name__)


def save(lease: Lease, run: Run, due: CheckpointDue) -> None:
    id = new_id("ckpt")
    keys = [weights_key(id), *([] if run.finished else [resume_key(id)])]
    try:
        _write_patiently(lease, run, id)
        _record(lease, run, due, id, keys)
    except (LeaseLostError, *STORAGE_ERRORS):
        with lease.store.transaction() as session:
            discard(session, keys)
        raise
    finally:
        with suppress(*STORAGE_ERRORS):  # the next sweep will
            lease.store.collect()


def _write_patiently(lease: Lease, run: Run, id: str) -> None:
    """While the disk is full or the bucket away, the work is held in memory and the job says so."""
    store, deadline = lease.store, time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            with store.create(weights_key(id)) as folder:
                run.trainer.checkpoint().save(folder / WEIGHTS_FILE)
            if not run.finished:
                with store.create(resume_key(id)) as folder:
                    resuming.save(run.trainer, folder / RESUME_FILE)
            return
        except STORAGE_ERRORS as error:
            began = time.monotonic()
            if run.stopped() or began > deadline:
                raise
            cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
            log.warning("%s cannot save: %s", lease.job, cause)
            with suppress(*STORAGE_ERRORS):
                store.blobs.delete(weights_key(id))
            lease.set(error=f"Waiting until a checkpoint can be saved: {cause}")
            time.sleep(2)
            run.excuse(time.monotonic() - began)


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
