"""Interpolated Kneser-Ney: what counting alone achieves, and so what a network has to beat."""

import numpy as np
from numpy.typing import NDArray

from model_core.text.characters import Ids
from model_core.text.split import Split
from model_core.text.vocabulary import MARKER_ID, Vocabulary

MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
Hashes = NDArray[np.uint64]


class KneserNey:
    def __init__(self, split: Split, longest: int, most_characters: int) -> None:
        """Counts runs of up to `longest` in at most so many characters of the training part."""
        vocabulary = Vocabulary.of(split.corpus.summary)
        self.size = vocabulary.size
        known = np.append(MARKER_ID, vocabulary.encode(split.corpus.summary.alphabet))
        training = known[split.sample(most_characters)]
        held, starts = vocabulary.whole(split.held_out)
        asked = np.delete(np.arange(len(held)), starts[:-1])[:most_characters]
        runs, contexts = _runs(training, longest)
        questions = zip(*_runs(held[: asked[-1] + 1], longest), strict=True)

        # For each length: the run's count, its context's, and its context's distinct followers.
        self.counted, self.continued = [], []
        for index, (run, context) in enumerate(questions):
            query = run[asked], context[asked]
            self.counted.append(_counts(runs[index], contexts[index], *query))
            if index + 1 < longest:  # below the top, a run counts once for each way to reach it
                firsts = np.unique(runs[index + 1], return_index=True)[1]
                self.continued.append(_counts(runs[index][firsts], contexts[index][firsts], *query))

    def loss(self, order: int, discount: float) -> float:
        chance: NDArray[np.float64] = np.full(1, 1 / self.size)
        for count, total, kinds in [*self.continued[: order - 1], self.counted[order - 1]]:
            mixed = np.maximum(count - discount, 0) + discount * kinds * chance
            chance = np.where(total > 0, mixed / np.maximum(total, 1), chance)
        return -float(np.log(chance).mean())

    def best(self) -> tuple[float, int]:
        """The lowest held-out loss of any order and discount, and that order."""
        orders, discounts = range(1, len(self.counted) + 1), np.arange(0.5, 0.99, 0.04)
        return min((self.loss(order, d), order) for order in orders for d in discounts)


def _runs(ids: Ids, longest: int) -> tuple[list[Hashes], list[Hashes]]:
    """For each length from 1, hashes of the run that ends at each place, and of its context."""
    context, runs, contexts = np.zeros(len(ids), np.uint64), [], []
    opens_record = np.roll(ids, 1) == MARKER_ID
    for length in range(1, longest + 1):
        mixed = (context + ids.astype(np.uint64) + np.uint64(1)) * MULTIPLIER
        runs.append(mixed ^ mixed >> np.uint64(29))
        contexts.append(context)
        context = np.where(opens_record, np.uint64(length << 32), np.roll(runs[-1], 1))
    return runs, contexts


def _counts(
    seen: Hashes, contexts: Hashes, runs: Hashes, their_contexts: Hashes
) -> tuple[Ids, ...]:
    def tally(items: Hashes, wanted: Hashes) -> Ids:
        ordered = np.sort(items)
        return ordered.searchsorted(wanted, "right") - ordered.searchsorted(wanted, "left")

    distinct = contexts[np.unique(seen, return_index=True)[1]]
    return tally(seen, runs), tally(contexts, their_contexts), tally(distinct, their_contexts)
