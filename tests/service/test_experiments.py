import csv

import pytest

from tests.service.processes import CHARLOOM, TINY, eventually, refusal, running


def start(service, dataset, vary, steps=20, **fields):
    training = {"steps": steps, "batch_size": 4, "weight_decay": 1}
    body = {"dataset": dataset, "model": TINY, "training": training, "vary": vary} | fields
    return service.http.post("/experiments", json=body)


def ended(service, experiment):
    path = f"/experiments/{experiment.json()['id']}"
    eventually(lambda: service.get(path)["status"] not in ("queued", "running"))
    return service.get(path)


def test_a_failed_setting_does_not_lose_the_rest(service, prose_job):
    vary = {"learning_rate": [1e-5, 1e6, 0.02]}
    reply = ended(service, start(service, prose_job["dataset"], vary, seeds=2))
    good, slow, failed = reply["results"]
    assert reply["status"] == "succeeded"
    assert [row["verdict"] for row in reply["results"]] == ["best", "worse", None]
    assert (good["label"], slow["runs"], len(failed["errors"])) == ("learning_rate=0.02", 2, 2)

    jobs = [service.get(f"/jobs/{id}") for id in good["jobs"]]
    assert [job["training"]["seed"] for job in jobs] == [0, 1]
    assert good["val_loss"] == pytest.approx(sum(job["val_loss"] for job in jobs) / 2)
    assert good["low"] < good["val_loss"] < good["high"]
    rows = csv.DictReader(service.http.get(f"/experiments/{reply['id']}/csv").text.splitlines())
    assert [row["val_loss"] for row in rows] == [str(good["val_loss"]), str(slow["val_loss"]), ""]


def test_its_jobs_spread_over_workers_and_are_cancelled_and_deleted_with_it(service, prose_job):
    vary = [{"feed_forward": "relu"}, {"model.feed_forward": "geglu", "layers": 2}]
    experiment = start(service, prose_job["dataset"], vary, steps=10**6)
    path = f"/experiments/{experiment.json()['id']}"
    refusal(service.http.delete(path), 409)
    jobs = [id for row in experiment.json()["results"] for id in row["jobs"]]

    def statuses():
        return [service.get(f"/jobs/{id}")["status"] for id in jobs]

    with running([CHARLOOM, "worker"], env=service.env):
        eventually(lambda: statuses().count("running") == 2)
        service.post(f"{path}/cancel")
        assert ended(service, experiment)["status"] == "cancelled"
    assert statuses() == ["cancelled"] * 6
    assert service.http.delete(path).status_code == 204
    refusal(service.http.get(f"/jobs/{jobs[0]}"), 404)


@pytest.mark.parametrize(
    ("vary", "words"),
    [
        ({"feed_forward": ["relu"]}, "from 2 to"),
        ({"feed_forward": ["relu", "relu"]}, "twice"),
        ({"feed_forward": ["relu", "tanh"]}, "feed_forward"),
        ({"=cmd": [1, 2]}, "No such field"),
        ({"heads": [2, 5]}, "do not divide"),
        ({"seed": [1, 2]}, "seeds"),
    ],
)
def test_one_bad_setting_queues_nothing(service, prose_job, vary, words):
    before = service.get("/jobs", limit=1)["data"][0]["id"]
    assert words in refusal(start(service, prose_job["dataset"], vary), 400)["message"]
    assert service.get("/jobs", limit=1)["data"][0]["id"] == before
