"""Preset `auto`: a model and a way to train it, from the data's size, the device and the budget."""

from typing import NamedTuple

import numpy as np

from model_core.config import Fields, Hardware, ModelConfig
from model_core.device import CORE_SPEED
from model_core.text.corpus import Corpus


class Size(NamedTuple):
    layers: int
    width: int
    attention_width: int


SIZES = [
    Size(2, 64, 32),
    Size(2, 96, 64),
    Size(3, 96, 64),
    Size(4, 128, 64),
    Size(5, 192, 128),
    Size(6, 256, 192),
    Size(8, 384, 256),
    Size(10, 512, 384),
    Size(12, 768, 768),
]
HEAD_SIZE = 32
# A size is worth having once the budget shows it this many characters for each of its weights,
READING_PER_WEIGHT = 12
# and the data has a character for each; any data can have this many.
FREE_WEIGHTS = 250_000
CHARACTER_COST = 50_000  # what a character costs apart from weights, in multiply-adds
STEP_CHARACTERS = 2048
SHORT_RECORD = 12
# A budget in seconds ends early after this many passes: more would only learn the text by heart.
MAX_EPOCHS = 12
# The more often the text comes round, the more is done against that.
NGRAM_DROPOUT: dict[float, float] = {0.5: 0, 1.5: 0.2, 4.5: 0.35, 10: 0.6}
DROPOUT: dict[float, float] = {6: 0, 12: 0.12}
WEIGHT_DECAY: dict[float, float] = {0: 0.03, 1.5: 0.06, 4: 0.15}
COMPILING_REPAID_SECONDS = 300


class Plan:
    """Fields that are not given follow from those that are."""

    def __init__(
        self, corpus: Corpus, vocabulary_size: int, training: Fields, hardware: Hardware | None
    ) -> None:
        self.corpus, self.vocabulary_size, self.given = corpus, vocabulary_size, training
        self.characters = len(corpus.tokens)
        self.devices = training.get("devices", 1)
        self.on_gpu = bool(hardware and hardware.kind != "cpu")
        self.on_cuda = bool(hardware and hardware.kind == "cuda")
        self.speed = hardware.speed if hardware else 2 * CORE_SPEED
        self.speed *= self.devices if self.on_gpu else 1

    def model(self, given: Fields) -> Fields:
        fitting = [
            size
            for size in SIZES
            if self._affordable(size) >= READING_PER_WEIGHT * _weights(size)
            and _weights(size) <= max(self.characters, FREE_WEIGHTS)
        ]
        size = max(fitting or SIZES[:1])
        layers, width = given.get("layers", size.layers), given.get("width", size.width)
        usual = width if "heads" in given or "width" in given else size.attention_width
        inner: int = given.get("attention_width") or usual
        reading = self._reading(shape := Size(layers, width, inner))
        epochs = reading / self.characters * self._crowding(shape)
        plain = not (given.get("memory") or given.get("compressed_memory"))
        return {
            "layers": layers,
            "width": width,
            "attention_width": inner,
            "heads": inner // HEAD_SIZE if inner % HEAD_SIZE == 0 else 1,
            "context": auto_context(self.corpus, width),
            "ff_width": 2 * width,
            "feed_forward": "swiglu",
            "positions": "rotary",
            "local_layers": int(plain and layers > 1),
            "shift": plain,
            "norm_gains": False,
            "attention_bias": "none",
            "qk_norm": True,
            "zero_init": True,
            "embedding_scale": 0.3,
            "ngram": self._ngram(),
            "ngram_rows": _power_of_two(min(reading / 100, self.characters / 50), 2**8, 2**14),
            "ngram_dropout": _by_epochs(epochs, NGRAM_DROPOUT),
            "dropout": _by_epochs(epochs, DROPOUT),
        }

    def training(self, model: ModelConfig) -> Fields:
        given, size = self.given, Size(model.layers, model.width, model.heads * model.head_size)
        reading, crowding = self._reading(size), self._crowding(size)
        # Small data and short budgets still get enough steps.
        wanted = STEP_CHARACTERS if given.get("steps") else reading**0.5 * (4 if self.on_gpu else 1)
        most = 2**15 if self.on_gpu else 2**13
        step = _power_of_two(min(wanted, self.characters / 64), 128, most)
        decay = crowding * _by_epochs(reading / self.characters, WEIGHT_DECAY)
        compiled = self.on_cuda and (given.get("seconds") or 0) >= COMPILING_REPAID_SECONDS
        compiled = given.get("compile", compiled and not model.has_memory)
        return {
            "batch_size": max(step // model.context // self.devices, 1) * self.devices,
            "batch_ramp": 0 if model.has_memory or compiled or given.get("steps") else 0.4,
            "compile": compiled,
            "optimizer": "muon",
            "learning_rate": round(0.02 * min(128 / model.width, 1) ** 0.5, 4),
            "schedule": "linear_decay",
            "weight_decay": round(decay, 2),
            "max_epochs": self._max_epochs(size),
        }

    def _ngram(self) -> int:
        """Hashed runs learn fast, but of short records they would only learn each by heart."""
        if self.corpus.summary.records * SHORT_RECORD > self.characters:
            return 1
        return 5 if self.vocabulary_size < 1000 else 3

    def _affordable(self, size: Size) -> float:
        """How many characters the budget could show a model of this size."""
        given = self.given
        if given.get("steps"):
            return given["steps"] * min(STEP_CHARACTERS, self.characters / 64)
        if given.get("epochs"):
            return given["epochs"] * self.characters
        cost = _weights(size) + size.width * self.vocabulary_size + CHARACTER_COST
        return given["seconds"] * self.speed / cost

    def _crowding(self, size: Size) -> float:
        """With more weights than characters, a pass over the text counts for more than one."""
        weights = _weights(size) + 2 * size.width * self.vocabulary_size
        return float(np.clip((weights / self.characters) ** 0.5, 1, 1.6))

    def _max_epochs(self, size: Size) -> float | None:
        return round(MAX_EPOCHS / self._crowding(size), 1) if self.given.get("seconds") else None

    def _reading(self, size: Size) -> float:
        cap = self.given.get("max_epochs") or self._max_epochs(size) or np.inf
        return min(self._affordable(size), cap * self.characters)


def auto_context(corpus: Corpus, width: int) -> int:
    """Enough for nearly every record to be seen whole. Small models gain nothing from more."""
    if not corpus.summary.records:
        return 64 if width <= 128 else 128 if width <= 256 else 256
    step = max(len(corpus.markers) // 10_000, 1)
    lengths = corpus.markers[1::step] - corpus.markers[:-1:step]
    return int(np.clip(-(-np.quantile(lengths, 0.98) // 32) * 32, 32, 256))


def _weights(size: Size) -> int:
    layers, width, attention_width = size
    return layers * 6 * width**2 + (layers - 1) * 4 * width * attention_width


def _power_of_two(value: float, least: int, most: int) -> int:
    return int(2 ** round(np.log2(np.clip(value, least, most))))


def _by_epochs(epochs: float, values: dict[float, float]) -> float:
    return round(float(np.interp(epochs, list(values), list(values.values()))), 2)
