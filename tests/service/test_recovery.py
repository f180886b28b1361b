import signal

import pytest

from tests.service.cluster import Cluster
from tests.service.processes import eventually


@pytest.mark.parametrize(
    ("servers", "faults"),
    [
        (False, ["kill_while_saving", "fill_disk", "pause_and_resume"]),
        (True, ["freeze_worker", "restart_database", "restart_redis", "send_duplicates"]),
    ],
    ids=["sqlite", "redis and postgresql"],
)
def test_a_job_ends_with_the_weights_of_an_unbroken_one(tmp_path, servers, faults):
    with Cluster(tmp_path, servers) as cluster:
        job = cluster.submit()
        cluster.await_progress(job)
        for fault in faults:
            getattr(cluster, fault)(job)
            cluster.await_progress(job)
        assert cluster.outcome(job) == cluster.outcome(cluster.submit())
        claims = [data.get("status") for _, _, data in cluster.api.events(job)].count("running")
        assert claims >= 2


def test_a_hung_trainer_is_replaced_and_a_full_disk_is_waited_out(tmp_path):
    with Cluster(tmp_path, servers=True, workers=1, stall_seconds=8) as cluster:
        job = cluster.submit(steps=10**6)
        cluster.await_progress(job)
        hung = cluster.busy()[1]
        hung.send_signal(signal.SIGSTOP)
        eventually(lambda: not hung.is_running())
        cluster.await_progress(job)

        with cluster.full_disk():
            assert "Waiting until" in eventually(lambda: cluster.job(job)["error"])
        cluster.await_progress(job)
        assert cluster.job(job)["error"] is None


def test_a_worker_does_without_the_broker_and_saves_when_its_terminal_closes(tmp_path):
    with Cluster(tmp_path, servers=True, workers=1) as cluster:
        cluster.redis.stop()
        job = cluster.submit(steps=10**6, checkpoint_every=10**6)
        cluster.api.wait_for(job, "metrics")
        cluster.workers[0].send_signal(signal.SIGHUP)
        cluster.workers[0].wait(30)
        state = cluster.job(job)
        assert state["status"] == "queued"
        assert cluster.api.checkpoints(job)[-1]["step"] == state["step"] > 0
