"""A checkpoint is one safetensors file: float32 weights, and a header that says what they are."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from safetensors import safe_open
from safetensors.torch import load_file, save_file

from model_core.config import JobConfig, Strict
from model_core.nn.model import Transformer
from model_core.text.vocabulary import Vocabulary

METADATA_KEY = "charloom"


class Header(Strict):
    format: Literal[1] = 1
    config: JobConfig
    vocabulary: Vocabulary
    step: int

    @classmethod
    def read(cls, path: Path) -> Self:
        with safe_open(path, "pt") as file:
            return cls.model_validate_json(file.metadata()[METADATA_KEY])


@dataclass(frozen=True)
class Checkpoint:
    header: Header
    model: Transformer

    @classmethod
    def load(cls, path: Path) -> Self:
        """On the CPU, ready to sample."""
        header = Header.read(path)
        model = Transformer(header.config.model, header.vocabulary.size)
        model.load_state_dict(load_file(path))
        return cls(header, model.eval())

    def save(self, path: Path) -> None:
        save_file(self.model.state_dict(), path, {METADATA_KEY: self.header.model_dump_json()})
