"""Sampling and scoring through HTTP, beside llama.cpp and labml-nn. `make peers` first.

Usage: python -m benchmarks.sampling FOLDER [--llama-python .venv/peers/bin/python]

FOLDER holds the corpora that docs/benchmarks.md names.
"""

import argparse
import json
import random
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path
from statistics import median, quantiles
from threading import local
from typing import Any, NamedTuple

import psutil

from benchmarks.peers import annotated
from benchmarks.service import fresh_service, row
from charloom.client import Client

PROMPT, LENGTH, STREAMS = 16, 128, 32
# Layers, width, heads, feed-forward width; seconds of training.
SHAPES = {"0.8M": ((4, 128, 4, 352), 30), "10.7M": ((6, 384, 6, 1024), 90)}


class Timed(NamedTuple):
    first: float
    counted: int  # characters up to where a loop repeats


class Bench:
    def __init__(self, client: Client, text: str) -> None:
        self.client, self.text, self.random = client, text, random.Random(0)
        self.pool, self.own = ThreadPoolExecutor(200), local()

    def ask(self, checkpoint: str, **fields: Any) -> Timed:
        """A prompt that was never sent before. httpx would cost more than the server does."""
        if time.monotonic() > getattr(self.own, "kept_until", 0):
            self.own.http = HTTPConnection(self.client.url.removeprefix("http://"))
        start = self.random.randrange(len(self.text) - PROMPT)
        body = {"checkpoint": checkpoint, "prompt": self.text[start : start + PROMPT]}
        body |= {"max_chars": LENGTH, "stream": True, "check_copies": False} | fields
        token = self.client.http.headers["Authorization"]
        headers = {"Authorization": token, "Content-Type": "application/json"}
        began = time.perf_counter()
        self.own.http.request("POST", "/v1/generate", json.dumps(body).encode(), headers)
        reply = self.own.http.getresponse()
        assert reply.status == 200, reply.read()
        reply.readline()
        first = time.perf_counter() - began
        loop = json.loads(reply.read().rpartition(b"data: ")[2])["data"][0]["loop"]
        self.own.kept_until = time.monotonic() + 2
        return Timed(first, loop["start"] + loop["length"] if loop else LENGTH)

    def speed(self, checkpoint: str, streams: int, each: int, **fields: Any) -> float:
        def stream(_: int) -> int:
            return sum(self.ask(checkpoint, **fields).counted for _ in range(each))

        began = time.perf_counter()
        return sum(self.pool.map(stream, range(streams))) / (time.perf_counter() - began)

    def warm(self, checkpoint: str, requests: int) -> None:
        """Until it runs on ONNX Runtime, and then some more, from which it learns to draft."""
        before = self.fast_models()
        self.speed(checkpoint, 4, 2, temperature=0.8)
        while self.fast_models() == before:
            self.ask(checkpoint, temperature=0.8)
            time.sleep(1)
        self.speed(checkpoint, 4, requests // 4, temperature=0.8)

    def fast_models(self) -> str:
        lines = self.client.http.get(f"{self.client.url}/metrics").text.splitlines()
        return next(line for line in lines if 'runtime="onnx"' in line)

    def trained(self, dataset: str, **fields: Any) -> str:
        return self.client.wait(self.client.train(dataset, **fields)["id"])["best_checkpoint"] or ""


def against_llama(bench: Bench, dataset: str, python: str) -> list[str]:
    checkpoints = []
    for name, (shape, seconds) in SHAPES.items():
        model = dict(zip(("layers", "width", "heads", "ff_width"), shape, strict=True))
        model |= {"context": 256, "local_layers": 0}
        checkpoint = bench.trained(dataset, model=model, seconds=seconds, validation_fraction=0.005)
        row(
            f"{name}, first character, never loaded",
            "",
            f"{1000 * bench.ask(checkpoint).first:.0f} ms",
        )
        bench.warm(checkpoint, 200)
        for streams, each in ((1, 40), (STREAMS, 3)):
            script = Path(__file__).parent / "peers/llamacpp.py"
            command = [python, "-P", script, *map(str, (*shape, streams, PROMPT, LENGTH))]
            theirs = float(subprocess.run(command, capture_output=True, check=True).stdout)
            ours = [bench.speed(checkpoint, streams, each, temperature=t) for t in (0, 0.8)]
            ratios = "; ".join(f"{speed:,.0f} ({speed / theirs:.1f}x)" for speed in ours)
            row(f"{name}, {streams} at once: greedy; at 0.8", f"llama.cpp {theirs:,.0f}", ratios)
        checkpoints.append(checkpoint)
    return checkpoints


def latencies(bench: Bench, dataset: str, checkpoint: str, server: psutil.Process) -> None:
    client = bench.client
    idle = median(bench.ask(checkpoint).first for _ in range(50))
    job = client.train(dataset, seconds=600)["id"]
    next(event for event in client.follow(job) if event.name == "metrics")
    busy = quantiles([bench.ask(checkpoint).first for _ in range(100)], n=20)[-1]
    client.post(f"/jobs/{job}/cancel")
    list(client.follow(job))
    row(
        "First character: median; p95 beside a job",
        "",
        f"{1000 * idle:.1f} ms; {1000 * busy:.0f} ms",
    )

    marks, written = [(time.perf_counter(), 0, 0)], 0
    for piece in client.stream(checkpoint, max_chars=100_000, temperature=1):
        written += len(piece)
        marks.append((time.perf_counter(), written, server.memory_info().rss))
    tenth = len(marks) // 10
    spans = (marks[1], marks[tenth]), (marks[-tenth], marks[-1])
    ends = (f"{1e6 * (b[0] - a[0]) / (b[1] - a[1]):.0f} µs, {b[2] / 1e6:.0f} MB" for a, b in spans)
    row("A character early in 100,000; late", "", "; ".join(ends))
    speed = bench.speed(checkpoint, 200, 1, temperature=0.8)
    row("200 at once", "", f"{speed:,.0f}, {server.memory_info().rss / 1e6:.0f} MB")


def names(bench: Bench, path: Path) -> None:
    checkpoint = bench.trained(
        bench.client.upload(path, unit="line")["id"], epochs=4, model={"layers": 3, "width": 96}
    )
    began = time.perf_counter()
    texts = [s["text"] for s in bench.client.generate(checkpoint, n=100_000, temperature=1)]
    written = time.perf_counter()
    bench.client.score(checkpoint, texts)
    seconds = f"{written - began:.1f} s; {time.perf_counter() - written:.1f} s"
    row("100,000 names; scoring them", "", seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--llama-python", default=".venv/peers/bin/python")
    arguments = parser.parse_args()
    plays = arguments.folder / "tiny_shakespeare.txt"
    print("| Work | Peer, characters/s | Charloom |\n|---|---|---|")
    with fresh_service() as (client, pid):
        bench, dataset = Bench(client, plays.read_text()[-100_000:]), client.upload(plays)["id"]
        small, _ = against_llama(bench, dataset, arguments.llama_python)
        latencies(bench, dataset, small, psutil.Process(pid))
        for preset, batch_size, steps in (("glu", 1, 60), ("compressive", 32, 300)):
            quickly = {"warmup_steps": 20, "learning_rate": 1e-3, "validation_fraction": 0.001}
            model = bench.trained(
                dataset, preset=preset, batch_size=batch_size, steps=steps, **quickly
            )
            bench.warm(model, 20)
            theirs = annotated.sampling_speed(preset, PROMPT, LENGTH)
            ours = bench.speed(model, 1, 8, temperature=0.8)
            row(
                f"Preset `{preset}`, at 0.8",
                f"labml-nn {theirs:,.0f}",
                f"{ours:,.0f} ({ours / theirs:.1f}x)",
            )
        names(bench, arguments.folder / "names.txt")


if __name__ == "__main__":
    main()
