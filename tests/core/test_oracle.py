"""Our models against labml-nn's layers, with the weights mapped across."""

import math

import labml.tracker
import pytest
import torch
from labml_nn.transformers import Encoder, MultiHeadAttention, RelativeMultiHeadAttention
from labml_nn.transformers import compressive as theirs
from labml_nn.transformers.feed_forward import FeedForward
from labml_nn.transformers.models import EmbeddingsWithPositionalEncoding, TransformerLayer
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close

from tests.core.models import VOCABULARY, config, random_model, random_tokens

WIDTH, HEADS, FF_WIDTH, LAYERS, SIZE = 32, 2, 24, 3, VOCABULARY.size
SHAPE = {"width": WIDTH, "heads": HEADS, "ff_width": FF_WIDTH, "layers": LAYERS, "context": 8}
CLOSE = {"atol": 1e-4, "rtol": 1e-4}
VARIANTS = {
    "glu": (nn.Sigmoid(), True),
    "bilinear": (nn.Identity(), True),
    "reglu": (nn.ReLU(), True),
    "geglu": (nn.GELU(), True),
    "swiglu": (nn.SiLU(), True),
    "relu": (nn.ReLU(), False),
    "gelu": (nn.GELU(), False),
}
RENAMES = {
    "embedding.characters": "embedding",
    "blocks": "body.layers",
    "attention_norm": "norm_self_attn",
    "feed_forward_norm": "norm_ff",
    ".attention.": ".self_attn.",
    **{f".{part}.": f".{part}.linear." for part in ("query", "key", "value")},
    "feed_forward.up": "feed_forward.layer1",
    "feed_forward.linear": "feed_forward.linear_v",
    "feed_forward.down": "feed_forward.layer2",
    "compressor": "compress",
    "relative.u": "query_pos_bias",
    "relative.R": "key_pos_embeddings",
    "relative.S": "key_pos_bias",
}


@pytest.fixture(autouse=True)
def _supply_missing_debug_hook(monkeypatch):
    monkeypatch.setattr(labml.tracker, "debug", lambda *_: None, raising=False)


def their_name(name):
    for ours, other in RENAMES.items():
        name = name.replace(ours, other)
    return f"body.{name}" if name.startswith("norm.") else name


def as_theirs(name, tensor, like):
    """Their position tables have 2P rows, of which row P - r is for distance r."""
    if name.endswith(("relative.R", "relative.S")):
        by_distance = tensor.transpose(0, 1) if name.endswith("R") else tensor[:, 0].T
        table = torch.zeros_like(like)
        table[len(table) // 2 - torch.arange(len(by_distance))] = by_distance
        return table
    if name.endswith("conv.weight"):
        return tensor.unflatten(1, (-1, WIDTH)).mT.contiguous()
    return tensor.view_as(like)


def pairs(model, oracle):
    weights = dict(oracle.named_parameters())
    assert len(weights) == len(list(model.parameters()))
    return [(name, ours, weights[their_name(name)]) for name, ours in model.named_parameters()]


def make_oracle(model, body):
    parts = {"embedding": nn.Embedding(SIZE, WIDTH), "body": body, "head": nn.Linear(WIDTH, SIZE)}
    oracle = nn.ModuleDict(parts)
    for name, ours, other in pairs(model, oracle):
        other.data = as_theirs(name, ours.detach().clone(), other.data)
    return oracle


def assert_same_training_step(model, oracle, logits, expected, targets, extra=0, expected_extra=0):
    expected = expected.transpose(0, 1)
    assert_close(logits, expected, **CLOSE)
    losses = []
    for module, found, more in (model, logits, extra), (oracle, expected, expected_extra):
        module.zero_grad()
        losses.append(F.cross_entropy(found.mT, targets) + more)
        losses[-1].backward()
    assert_close(*losses, **CLOSE)
    for name, ours, other in pairs(model, oracle):
        assert (ours.grad is None) == (other.grad is None), name
        if ours.grad is not None:
            assert_close(as_theirs(name, ours.grad, other.grad), other.grad, **CLOSE)


def visible(length, remembered):
    return torch.ones(length, remembered + length).tril(remembered).bool()[..., None]


@pytest.mark.parametrize("variant", VARIANTS)
def test_feed_forward_variants(variant):
    model = random_model(config(**SHAPE, feed_forward=variant, positions="sinusoidal")).train()
    activation, gated = VARIANTS[variant]
    layer = TransformerLayer(
        d_model=WIDTH,
        self_attn=MultiHeadAttention(HEADS, WIDTH, 0.0),
        feed_forward=FeedForward(WIDTH, FF_WIDTH, 0.0, activation, gated, *[not gated] * 3),
        dropout_prob=0.0,
    )
    oracle = make_oracle(model, Encoder(layer, LAYERS))
    embed = EmbeddingsWithPositionalEncoding(WIDTH, SIZE)
    embed.linear = oracle.embedding

    tokens = random_tokens(9, rows=3)
    inputs, targets = tokens[:, :-1], tokens[:, 1:]
    expected = oracle.head(oracle.body(embed(inputs.T), visible(8, 0)))
    assert_same_training_step(model, oracle, model(inputs)[0], expected, targets)


@pytest.mark.parametrize(
    ("memory", "slots", "rate"), [(8, 12, 2), (8, 7, 3), (13, 5, 4), (27, 8, 2)]
)
def test_compressive_transformer_until_both_memories_overflow(memory, slots, rate):
    memories = {"memory": memory, "compressed_memory": slots, "compression_rate": rate}
    model = random_model(config(**SHAPE, **memories, attention_bias="value_output")).train()
    layer = theirs.CompressiveTransformerLayer(
        d_model=WIDTH,
        self_attn=RelativeMultiHeadAttention(HEADS, WIDTH, 0.0),
        feed_forward=FeedForward(WIDTH, FF_WIDTH, 0.0),
        dropout_prob=0.0,
        compress=theirs.Conv1dCompression(rate, WIDTH),
    )
    oracle = make_oracle(model, theirs.CompressiveTransformer(layer, LAYERS))
    reconstruction = theirs.AttentionReconstructionLoss(oracle.body.layers)

    tokens, state, made = random_tokens(97, rows=3), None, 0
    rows = compressed = [torch.zeros(0, 3, WIDTH)] * LAYERS
    for start in range(0, 96, 8):
        inputs, targets = tokens[:, start : start + 8], tokens[:, start + 1 : start + 9]
        logits, state = model(inputs, state)
        mask = visible(8, len(rows[0]) + len(compressed[0]))
        hidden, segment = oracle.body(oracle.embedding(inputs.T), rows, compressed, mask)

        rows = [torch.cat(both) for both in zip(rows, segment, strict=True)]
        extras = ()
        if (count := math.ceil((len(rows[0]) - memory) / rate)) > 0:
            old, rows = zip(*(r.tensor_split([count * rate]) for r in rows), strict=True)
            compressed = [
                torch.cat([kept, layer.compress(evicted).detach()])[-slots:]
                for kept, layer, evicted in zip(compressed, oracle.body.layers, old, strict=True)
            ]
            extras = state.compression_loss, reconstruction(segment, old)
            assert_close(*extras, **CLOSE)
            made += count
        assert_same_training_step(model, oracle, logits, oracle.head(hidden), targets, *extras)
        state = state.map(torch.Tensor.detach)
    assert made > 2 * slots
