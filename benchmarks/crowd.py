"""Many tiny jobs over four workers on Redis and PostgreSQL, then lists of very many.

Usage: python -m benchmarks.crowd [--jobs 1000] [--stored 10000]
"""

import argparse
import time
from collections import Counter
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from sqlalchemy import insert, select

from tests.service.cluster import Cluster
from tests.service.processes import eventually
from workers.settings import Settings
from workers.store.store import Store
from workers.store.tables import Job, new_id


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1000)
    parser.add_argument("--stored", type=int, default=10_000)
    arguments = parser.parse_args()
    with TemporaryDirectory() as home, Cluster(Path(home), servers=True, workers=4) as cluster:
        api, began = cluster.api, time.perf_counter()
        tiny = {"steps": 1, "sample_chars": 1, "validation_fraction": 0.005}
        for _ in range(arguments.jobs):
            api.submit(cluster.dataset, **tiny)
        for status in ("queued", "running"):
            eventually(lambda s=status: not api.get("/jobs", status=s, limit=1)["data"], 1800)
        seconds = time.perf_counter() - began

        with Store(Settings(home=Path(home), **cluster.settings)).transaction() as session:
            ends = Counter(session.execute(select(Job.status, Job.fence)).all())
            print(f"In {seconds:.0f} s, by status and number of claims: {dict(ends)}")
            assert ends == {("succeeded", 1): arguments.jobs}
            # The rest wait for a GPU, so that the list must find their places in the queue.
            pattern = session.execute(select(Job.__table__).limit(1)).mappings().one()
            waiting = dict(pattern) | {"status": "queued", "device_kind": "cuda"}
            more = range(arguments.stored - arguments.jobs)
            session.execute(insert(Job), [waiting | {"id": new_id("job")} for _ in more])

        for query in ({}, {"status": "succeeded"}):
            times = []
            for _ in range(30):
                began = time.perf_counter()
                api.get("/jobs", **query)
                times.append(time.perf_counter() - began)
            print(f"A page of 100 of {arguments.stored:,} {query}: {1000 * median(times):.0f} ms")


if __name__ == "__main__":
    main()
