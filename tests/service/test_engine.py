"""Many requests at once."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from http.client import HTTPConnection

import pytest

from charloom.local import LocalModel
from tests.service.processes import eventually, refusal
from tests.texts import prose


def unread(service, stack, **body):
    """A request whose reply nobody reads."""
    connection = HTTPConnection(service.url.removeprefix("http://"))
    stack.callback(connection.close)
    headers = {"Authorization": f"Bearer {service.token}", "Content-Type": "application/json"}
    connection.request("POST", "/v1/generate", json.dumps(body), headers)
    connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)


def test_two_hundred_at_once_get_the_text_that_they_would_get_alone(service, prose_job):
    def ask(seed):
        return service.text(
            prose_job["id"], prompt=prose()[:seed], seed=seed, temperature=1, max_chars=30
        )

    with ExitStack() as stack, ThreadPoolExecutor(200) as pool:
        unread(service, stack, checkpoint=prose_job["id"], stream=True, max_chars=10**6, n=20)
        together = list(pool.map(ask, range(200)))
    assert together[::10] == list(map(ask, range(0, 200, 10)))

    service.text(prose_job["id"], n=50, temperature=1, max_chars=1000)
    eventually(lambda: service.metric('charloom_models{runtime="onnx"}'), 120)
    assert together[::10] == list(map(ask, range(0, 200, 10)))


def test_samples_from_both_lanes_are_those_of_one_decoder(service, names_job, tmp_path):
    path = tmp_path / "lanes.safetensors"
    path.write_bytes(service.http.get(f"/checkpoints/{names_job['id']}/file").content)
    fields = {"n": 301, "temperature": 1, "seed": 5}
    *_, done = LocalModel(path).stream_events(**fields)
    served = service.post("/generate", checkpoint=names_job["id"], **fields)["data"]
    assert [sample["text"] for sample in served] == [sample["text"] for sample in done.data["data"]]


def test_the_queue_is_bounded_and_work_ends_when_clients_leave(service, prose_job):
    endless = {"checkpoint": prose_job["id"], "max_chars": 10**6, "check_copies": False}
    with ExitStack() as stack:
        for number in range(256):
            unread(service, stack, **endless, stream=number % 2 == 0)
        eventually(lambda: service.metric("charloom_streams") == 256)
        reply = service.http.post("/generate", json=endless)
        refusal(reply, 429)
        assert reply.headers["Retry-After"]
    eventually(lambda: service.metric("charloom_streams") == 0)


def test_log_probabilities_and_loops(service, prose_job):
    (sample,) = service.post("/generate", checkpoint=prose_job["id"], logprobs=2)["data"]
    (score,) = service.post("/score", checkpoint=prose_job["id"], texts=[sample["text"]])["data"]
    assert [odds["logprob"] for odds in sample["logprobs"]] == pytest.approx(
        score["logprobs"], abs=1e-3
    )
    assert "".join(next(iter(odds["top"])) for odds in sample["logprobs"]) == sample["text"]
    start, length = sample["loop"].values()
    assert sample["text"][start + length :] == sample["text"][start:-length]
