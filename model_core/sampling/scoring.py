"""Log-probabilities of given texts, each character seen with the context a sampler would have.

A long text is cut into overlapping spans that are read side by side. Each span starts early
enough that its counted characters get the same numbers as in one pass from the text's start.
"""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
import torch
from torch import Tensor

from model_core.config import ModelConfig
from model_core.nn.model import Transformer
from model_core.sampling.choice import Floats
from model_core.sampling.writing import Odds, odds_of
from model_core.text.characters import Ids
from model_core.text.vocabulary import Vocabulary

TOKENS_PER_BATCH = 2048
SLOTS_PER_BATCH = 2**15
FEWEST_SPANS = 8


@dataclass(frozen=True, slots=True)
class Score:
    text: str
    loss: float
    logprobs: list[float]
    end_logprob: float | None  # of a record's ending where it does


class Scoring:
    """Do each share of `work`; `logprobs` then holds an array for each text."""

    def __init__(
        self,
        model: Transformer,
        vocabulary: Vocabulary,
        texts: list[str],
        alternatives: int | None = None,
    ) -> None:
        """With a number of `alternatives`, `odds` holds the likeliest at each character too."""
        self.model, self.symbols, self.alternatives = model, vocabulary.symbols, alternatives
        self.texts, self.records = texts, vocabulary.records
        self.ids, starts = vocabulary.whole(texts)
        self.bounds = list(pairwise(starts.tolist()))
        self.found = np.zeros(len(self.ids), np.float32)  # of the id after each place
        self.odds: dict[int, Odds] = {}
        spans = np.array(
            [
                (first + start, first + counted_from, first + end)
                for first, after in self.bounds
                for start, counted_from, end in _spans(after - first - 1, model.config)
            ],
            np.int64,
        ).reshape(-1, 3)
        self.spans = spans[np.argsort(spans[:, 0] - spans[:, 2], kind="stable")]

    @property
    def tokens(self) -> int:
        return int((self.spans[:, 2] - self.spans[:, 0]).sum())

    @property
    def logprobs(self) -> list[Floats]:
        return [self.found[first : after - 1] for first, after in self.bounds]

    @property
    def loss(self) -> float:
        counted = (self.spans[:, 2] - self.spans[:, 1]).sum()
        return -float(self.found.sum(dtype=np.float64) / counted)

    def scores(self) -> list[Score]:
        scores: list[Score] = []
        for text, array in zip(self.texts, self.logprobs, strict=True):
            logprobs = array.tolist()
            loss = -sum(logprobs) / len(logprobs)
            end = logprobs.pop() if self.records else None
            scores.append(Score(text, loss, logprobs, end))
        return scores

    def thinned(self, tokens: int) -> Self | None:
        """An even selection of about so many tokens, whose loss estimates that of all.

        None if spans are too long for that, as those of a model with a long memory are.
        """
        if (self.spans[:, 2] - self.spans[:, 0]).max() > tokens // FEWEST_SPANS:
            return None
        part = copy(self)
        part.spans = self.spans[:: max(round(self.tokens / tokens), 1)]
        part.found = np.zeros_like(self.found)
        return part

    @torch.inference_mode()
    def work(self, share: int = 0, shares: int = 1) -> Iterator[None]:
        """Pauses often. Threads can each take a share."""
        config, left = self.model.config, self.spans[share::shares]
        while len(left):
            longest = int(left[0, 2] - left[0, 0])
            wide = config.context if config.has_memory else longest
            rows = min(TOKENS_PER_BATCH // min(longest, wide), SLOTS_PER_BATCH // config.slots)
            spans, left = left[: max(rows, 1)], left[max(rows, 1) :]
            state = None
            for start in range(0, longest, config.context):
                places = spans[:, :1] + np.arange(start, min(start + config.context, longest))
                counted = (places >= spans[:, 1:2]) & (places < spans[:, 2:])
                inputs = torch.from_numpy(self.ids.take(places, mode="clip"))
                logits, state = self.model(inputs.to(self.model.device), state)
                self._record(places[counted], logits[torch.from_numpy(counted)])
                yield

    def _record(self, places: Ids, logits: Tensor) -> None:
        targets = self.ids[places + 1]
        chosen = torch.from_numpy(targets)[:, None].to(logits.device)
        self.found[places] = logits.log_softmax(-1).gather(-1, chosen)[:, 0].cpu().numpy()
        if self.alternatives is not None and len(places):
            odds = odds_of(logits.cpu().numpy(), targets.tolist(), self.symbols, self.alternatives)
            self.odds.update(zip(places.tolist(), odds, strict=True))


def score(model: Transformer, vocabulary: Vocabulary, texts: list[str]) -> Scoring:
    scoring = Scoring(model, vocabulary, texts)
    for _ in scoring.work():
        pass
    return scoring


def _spans(length: int, config: ModelConfig) -> Iterator[tuple[int, int, int]]:
    """The start, the first counted place and the end of each."""
    if not config.has_memory:
        size, overlap = config.context, config.context // 2
    elif config.tracks_usage:
        # What it keeps depends on what it kept before, without end.
        size, overlap = length, 0
    else:
        overlap = _reach(config)
        size = 5 * overlap
    start = counted_from = 0
    while counted_from < length:
        end = min(start + size, length)
        yield start, counted_from, end
        start, counted_from = end - overlap, end


def _reach(config: ModelConfig) -> int:
    """A distance beyond which no character sways a prediction, in whole cycles of eviction."""
    rate = config.compression_rate if config.compressed_memory else 1
    per_layer = config.context + config.memory + (config.compressed_memory + 2) * rate
    cycle = config.context * rate
    return -(-(config.layers * per_layer + config.ngram) // cycle) * cycle
