"""What a run reports as it goes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Metrics:
    """Loss and accuracy are means over the training batches since the last report."""

    step: int
    loss: float
    compression_loss: float | None
    accuracy: float
    learning_rate: float
    characters_per_second: float
    epochs: float
    progress: float
    seconds: float
    seconds_left: float


@dataclass(frozen=True)
class Sample:
    step: int
    prompt: str
    text: str


@dataclass(frozen=True)
class Estimate:
    """The validation loss of a small, fixed part of the held-out text."""

    step: int
    val_loss: float


@dataclass(frozen=True)
class CheckpointDue:
    """The trainer stands still until the next event is asked for: save it now."""

    step: int
    val_loss: float | None  # None if it is saved only so that no work is lost


Event = Metrics | Sample | Estimate | CheckpointDue
