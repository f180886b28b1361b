"""Charloom, Redis and PostgreSQL as real processes."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil
import pytest
from httpx_sse import EventSource

CHARLOOM = str(Path(sys.executable).with_name("charloom"))
TINY = {"layers": 1, "width": 32, "heads": 2, "ff_width": 32, "context": 16}


def program(name, *folders):
    found = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], *map(str, folders)]))
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return found


def eventually(check, seconds=60):
    began = time.monotonic()
    while not (result := check()):
        waited = time.monotonic() - began
        assert waited < seconds, "timed out"
        time.sleep(min(0.03 + waited / 10, 0.3))  # asking takes the cores that the work needs
    return result


def refusal(response, status):
    assert response.status_code == status, response.text
    error = response.json()["error"]
    assert error.keys() == {"message", "type", "param", "code"}
    return error


def gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@contextmanager
def running(command, **options):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, **options) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGINT)


class Service:
    """`charloom up` or `serve` on a free port, and shorthands for its API."""

    program, cwd = CHARLOOM, None

    def __init__(self, home, command="up", **settings):
        clean = {k: v for k, v in os.environ.items() if not k.startswith("CHARLOOM_")}
        ours = {f"CHARLOOM_{name.upper()}": str(value) for name, value in settings.items()}
        self.env = clean | {"CHARLOOM_HOME": str(home), "CHARLOOM_THREADS": "1"} | ours
        self.home, self.command = home, command.split()

    def __enter__(self):
        self.process = psutil.Popen(
            [self.program, *self.command, "--port", "0"],
            env=self.env,
            cwd=self.cwd,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        self.link = next(m[0] for line in self.process.stdout if (m := re.search(r"http\S+", line)))
        self.url = self.link.partition("/#")[0]
        self.token = (self.home / "token").read_text()
        self.http = httpx.Client(
            base_url=f"{self.url}/v1",
            headers={"Authorization": f"Bearer {self.token}"},
            timeout=60,
            limits=httpx.Limits(max_connections=None),
            trust_env=False,
        )
        return self

    def __exit__(self, *_):
        self.http.close()
        if self.process.poll() is None:
            self.interrupt()
        self.process.stdout.close()

    def interrupt(self):
        """Ctrl-C, as a terminal sends it."""
        os.killpg(self.process.pid, signal.SIGINT)
        return self.process.wait(40)

    def cli(self, *arguments, status=0):
        done = subprocess.run(
            [self.program, *map(str, arguments)],
            env=self.env,
            cwd=self.cwd,
            capture_output=True,
            text=True,
            timeout=90,
        )
        assert done.returncode == status, done.stderr
        return done

    def get(self, path, **params):
        return _json(self.http.get(path, params=params))

    def post(self, path, **body):
        return _json(self.http.post(path, json=body))

    def upload(self, text, name="text.txt", **fields):
        return _json(
            self.http.post("/datasets", files={"file": (name, text.encode())}, data=fields)
        )

    def submit(self, dataset, preset="auto", model=TINY, **training):
        training = {"batch_size": 8} | training
        return self.post("/jobs", dataset=dataset, preset=preset, model=model, training=training)[
            "id"
        ]

    def events(self, job, after=0):
        headers = {"Last-Event-ID": str(after)}
        with self.http.stream("GET", f"/jobs/{job}/events", headers=headers) as response:
            for event in EventSource(response).iter_sse():
                if event.data and event.event != "error":
                    yield int(event.id), event.event, json.loads(event.data)

    def wait_for(self, job, kind):
        return next(data for _, name, data in self.events(job) if name == kind)

    def finish(self, job, status="succeeded"):
        list(self.events(job))
        reply = self.get(f"/jobs/{job}")
        assert reply["status"] == status, reply["error"]
        return reply

    def checkpoints(self, job):
        return self.get(f"/jobs/{job}/checkpoints")["data"]

    def metric(self, name):
        lines = self.http.get(f"{self.url}/metrics").text.splitlines()
        return next(float(line.split()[-1]) for line in lines if line.startswith(f"{name} "))

    def text(self, checkpoint, **options):
        return self.post("/generate", checkpoint=checkpoint, **options)["data"][0]["text"]


def _json(response):
    assert response.is_success, response.text
    return response.json()
