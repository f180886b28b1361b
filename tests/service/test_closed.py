"""What a stranger, another site or a careless program gets."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from schemathesis import GenerationMode

from tests.service.processes import TINY, Service, eventually, refusal
from tests.service.test_formats import FORMATS


def test_all_but_health_and_the_page_needs_the_token(service):
    paths = service.http.get(f"{service.url}/openapi.json").json()["paths"]
    routes = {(method, path) for path in paths for method in paths[path]}
    health = {("get", "/health"), ("get", "/health/ready")}
    assert len(routes) > 30
    with httpx.Client(base_url=service.url, trust_env=False) as stranger:
        for path in ("/", "/static/app.js", "/health", "/health/ready"):
            eventually(lambda path=path: stranger.get(path).status_code == 200)
        for method, path in routes - health | {("get", "/openapi.json"), ("get", "/unknown")}:
            for headers in ({}, {"Authorization": "Bearer wrong"}):
                refusal(stranger.request(method, path, headers=headers), 401)
    assert service.url.startswith("http://127.0.0.1:")
    assert (service.home / "token").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.example"},
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
    ids=str,
)
def test_foreign_hosts_and_origins_get_nowhere(service, headers):
    for path in ("/", "/v1/jobs"):
        refusal(service.http.get(service.url + path, headers=headers), 403)
    assert service.http.get("/jobs", headers={"Origin": service.url}).is_success


def test_a_submission_that_is_sent_again_makes_one_job(service, prose_job):
    body = {"dataset": prose_job["dataset"], "model": TINY, "training": {"steps": 1}}

    def send(body):
        return service.http.post("/jobs", json=body, headers={"Idempotency-Key": "once"})

    with ThreadPoolExecutor(4) as pool:
        (id,) = {reply.json()["id"] for reply in pool.map(send, [body] * 4)}
    newest, before = service.get("/jobs", limit=2)["data"]
    assert newest["id"] == id
    assert before["training"]["steps"] != 1
    refusal(send(body | {"name": "another"}), 409)


def test_workers_metrics_and_a_job_that_no_worker_can_take(service, prose_job):
    (worker, *_) = service.get("/workers")["data"]
    assert worker["hardware"]["count"] == 1
    job = service.submit(prose_job["dataset"], steps=1, devices=8)
    assert service.finish(service.submit(prose_job["dataset"], steps=1))
    waiting = service.get(f"/jobs/{job}")
    assert (waiting["status"], waiting["queue_position"], waiting["workers_alive"]) == (
        "queued",
        1,
        0,
    )
    assert service.metric('charloom_jobs{status="queued"}') == 1
    assert service.metric('charloom_reply_seconds_count{route="create_job",status="201"}') >= 2
    service.post(f"/jobs/{job}/cancel")


def test_no_request_that_schemathesis_makes_up_gets_a_5xx(tmp_path):
    shutil.copytree(FORMATS / "1/home", tmp_path / "home")
    with Service(tmp_path / "home", "serve") as service:
        refusal(service.http.get(f"{service.url}/health/ready"), 503)
        schema = schemathesis.openapi.from_dict(
            service.http.get(f"{service.url}/openapi.json").json()
        )
        job = service.get("/jobs", status="succeeded")["data"][0]
        real = {"checkpoint": job["id"], "dataset": job["dataset"]}
        # One would download an example from elsewhere; the other is 503 without a worker.
        skipped = "/v1/examples/{id}", "/health/ready"
        for operation in (found.ok() for found in schema.get_all_operations()):
            if operation.path in skipped:
                continue
            strategies = [operation.as_strategy(generation_mode=GenerationMode.POSITIVE)]
            if operation.body:
                strategies.append(operation.as_strategy(generation_mode=GenerationMode.NEGATIVE))
            for strategy in strategies:
                examples = 12 if operation.body else 4

                @settings(
                    max_examples=examples,
                    suppress_health_check=list(HealthCheck),
                    phases=[Phase.generate],
                )
                @given(strategy)
                def check(case):
                    if isinstance(body := case.body, dict):
                        body.update({name: id for name, id in real.items() if name in body})
                        if "completions" in case.path:
                            body["model"] = job["id"]
                        for name in ("n", "max_chars", "max_tokens"):
                            if isinstance(body.get(name), int | float):
                                body[name] = min(body[name], 20)
                    token = {"Authorization": f"Bearer {service.token}"}
                    reply = case.call(base_url=service.url, headers=token)
                    assert reply.status_code < 500, reply.text

                check()
