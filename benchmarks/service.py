import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import Any

from charloom.client import Client, Json


@contextmanager
def fresh_service() -> Iterator[tuple[Client, int]]:
    """`charloom up` on an empty data folder: a client for it, and the API's process id."""
    others = {key: value for key, value in os.environ.items() if not key.startswith("CHARLOOM_")}
    command = [sys.executable, "-m", "charloom", "up", "--port", "0"]
    with (
        TemporaryDirectory() as home,
        subprocess.Popen(
            command, env=others | {"CHARLOOM_HOME": home}, stdout=subprocess.PIPE, text=True
        ) as server,
    ):
        try:
            assert server.stdout
            link = next(line for line in server.stdout if "#token=" in line).split()[-1]
            yield Client(*link.split("/#token=")), server.pid
        finally:
            server.terminate()
            server.wait()


def train(client: Client, **request: Any) -> Json:
    id = client.post("/jobs", **request)["id"]
    for _ in client.follow(id):
        pass
    job = client.get(f"/jobs/{id}")
    assert job["status"] == "succeeded", job["error"]
    return job
