"""Preset `auto`: a model and a way to train it, from the data's size and the budget."""

from typing import Any

import numpy as np

from model_core.config import ModelConfig
from model_core.text.corpus import Corpus

HEAD_SIZE = 64
MAX_EPOCHS = 12


def auto_model(corpus: Corpus, given: dict[str, Any], training: dict[str, Any]) -> dict[str, Any]:
    """Fields that are not `given` follow from those that are."""
    width = given.get("width", 128)
    heads = max(width // HEAD_SIZE, 1)
    return {
        "layers": 3,
        "width": width,
        "heads": heads if width % (2 * heads) == 0 else 1,
        "context": _context(corpus),
        "ff_width": 2 * width,
        "feed_forward": "swiglu",
        "positions": "rotary",
        "norm": "rms",
        "attention_bias": "none",
        "qk_norm": True,
        "zero_init": True,
        "ngram": 4,
        "ngram_dropout": 0.3,
    }


def auto_training(
    corpus: Corpus, model: ModelConfig, given: dict[str, Any], fine_tuning: bool
) -> dict[str, Any]:
    step_characters = np.clip(len(corpus.tokens) // 32, 128, 2048)
    return {
        "batch_size": max(int(step_characters) // model.context, 1),
        "optimizer": "muon",
        "learning_rate": 0.03,
        "schedule": "linear_decay",
        "weight_decay": 0.1,
        "max_epochs": MAX_EPOCHS if given.get("seconds") else None,
    }


def _context(corpus: Corpus) -> int:
    """Enough for nearly every record to be seen whole."""
    if not corpus.summary.records:
        return 64
    lengths = np.diff(corpus.markers[:100_000])
    return int(np.clip(-(-np.quantile(lengths, 0.98) // 32) * 32, 32, 256))
