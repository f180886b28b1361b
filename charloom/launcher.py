"""Starting the API and a worker, and leaving nothing behind."""

import logging
import os
import signal
import socket
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread

from charloom.client import CharloomError
from model_core.children import child
from workers.settings import Settings

SAVE_SECONDS = 30  # how long a worker may take to save its job
RESTART_SECONDS = 2
log = logging.getLogger(__name__)


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise CharloomError(
            f"Cannot listen on {host}:{port}: {os.strerror(error.errno or 0)}. "
            "Choose another with --port."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def serve(listener: socket.socket, on_ready: Callable[[str], None]) -> None:
    """Until SIGINT or SIGTERM. `on_ready` is given the address to use on this machine."""
    from api.server import Server

    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    settings = Settings()

    def announce() -> None:
        settings.path(settings.address_file.name).write_text(url)
        on_ready(url)

    # Uvicorn raises the signal again when it has stopped; it must not skip the clean-up.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt):
            Server(settings, announce).run([listener])
    finally:
        settings.address_file.unlink(missing_ok=True)


@contextmanager
def child_worker() -> Iterator[None]:
    """A worker that is started again whenever it dies."""
    closing = Event()

    def supervise() -> None:
        while not closing.is_set():
            # Celery prints as it stops, maybe to a closed terminal.
            with child("charloom", "worker", "--child", stdout=subprocess.DEVNULL) as worker:
                while worker.poll() is None and not closing.wait(0.5):
                    pass
                worker.terminate()
                with suppress(subprocess.TimeoutExpired):
                    worker.wait(SAVE_SECONDS)
            if not closing.wait(RESTART_SECONDS):
                log.warning("The worker ended with status %s; starting another.", worker.returncode)

    supervisor = Thread(target=supervise, daemon=True)
    supervisor.start()
    try:
        yield
    finally:
        closing.set()
        supervisor.join()
