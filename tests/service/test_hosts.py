"""Parts that share nothing but the three URLs."""

from tests.service.processes import CHARLOOM, Service, eventually, refusal, running
from tests.service.servers import Seaweed
from tests.texts import prose
from workers.settings import Settings
from workers.store.store import Store


def test_two_apis_and_a_worker_with_separate_folders(
    tmp_path, redis_url, postgres_url, monkeypatch
):
    urls = {
        "broker_url": redis_url,
        "database_url": postgres_url,
        "storage_url": "s3://bucket/data",
    }
    with Seaweed() as s3:
        for name, value in s3.environment.items():
            monkeypatch.setenv(name, value)
        first, second, worker = (Service(tmp_path / name, "serve", **urls) for name in "abc")
        with running([CHARLOOM, "worker"], env=worker.env), first, second:
            dataset = first.upload(prose())["id"]
            job = second.submit(dataset, steps=10**6, checkpoint_every=50)
            first.wait_for(job, "checkpoint")
            first.post(f"/jobs/{job}/pause")
            step = second.finish(job, "paused")["step"]
            second.post(f"/jobs/{job}/resume")
            eventually(lambda: first.get(f"/jobs/{job}")["step"] > step)
            first.post(f"/jobs/{job}/cancel")
            best = first.finish(job, "cancelled")["best_checkpoint"]
            assert first.text(job, max_chars=40) == second.text(job, max_chars=40)
            assert f"data/checkpoints/{best}/model.safetensors" in s3.keys("data")

            for path in (f"/jobs/{job}", f"/datasets/{dataset}"):
                assert first.http.delete(path).status_code == 204
            refusal(second.http.post("/generate", json={"checkpoint": best}), 404)
            assert s3.keys("data") == []
        for name in "bc":
            Store(Settings(home=tmp_path / name, **urls)).sweep()
            assert not list((tmp_path / name / "copies").glob("*/*"))
