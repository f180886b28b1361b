"""How long an upload takes to be ready, the memory it adds, and whether the API answers meanwhile.

Usage: python -m benchmarks.ingest FILE [--unit line | --column NAME] [--megabytes 100 1000]
"""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from benchmarks.service import fresh_service, train


def measure(path: Path, unit: str | None, column: str | None) -> str:
    with fresh_service() as (client, pid), ThreadPoolExecutor(1) as pool:
        # A first job shows that the worker has started up, and has left the cores free.
        train(client, dataset=client.post("/examples/python")["id"], training={"steps": 1})
        server = psutil.Process(pid)
        idle = peak = server.memory_info().rss
        slowest, start = 0.0, time.perf_counter()
        upload = pool.submit(
            lambda: (client.upload(path, unit=unit, column=column), time.perf_counter())
        )
        while not upload.done():
            asked = time.perf_counter()
            client.get("/jobs")
            slowest = max(slowest, time.perf_counter() - asked)
            peak = max(peak, server.memory_info().rss)
            time.sleep(0.05)
        dataset, ready = upload.result()
        job = client.post("/jobs", dataset=dataset["id"], training={"metrics_every": 1})
        next(event for event in client.follow(job["id"]) if event.name == "metrics")
        return (
            f"ready in {ready - start:.1f} s, {(peak - idle) / 1e6:.0f} MB added, slowest other "
            f"request {slowest * 1000:.0f} ms, first step {time.perf_counter() - ready:.1f} s later"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="repeated up to each size")
    parser.add_argument("--unit")
    parser.add_argument("--column")
    parser.add_argument("--megabytes", type=int, nargs="+", default=[100, 1000])
    arguments = parser.parse_args()
    content = arguments.file.read_bytes().rstrip(b"\r\n") + b"\n"
    for megabytes in arguments.megabytes:
        with TemporaryDirectory() as folder:
            path = Path(folder, arguments.file.name)
            with path.open("wb") as file:
                file.writelines([content] * -(-megabytes * 10**6 // len(content)))
            print(f"{megabytes} MB: {measure(path, arguments.unit, arguments.column)}", flush=True)


if __name__ == "__main__":
    main()
