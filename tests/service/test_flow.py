"""The main job through real processes, on both brokers."""

import signal

import pytest

from tests.service.processes import TINY, Service, eventually, gone
from tests.texts import prose


@pytest.fixture(params=["sqlite", "redis and postgresql"])
def backends(request):
    if request.param == "sqlite":
        return {}
    urls = {"broker_url": "redis_url", "database_url": "postgres_url"}
    return {name: request.getfixturevalue(fixture) for name, fixture in urls.items()}


def test_upload_train_stream_and_stop(tmp_path, backends):
    with Service(tmp_path, **backends) as service:
        dataset = service.upload(prose())["id"]
        presets = ["glu", "xl", "compressive"]
        references = [service.submit(dataset, preset, steps=5) for preset in presets]
        job = service.finish(service.submit(dataset, steps=100, checkpoint_every=5))
        for reference in references:
            assert len(service.text(service.finish(reference)["id"], max_chars=40)) == 40

        early, *_, late = service.checkpoints(job["id"])
        assert job["val_loss"] <= late["val_loss"] < early["val_loss"] / 2
        texts = [service.text(c["id"], prompt="It", max_chars=60) for c in (early, late) * 2]
        assert texts[0] == texts[2] != texts[1] == texts[3]
        assert texts[1].startswith(" is ")

        vary = {"width": [16, 32]}
        experiment = service.post(
            "/experiments", dataset=dataset, model=TINY, training={"steps": 3}, vary=vary, seeds=1
        )
        path = f"/experiments/{experiment['id']}"
        eventually(lambda: service.get(path)["status"] == "succeeded")
        assert service.get(path)["results"][0]["characters_per_second"] > 0
        assert service.http.delete(path).status_code == 204

        # Ctrl-C, with a job running and its events being read.
        endless = service.submit(dataset, steps=10**6)
        events = service.events(endless)
        next(event for event in events if event[1] == "metrics")
        children = service.process.children(recursive=True)
        assert len(children) >= 2
        assert service.interrupt() == 0
        assert all(map(gone, children))

    assert (tmp_path / "broker.db").exists() == (not backends)
    with Service(tmp_path, "serve", **backends) as service:
        waiting = service.get(f"/jobs/{endless}")
        assert (waiting["status"], waiting["queue_position"]) == ("queued", 1)
        assert waiting["workers_alive"] == 0
        assert service.checkpoints(endless)[-1]["step"] == waiting["step"] > 0
        assert service.text(late["id"], prompt="It", max_chars=60) == texts[1]


def test_nothing_outlives_a_killed_launcher(tmp_path, monkeypatch):
    monkeypatch.setenv("CELERY_BROKER_URL", "memory://")  # another program's
    with Service(tmp_path / "odd %41? name") as service:
        service.wait_for(service.submit(service.upload(prose())["id"], steps=10**6), "metrics")
        children = service.process.children(recursive=True)
        service.process.send_signal(signal.SIGKILL)
        service.process.wait()
        eventually(lambda: all(map(gone, children)))
