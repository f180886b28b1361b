"""Log-probabilities of given texts, each character seen with the context a sampler would have.

A long text is cut into overlapping spans that are read side by side. Each span starts early
enough that its counted characters get the same numbers as in one pass from the text's start.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from model_core.config import ModelConfig
from model_core.nn.model import Transformer
from model_core.text.characters import Ids
from model_core.text.vocabulary import Vocabulary

SLOTS_PER_BATCH = 4096


class Span(NamedTuple):
    text: int
    start: int
    counted_from: int
    end: int


class Scoring:
    """Iterate to do the work a little at a time; `logprobs` then holds an array for each text."""

    def __init__(self, model: Transformer, vocabulary: Vocabulary, texts: list[str]) -> None:
        self.model = model
        self.ids = [vocabulary.whole(text) for text in texts]
        self.logprobs: list[NDArray[np.float32]] = [
            np.empty(len(ids) - 1, np.float32) for ids in self.ids
        ]
        spans = (
            Span(text, *span)
            for text, ids in enumerate(self.ids)
            for span in _spans(len(ids) - 1, model.config)
        )
        self.spans = sorted(spans, key=lambda span: span.start - span.end)
        self.tokens = sum(span.end - span.start for span in self.spans)

    @property
    def loss(self) -> float:
        return -float(np.concatenate(self.logprobs).mean(dtype=np.float64))

    @torch.inference_mode()
    def __iter__(self) -> Iterator[float]:
        """Yields the share of the work that is done."""
        config, first, done = self.model.config, 0, 0
        while first < len(self.spans):
            longest = self.spans[first].end - self.spans[first].start
            spans = self.spans[
                first : first + max(SLOTS_PER_BATCH // min(longest, config.slots), 1)
            ]
            ids = torch.from_numpy(self._pad(spans, longest + 1)).to(self.model.device)
            tokens = sum(span.end - span.start for span in spans)
            found = torch.empty(len(spans), longest, device=self.model.device)
            state = None
            for start in range(0, longest, config.context):
                end = min(start + config.context, longest)
                logits, state = self.model(ids[:, start:end], state)
                targets = ids[:, start + 1 : end + 1, None]
                found[:, start:end] = logits.log_softmax(-1).gather(-1, targets)[..., 0]
                yield (done + tokens * end / longest) / self.tokens
            for (text, start, counted, end), row in zip(spans, found.cpu().numpy(), strict=True):
                self.logprobs[text][counted:end] = row[counted - start : end - start]
            first, done = first + len(spans), done + tokens

    def _pad(self, spans: list[Span], length: int) -> Ids:
        padded = np.zeros((len(spans), length), np.int64)
        for row, (text, start, _, end) in zip(padded, spans, strict=True):
            row[: end + 1 - start] = self.ids[text][start : end + 1]
        return padded


def score(model: Transformer, vocabulary: Vocabulary, texts: list[str]) -> Scoring:
    scoring = Scoring(model, vocabulary, texts)
    for _ in scoring:
        pass
    return scoring


def _spans(length: int, config: ModelConfig) -> Iterator[tuple[int, int, int]]:
    if not config.has_memory:
        size, overlap = config.context, config.context // 2
    elif config.compressed_memory and config.compression == "most_used":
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
