"""Waiting out a full disk, or a bucket that is away."""

import logging
import time
from collections.abc import Callable
from typing import TypeVar

from workers.lease import Lease

Result = TypeVar("Result")
PATIENCE_SECONDS = 1200
log = logging.getLogger(__name__)


def patiently(
    attempt: Callable[[], Result],
    passing: tuple[type[Exception], ...],
    goal: str,
    lease: Lease,
    stopped: Callable[[], bool],
) -> tuple[Result, float]:
    """The result, and the seconds that were lost. Meanwhile, the job's `error` says why."""
    first = time.monotonic()
    while True:
        waited = time.monotonic() - first
        try:
            return attempt(), waited
        except passing as error:
            if stopped() or waited > PATIENCE_SECONDS:
                raise
            cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
            log.warning("%s waits until %s: %s", lease.job, goal, cause)
            lease.set(error=f"Waiting until {goal}: {cause}")
            time.sleep(2)
