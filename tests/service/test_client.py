import json
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from charloom import CharloomError, Client
from tests.service.processes import TINY


def test_steering_a_job_and_comparing(service, prose_job):
    with Client(service.url, service.token) as client:
        job = client.train(prose_job["dataset"], model=TINY, steps=1, devices=8)["id"]
        verbs = client.pause, client.resume, client.cancel
        assert [verb(job)["status"] for verb in verbs] == ["paused", "queued", "cancelled"]
        with pytest.raises(CharloomError, match="cancelled"):
            client.wait(job)

        vary = {"feed_forward": ["relu", "geglu"]}
        experiment = client.compare(prose_job["dataset"], vary, seeds=1, model=TINY, steps=2)
        assert [row["runs"] for row in client.results(experiment["id"])["results"]] == [1, 1]


@contextmanager
def proxy(statuses):
    """It ends the stream after each event. Its second answer, and any past the last, is 502."""
    turns = iter(range(100))

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            seen = int(self.headers["Last-Event-ID"])
            if next(turns) == 1 or seen == len(statuses):
                return self.send_error(502)
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            data = json.dumps({"status": statuses[seen]})
            self.wfile.write(f"id: {seen + 1}\nevent: status\ndata: {data}\n\n".encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def test_following_outlasts_cuts_but_not_a_long_outage():
    statuses = ["queued", "running", "succeeded"]
    with proxy(statuses) as url, Client(url, "token") as client:
        assert [event.data["status"] for event in client.follow("job_1")] == statuses
    with (
        proxy(statuses[:2]) as url,
        Client(url, "token", patience=0.5) as client,
        pytest.raises(CharloomError, match="502"),
    ):
        list(client.follow("job_1"))
