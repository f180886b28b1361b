"""Noticing that a text has begun to repeat itself, as greedy text soon does."""

import numpy as np

from model_core.text.characters import code_points

SHORTEST_REPEAT = 24
LONGEST_PERIOD = 2000


def find_loop(text: str) -> tuple[int, int] | None:
    """The start and length of a passage that is then repeated, at least once whole, to the end."""
    if len(text) <= SHORTEST_REPEAT:
        return None
    ending, at = text[-SHORTEST_REPEAT:], len(text) - SHORTEST_REPEAT
    earliest = max(at - LONGEST_PERIOD, 0)
    while (at := text.rfind(ending, earliest, at + SHORTEST_REPEAT - 1)) >= 0:
        period = len(text) - SHORTEST_REPEAT - at
        if text[-period:] == text[-2 * period : -period]:
            codes = code_points(text)
            differences = np.flatnonzero(codes[period:] != codes[:-period])
            return int(differences.max(initial=-1)) + 1, period
    return None
