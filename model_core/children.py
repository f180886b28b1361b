"""Helper processes that never outlive their parent."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Thread


def spawn(
    module: str, *arguments: str, stdout: int | None = None, stderr: int | None = None
) -> subprocess.Popen[bytes]:
    """Ctrl-C is the parent's to deal with, so it does not reach the child."""
    command = [sys.executable, "-P", "-m", module, *arguments]
    return subprocess.Popen(
        command,
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=stdout,
        stderr=stderr,
        start_new_session=True,
    )


@contextmanager
def child(
    module: str, *arguments: str, stdout: int | None = None, stderr: int | None = None
) -> Iterator[subprocess.Popen[bytes]]:
    with spawn(module, *arguments, stdout=stdout, stderr=stderr) as process:
        try:
            yield process
        finally:
            process.kill()


def end_with_parent(end: Callable[[], object] = lambda: os._exit(0)) -> None:
    """A child's input closes however its parent ends."""

    def watch() -> None:
        os.read(0, 1)
        end()

    Thread(target=watch, daemon=True).start()
