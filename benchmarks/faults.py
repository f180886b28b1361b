"""Random faults against real processes. Every job must end with the weights of an unbroken one.

Usage: python -m benchmarks.faults [--faults 100] [--seed 0]

Half befall SQLite and half Redis with PostgreSQL, at the same time.
"""

import argparse
import random
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.service import row
from tests.service.cluster import ANYWHERE, WITH_SERVERS, Cluster
from workers.settings import Settings
from workers.store.store import Store, owned_keys


def run(servers: bool, faults: int, seed: int) -> tuple[int, dict[str, list[float]]]:
    """The number of jobs, and the seconds from each fault to the job's next checkpoint."""
    rng, seconds = random.Random(f"{seed} {servers}"), defaultdict(list)
    with TemporaryDirectory() as home, Cluster(Path(home), servers) as cluster:
        unbroken, jobs = cluster.outcome(cluster.submit()), [cluster.submit()]
        for fault in rng.choices(ANYWHERE + WITH_SERVERS * servers, k=faults):
            if cluster.api.get(f"/jobs/{jobs[-1]}")["step"] > 400:  # too near its end
                assert cluster.outcome(jobs[-1]) == unbroken
                jobs.append(cluster.submit())
                cluster.await_progress(jobs[-1])
            time.sleep(rng.random() / 4)
            began = time.perf_counter()
            getattr(cluster, fault)(jobs[-1])
            cluster.await_progress(jobs[-1])
            seconds[fault].append(time.perf_counter() - began)
        assert cluster.outcome(jobs[-1]) == unbroken

        store = Store(Settings(home=Path(home), **cluster.settings))
        time.sleep(6)
        store.sweep()
        with store.transaction() as session:
            stored = {f"{path.parent.name}/{path.name}" for path in store.blobs.root.glob("*/*")}
            assert stored <= owned_keys(session), "orphans"
    return len(jobs), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(run, (False, True), [arguments.faults // 2] * 2, [arguments.seed] * 2))
    print("| Fault | Times | Longest to the next checkpoint |\n|---|---|---|")
    for fault in ANYWHERE + WITH_SERVERS:
        if times := [each for _, seconds in runs for each in seconds[fault]]:
            row(f"`{fault}`", str(len(times)), f"{max(times):.1f} s")
    print(f"All {sum(jobs for jobs, _ in runs)} jobs ended with the unbroken weights.")


if __name__ == "__main__":
    main()
