import json
import math
from contextlib import closing
from http.client import HTTPConnection

import pytest

from tests.service.processes import TINY, eventually, refusal
from tests.texts import names, prose


@pytest.mark.parametrize(
    ("fields", "status", "param"),
    [
        ({"dataset": "ds_missing"}, 404, "dataset"),
        ({"dataset": "\0\ud800"}, 404, "dataset"),
        ({"init_from": "ckpt_missing"}, 404, "init_from"),
        ({"validation_dataset": "ds_missing"}, 404, "validation_dataset"),
        ({"preset": "huge"}, 400, "preset"),
        ({"colour": 1}, 400, "colour"),
        ({"model": {"depth": 1}}, 400, "model.depth"),
        ({"model": {"layers": 0}}, 400, "model.layers"),
        ({"model": {"width": 100, "heads": 3}}, 400, "model.heads"),
        ({"model": {"width": 4096, "layers": 64}}, 400, "model"),
        ({"preset": "glu", "model": {"memory": 8}}, 400, "model.memory"),
        (
            {"model": {"compression": "max", "compression_loss": "bptt"}},
            400,
            "model.compression_loss",
        ),
        ({"model": {"compression_loss": "none"}}, 400, "model.compression_loss"),
        ({"preset": "xl", "model": {"compression": "mean"}}, 400, "model.compression"),
        ({"training": {"steps": 5, "seconds": 5}}, 400, "training.seconds"),
        ({"training": {"learning_rate": math.nan}}, 400, "training.learning_rate"),
        ({"training": {"sample_prompt": "é"}}, 400, "training.sample_prompt"),
        ({"training": {"unroll": 2}}, 400, "training.unroll"),
    ],
)
def test_impossible_jobs_are_refused_before_they_are_queued(
    service, prose_job, fields, status, param
):
    before = service.get("/jobs", limit=1)["data"][0]["id"]
    body = json.dumps({"dataset": prose_job["dataset"]} | fields)
    response = service.http.post(
        "/jobs", content=body, headers={"Content-Type": "application/json"}
    )
    assert refusal(response, status)["param"] == param
    assert service.get("/jobs", limit=1)["data"][0]["id"] == before


@pytest.mark.parametrize(
    ("request_", "status", "param"),
    [
        ({"files": {"file": ("a.txt", b"")}}, 400, "file"),
        ({"files": {"file": ("a.txt", b"%PDF-1.7\n")}}, 400, "file"),
        ({"files": {"other": ("a.txt", b"text")}}, 400, "other"),
        ({"files": {"file": ("a.txt", b"text")}, "data": {"unit": "word"}}, 400, "unit"),
        ({"files": {"file": ("a.txt", b"text")}, "data": {"encoding": "zip"}}, 400, "encoding"),
        ({"files": {"file": ("a.txt", b"text")}, "data": {"colum": "a"}}, 400, "colum"),
        ({"files": {"file": ("a.csv", b"a,b\n1,2\n")}}, 400, "column"),
        ({"json": {"file": "text"}}, 400, "file"),
    ],
)
def test_bad_uploads_leave_nothing_behind(service, request_, status, param):
    assert refusal(service.http.post("/datasets", **request_), status)["param"] == param
    assert not list((service.home / "blobs/drafts").iterdir())


@pytest.mark.parametrize("path", ["/v1/datasets", "/v1/score"])
def test_an_oversized_request_is_refused_before_its_body_is_sent(service, path):
    with closing(HTTPConnection(service.url.removeprefix("http://"), timeout=10)) as connection:
        headers = {"Authorization": f"Bearer {service.token}", "Content-Length": str(3 * 2**30)}
        connection.request("POST", path, headers=headers)
        assert connection.getresponse().status == 413


def test_the_reply_says_how_files_were_read(service):
    table = "Cafés\n\nid;Name\n1;Zoë's crêperie\n2;\n3;Café à côté\n"
    parts = [("file", ("a.csv", table.encode("cp1252"))), ("file", ("b.csv", b"name\nBo\n"))]
    dataset = service.http.post("/datasets", files=parts, data={"column": "name"}).json()
    assert dataset["preview"] == ["Zoë's crêperie", "Café à côté", "Bo"]
    assert (dataset["records"], dataset["characters"]) == (3, 27)
    how = {"encoding": "cp1252", "separator": ";", "column": "Name", "skipped": 3}
    assert dataset["files"][0].items() >= how.items()
    assert dataset["sha256"] == service.upload("\n".join(dataset["preview"]), unit="line")["sha256"]


