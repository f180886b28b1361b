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
class CheckpointDue:
    """The trainer stands still until the next event is asked for: save it now."""

    step: int
    val_loss: float | None  # None if the run was stopped before it could be measured


Event = Metrics | Sample | CheckpointDue
