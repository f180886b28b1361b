"""Sharing the cores out by rows instead of by operations.

The operations of a small model are too short for several cores to work on one together. A thread
for each core, with rows of its own, never waits for another until the step is over.
"""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

import torch

Item = TypeVar("Item")
Result = TypeVar("Result")
MAX_LANES = 8
LEAST_CHARACTERS = 128  # with fewer, lanes would mostly queue for Python's lock


class Lanes:
    def __init__(self, threads: int, rows: int, length: int) -> None:
        most = max(min(rows, rows * length // LEAST_CHARACTERS, MAX_LANES), 1)
        self.count = max(count for count in range(1, most + 1) if threads % count == 0)
        self.threads = threads
        self.pool = ThreadPoolExecutor(self.count - 1) if self.count > 1 else None

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """The calling thread is the first lane."""
        listed = list(items)
        if not self.pool:
            return [work(item) for item in listed]

        def lane(index: int) -> list[Result]:
            if torch.get_num_threads() != self.threads // self.count:
                torch.set_num_threads(self.threads // self.count)
            return [work(item) for item in listed[index :: self.count]]

        others = [self.pool.submit(lane, index) for index in range(1, self.count)]
        try:
            shares = [lane(0), *(other.result() for other in others)]
        finally:
            wait(others)
        return [shares[index % self.count][index // self.count] for index in range(len(listed))]
