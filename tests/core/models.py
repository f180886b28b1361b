"""Random small models, for properties that must hold under every configuration."""

from typing import get_args

import torch
from hypothesis import strategies as st

from model_core.config import FeedForwardName, ModelConfig
from model_core.nn.model import Transformer
from model_core.text.vocabulary import Vocabulary

VOCABULARY = Vocabulary(characters="\nabcdefg", lead="\n")
FEED_FORWARDS = get_args(FeedForwardName)
COMPRESSIONS = [
    ("conv", "attention"),
    ("dilated_conv", "attention"),
    ("most_used", "none"),
    ("mean", "none"),
    ("conv", "autoencoder"),
    ("max", "none"),
    ("conv", "bptt"),
]


@st.composite
def configs(draw, kinds=("plain", "xl", "compressive"), compressions=COMPRESSIONS):
    kind = draw(st.sampled_from(kinds))
    fields = {
        "layers": draw(st.integers(1, 2)),
        "width": 8,
        "heads": draw(st.sampled_from([1, 2])),
        "context": draw(st.integers(2, 7)),
        "ff_width": 12,
        "feed_forward": draw(st.sampled_from(FEED_FORWARDS)),
        "positions": draw(
            st.sampled_from(["relative", "rotary", "sinusoidal"][: 3 if kind == "plain" else 2])
        ),
        "norm_gains": draw(st.booleans()),
        "attention_width": draw(st.sampled_from([None, 4])),
        "qk_norm": draw(st.booleans()),
        "ngram": draw(st.integers(1, 4)),
        "ngram_rows": 31,
    }
    if kind == "plain":
        fields["shift"] = draw(st.booleans())
        fields["local_layers"] = draw(st.integers(0, fields["layers"] - 1))
    else:
        fields["memory"] = draw(st.integers(kind == "xl", 9))
    if kind == "compressive":
        fields["compressed_memory"] = draw(st.integers(1, 5))
        fields["compression_rate"] = draw(st.integers(1, 4))
        fields["compression"], fields["compression_loss"] = draw(st.sampled_from(compressions))
    return ModelConfig(**fields)


def config(**fields):
    base = {"layers": 2, "width": 8, "heads": 2, "context": 4, "ff_width": 12}
    return ModelConfig(**base | {"feed_forward": "relu", "positions": "relative"} | fields)


def random_model(config, size=VOCABULARY.size):
    """No weight is left at zero, where it could hide a mistake."""
    torch.manual_seed(0)
    model = Transformer(config, size).eval()
    with torch.no_grad():
        for weight in model.parameters():
            weight.add_(torch.randn_like(weight) * 0.3)
    return model


def random_tokens(length, rows=2):
    return torch.randint(2, VOCABULARY.size, (rows, length), generator=torch.manual_seed(length))
