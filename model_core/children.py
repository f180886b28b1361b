"""Helper processes that never outlive their parent."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Thread


@contextmanager
def child(
    module: str, *arguments: str, stderr: int | None = None
) -> Iterator[subprocess.Popen[bytes]]:
    """Ctrl-C is the parent's to deal with, so it does not reach the child."""
    command = [sys.executable, "-P", "-m", module, *arguments]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stderr=stderr, bufsize=0, start_new_session=True
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def end_with_parent() -> None:
    """A child's input closes however its parent ends."""
    Thread(target=lambda: os._exit(len(os.read(0, 1))), daemon=True).start()
