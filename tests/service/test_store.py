"""The queue's rules, on both databases."""

from concurrent.futures import ThreadPoolExecutor, wait

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import select, update

from api.resources import find
from model_core.config import Hardware
from workers import jobs, retention
from workers.lease import Lease, LeaseLostError
from workers.settings import Settings
from workers.store.blobs import Blobs
from workers.store.database import connect
from workers.store.store import Store, keep
from workers.store.tables import Base, Checkpoint, Garbage, Job, new_id

CPU = Hardware(kind="cpu", name="", count=2, speed=1, memory=1)


@pytest.fixture(params=["sqlite", "postgresql"])
def store(request, tmp_path):
    url = request.getfixturevalue("postgres_url") if request.param == "postgresql" else None
    store = Store(Settings(home=tmp_path, database_url=url, storage_url=None))
    yield store
    store.engine.dispose()


def add_job(store, **fields):
    fields |= {"name": "", "dataset": "", "unit": "text", "lineage": [], "config": {}}
    with store.transaction() as session:
        jobs.enqueue(session, job := Job(id=new_id("job"), parameters=0, **fields))
    return job.id


def claim(store, hardware=CPU):
    with store.transaction() as session:
        claimed = jobs.claim(session, hardware)
    return claimed and Lease(store, *claimed)


def expire(store):
    with store.transaction() as session:
        session.execute(update(Job).values(lease_until=0))
        jobs.requeue_expired(session)


def read(store, job):
    with store.transaction() as session:
        return session.get(Job, job)


def test_the_migrations_build_the_tables(store):
    with store.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []


def test_each_job_is_claimed_once_oldest_first(store):
    ids = [add_job(store) for _ in range(30)]
    assert claim(store).job == ids[0]
    with ThreadPoolExecutor(6) as pool:
        leases = list(pool.map(claim, [store] * 40))
    assert sorted(lease.job for lease in leases if lease) == ids[1:]


def test_a_job_waits_for_the_devices_that_it_asked_for(store):
    gpu, four, two = (
        add_job(store, **f) for f in ({"device_kind": "cuda"}, {"devices": 4}, {"devices": 2})
    )
    assert (claim(store).job, claim(store)) == (two, None)
    cards = CPU.model_copy(update={"kind": "cuda", "count": 4})
    assert [claim(store, cards).job for _ in range(2)] == [gpu, four]


def test_a_blob_whose_row_never_came_is_swept_and_no_other(store, monkeypatch):
    for key in ("checkpoints/kept", "checkpoints/orphan"):
        with store.create(key) as folder:
            (folder / "file").touch()
    with store.transaction() as session:
        keep(session, "checkpoints/kept")
    (store.blobs.drafts / "of_a_killed_process").mkdir()
    monkeypatch.setattr("workers.store.blobs.LOCKING_SECONDS", -1)
    store.sweep()
    assert store.blobs.open("checkpoints/orphan").exists()  # its row may yet come

    with store.transaction() as session:
        session.execute(update(Garbage).values(due=0))
    with store.blobs.scratch() as in_use:
        store.sweep()
        assert set(store.blobs.root.glob("*/*")) == {
            in_use.parent,
            store.blobs.root / "checkpoints/kept",
        }
    with pytest.raises(TimeoutError), store.transaction() as session:
        keep(session, "checkpoints/orphan")


def test_a_blob_that_cannot_be_deleted_holds_up_no_other(store):
    (store.blobs.root / "a_file").touch()
    with store.create("checkpoints/old"):
        pass
    with store.transaction() as session:
        session.execute(update(Garbage).values(due=1))
        session.add(Garbage(key="a_file", due=0))
    for _ in range(2):
        store.collect()
    assert not (store.blobs.root / "checkpoints/old").exists()
    with store.transaction() as session:
        assert session.scalars(select(Garbage.key)).all() == ["a_file"]


