"""The two reference models from labml-nn's layers, driven as its experiments drive them."""

import math
import time
from collections.abc import Callable

import labml.tracker
import torch
from labml_nn.transformers import Encoder, MultiHeadAttention, RelativeMultiHeadAttention
from labml_nn.transformers import compressive as theirs
from labml_nn.transformers.feed_forward import FeedForward
from labml_nn.transformers.models import EmbeddingsWithPositionalEncoding, TransformerLayer
from torch import Tensor, nn
from torch.nn import functional as F

labml.tracker.debug = lambda *_: None  # its attention calls this, which no longer exists
VOCABULARY, BATCH = 65, 32


def _visible(length: int, remembered: int) -> Tensor:
    return torch.ones(length, remembered + length).tril(remembered).bool()[..., None]


class Glu(nn.Module):
    context, clip, warm_up, steps = 128, 0.5, 1, 3

    def __init__(self) -> None:
        super().__init__()
        feed_forward = FeedForward(512, 2048, 0.1, nn.Sigmoid(), True, False, False, False)
        attention = MultiHeadAttention(8, 512, 0.1)
        layer = TransformerLayer(
            d_model=512, self_attn=attention, feed_forward=feed_forward, dropout_prob=0.1
        )
        self.embedding = EmbeddingsWithPositionalEncoding(512, VOCABULARY)
        self.body, self.head = Encoder(layer, 6), nn.Linear(512, VOCABULARY)

    def forward(self, tokens: Tensor) -> tuple[Tensor, float]:
        return self.head(self.body(self.embedding(tokens), _visible(len(tokens), 0))), 0

    def shown(self, text: Tensor) -> Tensor:
        return text  # it has no cache


class Compressive(nn.Module):
    context, clip, warm_up, steps = 8, 1.0, 34, 40  # the memories are full after 33

    def __init__(self) -> None:
        super().__init__()
        layer = theirs.CompressiveTransformerLayer(
            d_model=128,
            self_attn=RelativeMultiHeadAttention(4, 128, 0.0),
            feed_forward=FeedForward(128, 256, 0.0),
            dropout_prob=0.0,
            compress=theirs.Conv1dCompression(2, 128),
        )
        self.embedding, self.head = nn.Embedding(VOCABULARY, 128), nn.Linear(128, VOCABULARY)
        self.body = theirs.CompressiveTransformer(layer, 6)
        self.reconstruction = theirs.AttentionReconstructionLoss(self.body.layers)
        self.rows: list[Tensor] = []
        self.slots: list[Tensor] = []

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor | float]:
        if not self.rows:
            self.rows = self.slots = [torch.zeros(0, tokens.shape[1], 128)] * 6
        mask = _visible(len(tokens), len(self.rows[0]) + len(self.slots[0]))
        hidden, segment = self.body(self.embedding(tokens), self.rows, self.slots, mask)
        self.rows = [torch.cat(both) for both in zip(self.rows, segment, strict=True)]
        extra: Tensor | float = 0
        if (evicted := math.ceil((len(self.rows[0]) - 8) / 2) * 2) > 0:
            old, self.rows = [r[:evicted] for r in self.rows], [r[evicted:] for r in self.rows]
            self.slots = [
                torch.cat([kept, layer.compress(rows).detach()])[-128:]
                for kept, layer, rows in zip(self.slots, self.body.layers, old, strict=True)
            ]
            extra = self.reconstruction(segment, old) if self.training else 0
        return self.head(hidden), extra

    def shown(self, text: Tensor) -> Tensor:
        return text[-1:]


MODELS: dict[str, Callable[[], Glu | Compressive]] = {"glu": Glu, "compressive": Compressive}


def training_speed(preset: str) -> float:
    model = MODELS[preset]()
    optimizer, ends = torch.optim.Adam(model.parameters(), 1e-4), []
    for _ in range(model.warm_up + model.steps):
        tokens = torch.randint(VOCABULARY, (model.context + 1, BATCH))
        logits, extra = model(tokens[:-1])
        (F.cross_entropy(logits.flatten(0, 1), tokens[1:].flatten()) + extra).backward()
        nn.utils.clip_grad_norm_(model.parameters(), model.clip)
        optimizer.step()
        optimizer.zero_grad()
        ends.append(time.perf_counter())
    return model.steps * model.context * BATCH / (ends[-1] - ends[model.warm_up - 1])


@torch.no_grad()
def sampling_speed(preset: str, prompt_length: int, length: int) -> float:
    model, text = MODELS[preset]().eval(), torch.randint(VOCABULARY, (prompt_length, 1))
    began, shown = time.perf_counter(), text
    for _ in range(length):
        text = torch.cat([text, model(shown)[0][-1:].argmax(-1)])
        shown = model.shown(text)
    return length / (time.perf_counter() - began)
