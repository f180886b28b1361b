"""Training through the service, beside its peers. It takes about 45 B; B is a minute or so.

Usage: python -m benchmarks.training FOLDER [--seeds 3] [--long-seeds 3] [--precision float32]

FOLDER holds the corpora that docs/benchmarks.md names.
"""

import argparse
import random
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean, median
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

import psutil

from api.examples import python_reference
from benchmarks.peers import annotated, nanogpt
from benchmarks.service import fresh_service, row
from charloom.client import Client
from model_core.text.files import Upload
from model_core.text.ingest import ReadOptions, ingest
from model_core.text.ngrams import KneserNey
from model_core.text.split import make_split


class Bench:
    def __init__(self, client: Client, scratch: Path, precision: str) -> None:
        self.client, self.scratch, self.precision = client, scratch, precision

    def write(self, name: str, text: str) -> Path:
        (self.scratch / name).write_text(text, "utf-8")
        return self.scratch / name

    def losses(self, dataset: str, seconds: float, seeds: int, **fields: Any) -> str:
        fields |= {"seconds": seconds, "precision": self.precision}
        started = (self.client.train(dataset, seed=seed, **fields) for seed in range(seeds))
        jobs = [self.client.wait(job["id"]) for job in started]
        losses = [job["val_loss"] or 0 for job in jobs]
        each = ", ".join(f"{j['val_loss']:.3f} in {j['train_seconds']:.1f} s" for j in jobs)
        shape = "{layers} x {width}".format_map(jobs[0]["model"])
        return f"{fmean(losses):.3f} ({each}; {shape})"

    def counting(self, path: Path, **reading: Any) -> str:
        folder = Path(mkdtemp(dir=self.scratch))
        corpus = ingest([Upload(path.name, path)], ReadOptions(**reading), folder).corpus
        loss, order = KneserNey(make_split(corpus), 16, 10**7).best()
        return f"Kneser-Ney {order}-gram {loss:.3f}"

    def speed(self, dataset: str, skipped: int, steps: int, **fields: Any) -> float:
        """The median over single steps."""
        fields |= {"precision": self.precision, "metrics_every": 1, "checkpoint_every": 10**6}
        job = self.client.train(dataset, steps=10**6, **fields)["id"]
        reports = (event.data for event in self.client.follow(job) if event.name == "metrics")
        speeds = [next(reports)["characters_per_second"] for _ in range(skipped + steps)]
        self.client.post(f"/jobs/{job}/cancel")
        list(reports)
        return median(speeds[skipped:])

    def first_step(self, dataset: str) -> float:
        began = time.perf_counter()
        job = self.client.train(dataset, metrics_every=1)["id"]
        events = self.client.follow(job)
        next(event for event in events if event.name == "metrics")
        seconds = time.perf_counter() - began
        self.client.post(f"/jobs/{job}/cancel")
        list(events)
        return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--long-seeds", type=int, default=3, help="for 5 B and the other corpora")
    parser.add_argument("--precision", default="auto")
    arguments = parser.parse_args()
    folder, seeds, long_seeds = arguments.folder, arguments.seeds, arguments.long_seeds
    plays = folder / "tiny_shakespeare.txt"

    ((b, their_loss),) = nanogpt.train(plays.read_text(), nanogpt.CPU, "cpu", nanogpt.CPU.steps)
    theirs = {preset: annotated.training_speed(preset) for preset in annotated.MODELS}
    print(f"B is {b:.1f} s.\n\n| Work | Peer | Charloom |\n|---|---|---|", flush=True)
    with fresh_service() as (client, pid), TemporaryDirectory() as scratch:
        bench, dataset = (
            Bench(client, Path(scratch), arguments.precision),
            client.upload(plays)["id"],
        )
        row("Submission to first step", "", f"{bench.first_step(dataset):.1f} s")
        peers = f"nanoGPT {their_loss:.3f} after B; {bench.counting(plays)}"
        row("Tiny Shakespeare, B/20", peers, bench.losses(dataset, b / 20, seeds))
        with ThreadPoolExecutor(1) as pool:
            trainer, peak = psutil.Process(pid).children(recursive=True)[-1], 0
            found = pool.submit(bench.losses, dataset, b, seeds)
            while not found.done():
                peak = max(peak, trainer.memory_info().rss)
                time.sleep(0.5)
        row("Tiny Shakespeare, B", peers, found.result())
        row("Peak memory of that trainer", "", f"{peak / 1e9:.2f} GB")

        names = (folder / "names.txt").read_text().split()
        held = bench.write("held.txt", "\n".join(random.Random(0).sample(names, 1000)))
        known, held_out = (
            client.upload(p, unit="line")["id"] for p in (folder / "names.txt", held)
        )
        row(
            "1,000 held-out names, B",
            "",
            bench.losses(known, b, seeds, validation_dataset=held_out),
        )

        others = [
            (folder / "i_am_a_cat.txt", {}),
            (folder / "banking77.csv", {"column": "text"}),
            (folder / "chess_openings.tsv", {"column": "pgn"}),
            (bench.write("python_reference.txt", python_reference()), {}),
        ]
        for path, reading in others:
            ours = bench.losses(client.upload(path, **reading)["id"], b, long_seeds)
            row(f"`{path.name}`, B", bench.counting(path, **reading), ours)

        large = client.upload(bench.write("large.txt", plays.read_text() * 90))["id"]
        same = {"model": client.get("/jobs", limit=1000)["data"][-1]["model"], "batch_size": 32}
        small_speed, large_speed = (bench.speed(id, 10, 150, **same) for id in (dataset, large))
        row("Characters/s on 1 MB; on 100 MB", "", f"{small_speed:,.0f}; {large_speed:,.0f}")
        for preset, counts in {"glu": (1, 3), "compressive": (34, 100)}.items():
            speed = bench.speed(dataset, *counts, preset=preset)
            ratio = f"{speed:,.0f} ({speed / theirs[preset]:.1f}x)"
            row(f"Preset `{preset}`, characters/s", f"labml-nn {theirs[preset]:,.0f}", ratio)
        row("Tiny Shakespeare, 5 B", peers, bench.losses(dataset, 5 * b, long_seeds))


if __name__ == "__main__":
    main()
