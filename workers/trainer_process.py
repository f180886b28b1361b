"""The worker's child, which holds PyTorch, and the worker's handle on it.

It starts before there is work and serves job after job, so that none waits for imports. It
reads `train JOB FENCE` and `stop JOB FENCE` lines, and dies at once when its input closes, which
is how it notices the death of its parent. It writes a line that describes its hardware, then an
empty line each second in which it gets on, and `done` after each job.
"""

import gc
import logging
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from threading import Event, Thread

from model_core.children import spawn
from model_core.config import Hardware
from workers.jobs import IDLE_SECONDS
from workers.lease import Lease
from workers.logs import start_logging
from workers.settings import Settings
from workers.store.store import Store

DONE = b"done\n"
BEAT_SECONDS = 1


class TrainerProcess:
    def __init__(self) -> None:
        self.process = spawn(__name__, stdout=subprocess.PIPE)

    @property
    def alive(self) -> bool:
        return self.process.poll() is None

    def hardware(self) -> Hardware:
        """Waits for it to start."""
        assert self.process.stdout
        if not (line := self.process.stdout.readline()):
            raise RuntimeError(
                f"The trainer process ended with status {self.close()} at its start."
            )
        return Hardware.model_validate_json(line)

    def train(self, lease: Lease, stall_seconds: float) -> str | None:
        """Block until the job is off its hands; returns what went wrong if it died or hung."""
        replies = self.process.stdout
        assert replies
        self._send("train", lease)
        while select.select([replies], [], [], stall_seconds)[0]:
            if (line := replies.readline()) == DONE:
                return None
            if not line:
                code = self.close()
                hint = " (was it out of memory?)" if code == -signal.SIGKILL else ""
                return f"The trainer process ended with status {code}{hint}."
        self.close()
        return f"The trainer hung: no step in {stall_seconds:g} s (see CHARLOOM_STALL_SECONDS)."

    def stop(self, lease: Lease) -> None:
        self._send("stop", lease)

    def close(self) -> int:
        with self.process:
            self.process.kill()
        return self.process.returncode

    def _send(self, verb: str, lease: Lease) -> None:
        assert self.process.stdin
        with suppress(BrokenPipeError, ValueError):  # it has died, which `train` reports
            self.process.stdin.write(f"{verb} {lease.job} {lease.fence}\n".encode())


Order = tuple[str, int, Event]


def _listen(orders: SimpleQueue[Order]) -> None:
    order = None
    for line in sys.stdin:
        verb, job, fence = line.split()
        if verb == "train":
            orders.put(order := (job, int(fence), Event()))
        elif order and order[:2] == (job, int(fence)):
            order[2].set()
    os._exit(0)


def _asking(stop: Event, replies: int) -> Callable[[], bool]:
    """A trainer that still asks whether to stop has not hung."""
    due = 0.0

    def stopped() -> bool:
        nonlocal due
        if time.monotonic() > due:
            due = time.monotonic() + BEAT_SECONDS
            os.write(replies, b"\n")
        return stop.is_set()

    return stopped


def main() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a service manager signals every process
    replies = os.dup(1)
    os.dup2(2, 1)  # what a library prints must not pass for a reply
    start_logging(logging.WARNING)
    orders: SimpleQueue[Order] = SimpleQueue()
    Thread(target=_listen, args=(orders,), daemon=True).start()

    import torch
    import torch._dynamo  # the first optimizer would import it, on a job's time

    from model_core.device import best_device, cores, describe
    from workers.training import train

    settings = Settings()
    threads = settings.threads or cores()
    hardware = describe(best_device(), threads)
    store = Store(settings, IDLE_SECONDS)
    gc.freeze()  # or each collection would go through all that was imported
    os.write(replies, f"{hardware.model_dump_json()}\n".encode())
    while True:
        job, fence, stop = orders.get()
        train(Lease(store, job, fence), hardware.kind, threads, _asking(stop, replies))
        os.write(replies, DONE)
        gc.collect()
        torch.cuda.empty_cache()


if __name__ == "__main__":
    main()
