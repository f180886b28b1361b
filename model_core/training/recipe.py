"""Preset `auto`: a model and a way to train it, from the data's size and the budget."""

import numpy as np

from model_core.config import Fields, ModelConfig
from model_core.text.corpus import Corpus

# Budgets are compared as the characters that a small model reads on two CPU cores.
CHARACTERS_PER_SECOND = 33_000
STEP_CHARACTERS = 2048
# A budget in seconds ends early after this many passes: more would only learn the text by heart.
MAX_EPOCHS = 8
# Layers and width, and the least reading and the least data that repay them.
SIZES = [
    (6, 256, 2e8, 1e7),
    (4, 192, 4e7, 3e6),
    (4, 128, 6e6, 5e5),
    (3, 96, 5e5, 0),
    (2, 96, 0, 0),
]
HEAD_SIZE = 32


def auto_model(corpus: Corpus, given: Fields, training: Fields) -> Fields:
    """Fields that are not `given` follow from those that are."""
    size, planned = len(corpus.tokens), _planned_characters(corpus, training)
    layers, width = next(row[:2] for row in SIZES if planned >= row[2] and size >= row[3])
    width = given.get("width", width)
    return {
        "layers": layers,
        "width": width,
        "heads": width // HEAD_SIZE if width % HEAD_SIZE == 0 else 1,
        "context": auto_context(corpus),
        "ff_width": 2 * width,
        "feed_forward": "swiglu",
        "positions": "rotary",
        "norm": "rms",
        "attention_bias": "none",
        "qk_norm": True,
        "zero_init": True,
        # Hashed n-grams learn fast, and overfit fast when the text comes round again.
        "ngram": 4 if planned < 3 * size else 3,
        "ngram_dropout": round(float(np.clip(planned / size / 10, 0.15, 0.5)), 2),
    }


def auto_training(corpus: Corpus, model: ModelConfig, given: Fields) -> Fields:
    size = len(corpus.tokens)
    # Small data and short budgets still get enough steps.
    wanted = min(
        size / 32, np.inf if given.get("steps") else _planned_characters(corpus, given) / 400
    )
    rows = max(int(np.clip(wanted, 128, STEP_CHARACTERS)) // model.context, 1)
    steps_per_epoch = size / (given.get("batch_size", rows) * model.context)
    return {
        "batch_size": rows,
        "optimizer": "muon",
        "learning_rate": 0.02,
        "schedule": "linear_decay",
        # Weights then fade in about the same number of epochs, whatever the data's size.
        "weight_decay": round(float(np.clip(30 / steps_per_epoch, 0.05, 1)), 2),
        "max_epochs": MAX_EPOCHS if given.get("seconds") else None,
    }


def _planned_characters(corpus: Corpus, training: Fields) -> float:
    if training.get("steps"):
        return training["steps"] * min(STEP_CHARACTERS, len(corpus.tokens) / 32)
    if training.get("epochs"):
        return training["epochs"] * len(corpus.tokens)
    return training["seconds"] * CHARACTERS_PER_SECOND


def auto_context(corpus: Corpus) -> int:
    """Enough for nearly every record to be seen whole."""
    if not corpus.summary.records:
        return 64
    step = max(len(corpus.markers) // 10_000, 1)
    lengths = corpus.markers[1::step] - corpus.markers[:-1:step]
    return int(np.clip(-(-np.quantile(lengths, 0.98) // 32) * 32, 32, 256))