def test_events_resume_without_gap_or_repeat(service, prose_job):
    events = list(service.events(prose_job["id"]))
    assert {name for _, name, _ in events} >= {"status", "metrics", "sample", "checkpoint"}
    statuses = [data["status"] for _, name, data in events if name == "status"]
    assert statuses == ["queued", "running", "succeeded"]
    assert list(service.events(prose_job["id"], after=events[4][0])) == events[5:]


def test_lists_are_paged(service, prose_job):
    path = f"/jobs/{prose_job['id']}/checkpoints"
    first = service.get(path, limit=5)
    rest = service.get(path, after=first["data"][-1]["id"])
    assert (first["has_more"], rest["has_more"]) == (True, False)
    assert [c["step"] for c in first["data"] + rest["data"]] == list(range(10, 121, 10))


def test_cancelling_sampling_and_deleting_beside_a_running_job(service):
    dataset = service.upload(prose())["id"]
    job, waiting = (service.submit(dataset, steps=10**6) for _ in range(2))
    assert service.text(service.wait_for(job, "checkpoint")["id"], max_chars=10)
    refusal(service.http.post("/generate", json={"checkpoint": waiting}), 409)
    refusal(service.http.delete(f"/jobs/{job}"), 409)
    refusal(service.http.delete(f"/datasets/{dataset}"), 409)
    assert service.post(f"/jobs/{waiting}/cancel")["status"] == "cancelled"
    assert service.http.delete(f"/jobs/{waiting}").status_code == 204

    service.post(f"/jobs/{job}/pause")
    step = service.finish(job, "paused")["step"]
    refusal(service.http.delete(f"/checkpoints/{service.checkpoints(job)[-1]['id']}"), 409)
    service.post(f"/jobs/{job}/resume")
    eventually(lambda: service.get(f"/jobs/{job}")["step"] > step)
    service.post(f"/jobs/{job}/cancel")
    step, checkpoints = service.finish(job, "cancelled")["step"], service.checkpoints(job)
    assert checkpoints[-1]["step"] == step
    assert service.text(checkpoints[-1]["id"], max_chars=10)

    assert service.http.delete(f"/jobs/{job}").status_code == 204
    assert service.http.delete(f"/datasets/{dataset}").status_code == 204
    stored = {path.name for path in (service.home / "blobs").glob("*/*")}
    assert not stored & {dataset, *(checkpoint["id"] for checkpoint in checkpoints)}


def test_a_diverging_job_fails_with_advice(service, prose_job):
    job = service.submit(prose_job["dataset"], steps=500, learning_rate=1e6, weight_decay=10)
    assert "lower learning_rate" in service.finish(job, "failed")["error"]


def test_an_overfitted_job_uses_its_best_checkpoint_and_marks_copies(service):
    lines = [f"{a} {b} {c}" for a, b, c in zip(*[iter(names(150))] * 3, strict=True)]
    dataset = service.upload("\n".join(lines), unit="line")["id"]
    model = TINY | {"context": 32}
    job = service.finish(service.submit(dataset, model=model, steps=400, keep_checkpoints=2))
    best, last = service.checkpoints(job["id"])
    assert (job["best_checkpoint"], last["step"]) == (best["id"], 400)
    assert service.post("/generate", checkpoint=job["id"])["checkpoint"] == best["id"]
    samples = service.post("/generate", checkpoint=last["id"], n=20, temperature=0.5, seed=0)[
        "data"
    ]
    assert [sample["copied"] for sample in samples] == [
        sample["text"] in lines for sample in samples
    ]
    assert any(sample["copied"] for sample in samples)


def test_fine_tuning_grows_the_vocabulary_and_remembers_what_came_before(service, names_job):
    accented = [name + "é" for name in names(60)]
    job = service.post(
        "/jobs",
        dataset=service.upload("\n".join(accented[:50]), unit="line")["id"],
        validation_dataset=service.upload("\n".join(accented[50:]), unit="line")["id"],
        init_from=names_job["id"],
        training={"steps": 10},
    )
    assert job["init_from"] == names_job["best_checkpoint"]
    assert job["model"] == names_job["model"] | {"context": 32}
    job = service.finish(job["id"])
    held_out = service.post("/score", checkpoint=job["id"], texts=accented[50:])["data"]
    total = sum(score["loss"] * (len(score["logprobs"]) + 1) for score in held_out)
    assert total / sum(len(name) + 1 for name in accented[50:]) == pytest.approx(job["val_loss"])
    assert service.text(job["id"], prompt="é") is not None
    old = names()[-1]
    reply = service.post("/generate", checkpoint=job["id"], prompt=old, stop=list("éklrmsdvtnbzp"))
    assert reply["data"][0]["copied"]
