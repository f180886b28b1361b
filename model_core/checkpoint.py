"""A checkpoint is one safetensors file: float32 weights, and a header that says what they are."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import psutil
from pydantic import Field, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file

from model_core.config import JobConfig, Strict
from model_core.errors import InputError, TooLargeError
from model_core.nn.model import Transformer, weight_shapes
from model_core.sizes import MAX_PARAMETERS, count_parameters, gigabytes, sampling_bytes
from model_core.text.vocabulary import Vocabulary

METADATA_KEY = "charloom"
FORMAT = 1
MAX_HEADER_BYTES = 2**21
MAX_FILE_BYTES = 4 * MAX_PARAMETERS + MAX_HEADER_BYTES


class Header(Strict):
    format: Literal[1] = 1
    config: JobConfig
    vocabulary: Vocabulary
    step: int = Field(ge=0, lt=2**63)

    @classmethod
    def read(cls, path: Path) -> Self:
        """Checks all of the file but the weights' values, without reading those."""
        if path.stat().st_size > MAX_FILE_BYTES:
            raise TooLargeError(f"A checkpoint has at most {MAX_PARAMETERS:,} parameters.", "file")
        with path.open("rb") as start:
            if int.from_bytes(start.read(8), "little") > MAX_HEADER_BYTES:
                raise InputError(
                    "This is not a Charloom checkpoint, nor a safetensors file like one.", "file"
                )
        try:
            with safe_open(path, "pt") as file:
                header = cls._parse((file.metadata() or {}).get(METADATA_KEY))
                found = {name: file.get_slice(name) for name in file.keys()}  # noqa: SIM118
                stored = {name: (p.get_dtype(), *p.get_shape()) for name, p in found.items()}
        except SafetensorError as error:
            raise InputError(f"The checkpoint is damaged or cut short: {error}", "file") from None
        shapes = weight_shapes(header.config.model, header.vocabulary.size)
        if stored != {name: ("F32", *shape) for name, shape in shapes.items()}:
            raise InputError("The checkpoint is damaged: its weights do not fit its model.", "file")
        return header

    @classmethod
    def _parse(cls, text: str | None) -> Self:
        if text is None:
            raise InputError("This safetensors file is not a Charloom checkpoint.", "file")
        try:
            return cls.model_validate_json(text)
        except ValidationError as error:
            version = next((e["input"] for e in error.errors() if e["loc"] == ("format",)), None)
            if isinstance(version, int) and version > FORMAT:
                message = f"The checkpoint has format {version}; upgrade Charloom to open it."
            else:
                message = f"The checkpoint is damaged: {InputError.from_validation(error.errors())}"
            raise InputError(message, "file") from None

    @property
    def parameters(self) -> int:
        return count_parameters(self.config.model, self.vocabulary.size)

    @property
    def sampling_bytes(self) -> int:
        return sampling_bytes(self.config.model, self.vocabulary.size)


@dataclass(frozen=True)
class Checkpoint:
    header: Header
    model: Transformer

    @classmethod
    def load(cls, path: Path) -> Self:
        """On the CPU, ready to sample."""
        header = Header.read(path)
        if header.sampling_bytes > (free := psutil.virtual_memory().available):
            raise TooLargeError(
                f"The model needs about {gigabytes(header.sampling_bytes)} of memory, and "
                f"{gigabytes(free)} is free.",
                "checkpoint",
            )
        model = Transformer(header.config.model, header.vocabulary.size)
        model.load_state_dict(load_file(path))
        if not all(weight.sum().isfinite() for weight in model.parameters()):
            raise InputError("The checkpoint is damaged: some weights are not numbers.", "file")
        return cls(header, model.eval())

    def save(self, path: Path) -> None:
        save_file(self.model.state_dict(), path, {METADATA_KEY: self.header.model_dump_json()})
