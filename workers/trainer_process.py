"""The worker's child, which holds PyTorch, and the worker's handle on it.

It starts before there is work and serves job after job, so that none waits for imports. It
reads `train JOB FENCE` and `stop JOB FENCE` lines, answers each `train` with a line when it is
done, and dies at once when its input closes, which is how it notices the death of its parent.
"""

import gc
import os
import signal
import subprocess
import sys
from contextlib import suppress
from queue import SimpleQueue
from threading import Event, Thread

from workers.lease import Lease
from workers.settings import Settings
from workers.store.store import Store


class TrainerProcess:
    def __init__(self) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,  # Ctrl-C must reach it through the worker, so that it saves
        )

    @property
    def alive(self) -> bool:
        return self.process.poll() is None

    def train(self, lease: Lease) -> str | None:
        """Block until the job is off its hands; returns what went wrong if the process died."""
        assert self.process.stdout
        self._send("train", lease)
        if self.process.stdout.readline():
            return None
        code = self.close()
        hint = " (was it out of memory?)" if code == -signal.SIGKILL else ""
        return f"The trainer process ended with status {code}{hint}."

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


def main() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a service manager signals every process
    replies = os.dup(1)
    os.dup2(2, 1)  # what a library prints must not pass for a reply
    orders: SimpleQueue[Order] = SimpleQueue()
    Thread(target=_listen, args=(orders,), daemon=True).start()

    import torch
    import torch._dynamo  # the first optimizer would import it, on a job's time

    from workers.training import train

    store = Store(Settings())
    while True:
        job, fence, stop = orders.get()
        train(Lease(store, job, fence), stop.is_set)
        os.write(replies, b"done\n")
        gc.collect()
        torch.cuda.empty_cache()


if __name__ == "__main__":
    main()
