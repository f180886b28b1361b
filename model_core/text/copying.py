"""Whether generated text is new, or taken from the training data."""

from functools import cached_property
from itertools import takewhile

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from model_core.text.characters import code_points
from model_core.text.corpus import Corpus, hash_records

# Any copy this long covers one aligned 8-byte word of the corpus. Shorter ones are chance.
SHORTEST_COPY = 15
WORDS_PER_SCAN = 2**18
FILTER_BITS = 22


class CopyFinder:
    def __init__(self, corpus: Corpus) -> None:
        self.corpus = corpus

    @cached_property
    def _sorted_hashes(self) -> NDArray[np.uint64]:
        return np.sort(self.corpus.hashes)

    def has_record(self, record: str) -> bool:
        if not self.corpus.summary.records:
            return False
        (wanted,), known = hash_records([record]), self._sorted_hashes
        return bool(known.take(known.searchsorted(wanted), mode="clip") == wanted)

    def longest_copy(self, text: str) -> tuple[int, int]:
        """The start and length of the longest part of `text` that the corpus holds; or (0, 0).

        One pass over the corpus marks the words that also occur somewhere in the text. A copy
        lies within a run of marked words, so only the longest runs need a closer look.
        """
        if len(text) < SHORTEST_COPY:
            return 0, 0
        tokens = self.corpus.tokens
        per_word = 8 // tokens.itemsize
        words = tokens[: len(tokens) // per_word * per_word].view(np.uint64)
        in_text = np.zeros(2**FILTER_BITS, bool)
        windows = sliding_window_view(self._tokens(text), per_word)
        in_text[_slots(windows.copy().view(np.uint64))] = True

        openings = {text[i : i + SHORTEST_COPY] for i in range(len(text))}
        best = ""
        for first in range(0, len(words), WORDS_PER_SCAN):
            scanned = words[first : first + WORDS_PER_SCAN + len(text) // per_word]
            edges = np.flatnonzero(np.diff(in_text[_slots(scanned)], prepend=False, append=False))
            starts = (edges[::2] + first - 1) * per_word + 1
            ends = (edges[1::2] + first + 1) * per_word - 1
            promising = np.flatnonzero(ends - starts > len(best))
            for run in promising[np.argsort((starts - ends)[promising])]:
                if ends[run] - starts[run] <= len(best):
                    break
                passage = self.corpus.text(max(starts[run], 0), ends[run])
                best = _longest_shared(passage, text, openings, best)
        return text.find(best), len(best)

    def _tokens(self, text: str) -> NDArray[np.unsignedinteger]:
        codes = self.corpus.codes
        order = codes.argsort()
        # A character that the corpus lacks gets a neighbour's token, which only weakens the filter.
        found = order.take(codes.searchsorted(code_points(text), sorter=order), mode="clip")
        return found.astype(self.corpus.tokens.dtype)


def _slots(words: NDArray[np.uint64]) -> NDArray[np.int64]:
    return (words * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(64 - FILTER_BITS)).view(np.int64)


def _longest_shared(passage: str, text: str, openings: set[str], best: str) -> str:
    start = 0
    while start + (length := max(len(best) + 1, SHORTEST_COPY)) <= len(passage):
        end = start + length
        if (
            passage[end - SHORTEST_COPY : end] in openings
            and (found := text.find(passage[start:end])) >= 0
        ):
            pairs = zip(passage[start : start + len(text)], text[found:], strict=False)
            best = "".join(ours for ours, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
        else:
            start += 1
    return best
