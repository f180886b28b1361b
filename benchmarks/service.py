import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import Any

from charloom.client import Client
from charloom.replies import Job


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
            client = Client(*link.split("/#token="))
            while not client.get("/workers")["data"]:
                time.sleep(0.1)
            yield client, server.pid
        finally:
            server.terminate()
            server.wait()


def train(client: Client, **request: Any) -> Job:
    return client.wait(client.post("/jobs", **request)["id"])


def row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)
