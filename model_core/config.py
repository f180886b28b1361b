"""Everything that decides what is trained and how. Presets fill these in."""

from difflib import get_close_matches
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from model_core.errors import InputError

Preset = Literal["auto", "glu", "xl", "compressive"]
FeedForwardName = Literal["glu", "bilinear", "reglu", "geglu", "swiglu", "relu", "gelu", "swish"]
Compression = Literal["conv", "dilated_conv", "mean", "max", "most_used"]
CompressionLoss = Literal["attention", "autoencoder", "bptt", "none"]
DeviceKind = Literal["cpu", "cuda", "mps"]
Fields = dict[str, Any]  # some fields of a configuration, not yet checked
Probability = Annotated[float, Field(ge=0, lt=1)]
Steps = Annotated[int, Field(ge=1, le=10**9)]

BUDGETS = ("steps", "seconds", "epochs")
LEARNED_COMPRESSIONS = ("conv", "dilated_conv")


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def checked(cls, fields: Fields, *section: str) -> Self:
        """From what a user gave; a fault is named as a field of `section`."""
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            raise InputError.from_validation(error.errors(), *section) from None


class ModelConfig(Strict):
    layers: int = Field(ge=1, le=64)
    width: int = Field(ge=2, le=4096)
    heads: int = Field(ge=1, le=128)
    context: int = Field(ge=2, le=8192)
    ff_width: int = Field(ge=1, le=16384)
    feed_forward: FeedForwardName
    dropout: Probability = 0

    positions: Literal["sinusoidal", "relative", "rotary"]
    attention_width: int | None = Field(default=None, ge=1, le=4096)
    local_layers: int = Field(default=0, ge=0, le=63)
    shift: bool = False
    norm_gains: bool = True
    attention_bias: Literal["all", "value_output", "none"] = "all"
    qk_norm: bool = False
    zero_init: bool = False
    embedding_scale: float = Field(default=1, gt=0, le=100)

    ngram: int = Field(default=1, ge=1, le=8)
    ngram_rows: int = Field(default=4096, ge=1, le=2**20)
    ngram_dropout: Probability = 0

    memory: int = Field(default=0, ge=0, le=8192)
    compressed_memory: int = Field(default=0, ge=0, le=8192)
    compression_rate: int = Field(default=2, ge=1, le=64)
    compression: Compression = "conv"
    compression_loss: CompressionLoss = "attention"

    @property
    def head_size(self) -> int:
        return (self.attention_width or self.width) // self.heads

    @property
    def has_memory(self) -> bool:
        return self.memory + self.compressed_memory > 0

    @property
    def uses_bptt(self) -> bool:
        return self.compressed_memory > 0 and self.compression_loss == "bptt"

    @property
    def tracks_usage(self) -> bool:
        return self.compressed_memory > 0 and self.compression == "most_used"

    @property
    def slots(self) -> int:
        """The most keys that one query can see."""
        # Rows wait in memory until there are enough of them to fill a compressed slot.
        waiting = self.compression_rate - 1 if self.compressed_memory else 0
        return self.context + max(self.memory, waiting) + self.compressed_memory

    @model_validator(mode="after")
    def _check_shape(self) -> Self:
        if (width := self.attention_width or self.width) % self.heads:
            raise InputError(f"{self.heads} heads do not divide width {width}.", "heads")
        if self.local_layers >= self.layers:
            raise InputError("At least one layer must attend.", "local_layers")
        if self.has_memory and (self.shift or self.local_layers):
            name = "shift" if self.shift else "local_layers"
            raise InputError(f"A model with memory cannot have {name}.", name)
        if self.positions == "rotary" and self.head_size % 2:
            raise InputError(
                f"Rotary positions need an even head size; width / heads is {self.head_size}.",
                "heads",
            )
        if self.has_memory and self.positions == "sinusoidal":
            raise InputError(
                "Memory needs relative or rotary positions: sinusoids restart in every segment.",
                "memory" if self.memory else "compressed_memory",
            )
        return self

    @model_validator(mode="after")
    def _check_compression(self) -> Self:
        learned = self.compression in LEARNED_COMPRESSIONS
        if learned == (self.compression_loss == "none"):
            reason = (
                "has weights, which would stay random without a compression loss"
                if learned
                else "has no weights for a compression loss to train; use 'none'"
            )
            raise InputError(f"Compression '{self.compression}' {reason}.", "compression_loss")
        return self


class TrainingConfig(Strict):
    steps: Steps | None = None
    seconds: float | None = Field(default=None, gt=0, le=10**8)
    epochs: float | None = Field(default=None, gt=0, le=10**6)
    max_epochs: float | None = Field(default=None, gt=0, le=10**6)

    batch_size: int = Field(ge=1, le=8192)
    unroll: int = Field(default=1, ge=1, le=256)
    seed: int = Field(default=0, ge=0, lt=2**63)
    batch_ramp: float = Field(default=0, ge=0, le=1)
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    compile: bool = False
    device: DeviceKind | None = None
    devices: int = Field(default=1, ge=1, le=16)

    optimizer: Literal["adamw", "muon"] = "adamw"
    learning_rate: float = Field(gt=0, le=10**6)
    schedule: Literal["constant", "noam", "linear_decay"]
    warmup_steps: int = Field(default=0, ge=0, le=10**9)
    weight_decay: float = Field(default=0, ge=0, le=10)
    clip_norm: float = Field(default=1, gt=0)

    validation_fraction: float | None = Field(default=None, gt=0, le=0.5)
    checkpoint_every: Steps | None = None
    keep_checkpoints: int = Field(default=20, ge=2, le=1000)
    metrics_every: Steps | None = None
    sample_every: Steps | None = None
    sample_prompt: str = Field(default="", max_length=1000)
    sample_chars: int = Field(default=80, ge=1, le=1000)

    @model_validator(mode="after")
    def _check_budget(self) -> Self:
        given = [name for name in BUDGETS if getattr(self, name) is not None]
        if len(given) != 1:
            raise InputError(
                "Give exactly one budget: steps, seconds or epochs.", (given or BUDGETS)[-1]
            )
        return self


class Hardware(Strict):
    kind: DeviceKind
    name: str
    count: int  # how many devices one job may use
    speed: float  # multiply-adds a second of one of them, or of the whole processor
    memory: int  # bytes

    def suits(self, kind: str | None, count: int) -> bool:
        return kind in (None, self.kind) and count <= self.count


class JobConfig(Strict):
    preset: Preset
    model: ModelConfig
    training: TrainingConfig


def by_section(fields: Fields) -> dict[str, Fields]:
    """Sort loose fields into `model` and `training`; no name belongs to both."""
    sections: dict[str, Fields] = {"model": {}, "training": {}}
    known = [*ModelConfig.model_fields, *TrainingConfig.model_fields]
    for key, value in fields.items():
        name = key.removeprefix("model.").removeprefix("training.")
        if name not in known and (near := get_close_matches(name, known, 1)):
            raise InputError(f"{name}: No such field. Did you mean {near[0]}?", name)
        sections["model" if name in ModelConfig.model_fields else "training"][name] = value
    return sections