def test_what_a_job_is_being_queued_on_cannot_be_deleted_meanwhile(store):
    facts = {"name": "", "lineage": [], "preset": "", "parameters": 0, "step": 0, "unit": ""}
    with store.transaction() as session:
        session.add(base := Checkpoint(id="ckpt_1", train_seconds=0, resumable=False, **facts))

    def delete():
        with store.transaction() as session:
            retention.delete_checkpoint(session, base)

    fields = {"name": "", "dataset": "", "unit": "", "lineage": [], "config": {}, "parameters": 0}
    with ThreadPoolExecutor() as pool:
        with store.transaction() as session:
            jobs.enqueue(session, Job(id="job_1", init_from=base.id, **fields))
            find(session, Checkpoint, base.id, hold=True)
            deleting = pool.submit(delete)
            wait([deleting], 0.3)
        assert isinstance(deleting.exception(), retention.InUseError)


def test_migrations_run_without_cascades_and_all_else_with_them(tmp_path, monkeypatch):
    seen = []

    def cascades(connection):
        return connection.exec_driver_sql("PRAGMA foreign_keys").scalar()

    monkeypatch.setattr(
        "alembic.command.upgrade", lambda c, _: seen.append(cascades(c.attributes["connection"]))
    )
    with connect(f"sqlite:///{tmp_path}/db").connect() as connection:
        assert (seen, cascades(connection)) == ([0], 1)


def test_a_worker_keeps_the_options_of_the_database_url(postgres_url):
    engine = connect(f"{postgres_url}&options=-c%20work_mem%3D7MB", idle_seconds=8)
    with engine.connect() as connection:
        names = "work_mem", "idle_in_transaction_session_timeout"
        assert [connection.exec_driver_sql(f"SHOW {n}").scalar() for n in names] == ["7MB", "8s"]
    engine.dispose()


def test_a_live_lease_holds_and_a_superseded_one_cannot_write(store):
    job, old = add_job(store), claim(store)
    with store.transaction() as session:
        jobs.requeue_expired(session)
    assert claim(store) is None
    assert old.renew()

    expire(store)
    new = claim(store)
    with pytest.raises(LeaseLostError), old.write(step=99):
        pass
    with store.transaction() as session:
        jobs.finish(session, old.held)
    assert (old.renew(), new.renew()) == (False, True)
    assert (read(store, job).status, read(store, job).step) == ("running", 0)


def test_a_job_that_keeps_crashing_fails_with_the_cause(store):
    job = add_job(store)
    for _ in range(jobs.MAX_CRASHES):
        assert claim(store)
        expire(store)
    assert read(store, job).status == "failed"
    assert "stopped answering" in read(store, job).error


def test_a_cancel_outranks_a_pause_and_survives_a_dead_worker(store):
    job, lease = add_job(store), claim(store)
    with store.transaction() as session:
        jobs.stop(session, Job.id == job, "cancelled")
        jobs.stop(session, Job.id == job, "paused")
    assert not lease.renew()
    expire(store)
    assert read(store, job).status == "cancelled"


def test_thinning_keeps_the_best_the_newest_and_a_spread(store):
    job, facts = add_job(store), {"name": "", "lineage": [], "preset": "", "parameters": 0}
    with store.transaction() as session:
        for step in range(1, 41):
            fields = {"val_loss": abs(step - 7), "train_seconds": 0, "unit": "", "resumable": False}
            session.add(Checkpoint(id=new_id("ckpt"), job=job, step=step, **fields, **facts))
            retention.thin_out(session, job, keep=5)
        steps = set(session.scalars(select(Checkpoint.step)))
    assert len(steps) == 5
    assert {7, 40} <= steps
    assert steps & set(range(15, 30))


def test_a_failed_save_leaves_nothing(tmp_path):
    blobs = Blobs(tmp_path)

    def save():
        with blobs.create("checkpoints/a") as folder:
            (folder / "half").write_text("written")
            raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        save()
    assert list(tmp_path.rglob("*")) == [tmp_path / "drafts"]
