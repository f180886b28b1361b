"""Spending a budget: when to step, report, sample, validate and stop."""

import math
import time
from collections.abc import Callable, Iterator

import torch

from model_core.sampling.decoding import decode
from model_core.sampling.scoring import Scoring
from model_core.training.events import CheckpointDue, Event, Metrics, Sample
from model_core.training.schedules import learning_rate
from model_core.training.trainer import StepResult, Trainer

REPORT_SECONDS = 1.0
SAMPLE_SECONDS = 5.0
UNSAVED_SECONDS = 30.0
# Unless told otherwise, train at least this many times as long as validating takes.
TRAINING_PER_VALIDATION = 10
# A character costs about this many times more to train on than to score.
TRAINING_COST = 3


class DivergedError(RuntimeError):
    def __init__(self, step: int) -> None:
        super().__init__(
            f"The loss stopped being a finite number at step {step}. "
            "Try a lower learning_rate or more warmup_steps."
        )


class Run:
    def __init__(
        self, trainer: Trainer, seconds: float = 0, stopped: Callable[[], bool] = lambda: False
    ) -> None:
        """`seconds` were spent before a resume. Once `stopped` says so, save and end early."""
        self.trainer, self.config, self.stopped = trainer, trainer.config.training, stopped
        self.validation = Scoring(trainer.model, trainer.vocabulary, trainer.split.held_out)
        self.finished = False
        self._started = time.perf_counter() - seconds
        self._results: list[StepResult] = []
        self._reported_at = self._sampled_at = self._saved_at = seconds
        self._saved_step = trainer.steps
        self._busy_since = seconds
        self._speed: float | None = None
        self._checkpoint_seconds: float | None = None

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._started

    def __iter__(self) -> Iterator[Event]:
        trainer, config = self.trainer, self.config
        # A run that was stopped in its last validation has only that left to do.
        spent = trainer.steps > 0 and self._progress() >= 1
        while True:
            progress = self._progress()
            rate = learning_rate(config, trainer.steps + 1, progress)
            if not spent:
                self._results.append(trainer.step(rate))
            spent = spent or self._progress() >= 1
            saving = spent or self.stopped() or self._checkpoint_due()
            sampling = self._sample_due(saving)
            overdue = self.seconds - self._reported_at >= REPORT_SECONDS
            if self._results and (
                saving or sampling or overdue or _every(config.metrics_every, trainer.steps)
            ):
                yield self._report(rate)
            if sampling:
                yield self._sample()
            if saving:
                began = self.seconds
                val_loss = self._validate()
                self.finished = spent and val_loss is not None
                yield CheckpointDue(trainer.steps, val_loss)
                if self.finished or val_loss is None:
                    return
                self._saved_step, self._saved_at = trainer.steps, self.seconds
                self._checkpoint_seconds = self._saved_at - began
            if not self._results:
                self._busy_since = self.seconds

    def _closing_seconds(self) -> float:
        """How long the last checkpoint will take: measured, or else estimated."""
        if self._checkpoint_seconds is not None:
            return self._checkpoint_seconds
        return self.validation.tokens / (TRAINING_COST * self._speed) if self._speed else 0

    def _progress(self) -> float:
        config, trainer = self.config, self.trainer
        epochs = trainer.characters / trainer.split.training_characters
        if config.steps:
            progress = trainer.steps / config.steps
        elif config.epochs:
            progress = epochs / config.epochs
        else:
            assert config.seconds
            usable = max(config.seconds - self._closing_seconds(), config.seconds / 2)
            progress = self.seconds / usable
        if config.max_epochs:
            progress = max(progress, epochs / config.max_epochs)
        return min(progress, 1)

    def _checkpoint_due(self) -> bool:
        steps = self.trainer.steps
        if self.config.checkpoint_every:
            return _every(self.config.checkpoint_every, steps)
        if self._progress() > 0.9 and self._seconds_left() < UNSAVED_SECONDS:
            return False
        # Gaps grow with the run, so that an early best is caught and a long run pays little.
        validation_steps = (
            self.validation.tokens * steps / (TRAINING_COST * self.trainer.characters)
        )
        gap = max(TRAINING_PER_VALIDATION * validation_steps, self._saved_step / 2, 10)
        patience = max(UNSAVED_SECONDS, TRAINING_PER_VALIDATION * self._closing_seconds())
        return steps - self._saved_step >= gap or self.seconds - self._saved_at >= patience

    def _sample_due(self, saving: bool) -> bool:
        if self.config.sample_every:
            return _every(self.config.sample_every, self.trainer.steps)
        overdue = self.seconds - self._sampled_at >= max(SAMPLE_SECONDS, self._sampled_at / 4)
        return (saving or overdue) and not self.stopped()

    def _seconds_left(self) -> float:
        progress = max(self._progress(), 1e-9)
        return self.seconds * (1 - progress) / progress + self._closing_seconds()

    def _report(self, rate: float) -> Metrics:
        results, self._results = self._results, []
        trainer = self.trainer
        losses = torch.stack([result.loss for result in results]).cpu()
        extras = [r.compression_loss for r in results if r.compression_loss is not None]
        extra = torch.stack(extras).mean().item() if extras else None
        if not losses.isfinite().all():
            raise DivergedError(
                trainer.steps - len(results) + 1 + int(losses.isfinite().byte().argmin())
            )
        if not math.isfinite(extra or 0):
            raise DivergedError(trainer.steps)
        sizes = torch.tensor([result.characters for result in results], dtype=torch.float64)
        characters = sizes.sum().item()
        self._reported_at = self.seconds
        self._speed = characters / (self._reported_at - self._busy_since)
        return Metrics(
            step=trainer.steps,
            loss=(losses * sizes).sum().item() / characters,
            compression_loss=extra,
            accuracy=torch.stack([result.correct for result in results]).sum().item() / characters,
            learning_rate=rate,
            characters_per_second=self._speed,
            epochs=trainer.characters / trainer.split.training_characters,
            progress=self._progress(),
            seconds=self._reported_at,
            seconds_left=self._seconds_left(),
        )

    def _sample(self) -> Sample:
        trainer, prompt = self.trainer, self.config.sample_prompt
        self._sampled_at = self.seconds
        steps = decode(trainer.model.eval(), trainer.vocabulary, prompt, self.config.sample_chars)
        return Sample(trainer.steps, prompt, "".join(p.text for pieces in steps for p in pieces))

    def _validate(self) -> float | None:
        model = self.trainer.model.eval()
        if not all(weight.isfinite().all() for weight in model.parameters()):
            raise DivergedError(self.trainer.steps)
        if self.stopped() or any(self.stopped() for _ in self.validation):
            return None
        if not math.isfinite(self.validation.loss):
            raise DivergedError(self.trainer.steps)
        return self.validation.loss


def _every(interval: int | None, step: int) -> bool:
    return interval is not None and step % interval == 0
