"""Where one character's attention goes."""

from collections.abc import Generator
from dataclasses import dataclass

import torch

from model_core.nn.model import Transformer
from model_core.sampling.cache import skim
from model_core.text.vocabulary import Vocabulary


@dataclass(frozen=True)
class LayerAttention:
    """Weights for each slot, oldest first, averaged over the heads. Together they sum to 1."""

    layer: int
    compressed: list[float]
    memory: list[float]
    segment: list[float]


@torch.inference_mode()
def attention_of_last(
    model: Transformer, vocabulary: Vocabulary, text: str
) -> Generator[list[LayerAttention], None, None]:
    """Yields nothing much while it reads, and at last the layers that attend."""
    skimming = skim(model, vocabulary.opening(text))
    try:
        while True:
            next(skimming)
            yield []
    except StopIteration as end:
        reading = end.value
    _, _, traces = model.extend(torch.tensor([reading.tokens]), reading.memory, weigh=True)
    first = reading.memory.layers[0]
    sizes = [first.compressed.shape[1], first.rows.shape[1], len(reading.tokens)]
    yield [
        LayerAttention(layer, *(p.tolist() for p in trace.weights[0, :, -1].mean(0).split(sizes)))
        for layer, trace in enumerate(traces)
        if trace.weights is not None
    ]
