"""Spending a budget: when to step, report, sample, validate and stop."""

import math
import time
from collections.abc import Callable, Generator, Iterator
from typing import NamedTuple

import torch

from model_core.sampling.decoding import Decoder
from model_core.sampling.orders import Order
from model_core.sampling.scoring import Scoring
from model_core.training.events import CheckpointDue, Estimate, Event, Metrics, Sample
from model_core.training.trainer import StepResult, Trainer

REPORT_SECONDS = 1.0
GLANCE_SECONDS = 3.0  # the least time between looks at a sample and an estimate
UNSAVED_SECONDS = 25.0
ESTIMATE_TOKENS = 8192
# Unless told otherwise, train at least this many times as long as validating takes.
TRAINING_PER_VALIDATION = 30
# A character costs about this many times more to train on than to score.
TRAINING_COST = 4


class DivergedError(RuntimeError):
    def __init__(self, step: int) -> None:
        super().__init__(
            f"The loss stopped being a finite number at step {step}. "
            "Try a lower learning_rate or more warmup_steps."
        )


class Due(NamedTuple):
    """What follows a step, in this order."""

    report: bool
    sample: bool
    estimate: bool
    save: bool
    validation: bool


class Run:
    def __init__(
        self, trainer: Trainer, seconds: float = 0, stopped: Callable[[], bool] = lambda: False
    ) -> None:
        """`seconds` were spent before a resume. Once `stopped` says so, save and end early.

        It is asked after every step, and every batch of validation.
        """
        self.trainer, self.config, self.stopped = trainer, trainer.config.training, stopped
        self.validation = Scoring(trainer.model, trainer.vocabulary, trainer.split.held_out)
        self.estimation = self.validation.thinned(ESTIMATE_TOKENS)
        self.finished = False
        self._tokens = self.validation.tokens
        self._started = time.perf_counter() - seconds
        self._results: list[StepResult] = []
        self._reported_at = self._glanced_at = self._saved_at = self._validated_at = seconds
        self._validated_step = trainer.steps
        self._busy_since = seconds
        self._closing_seconds = 0.0  # what the last checkpoint is expected to take
        self._closing_timed = False

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._started

    def excuse(self, seconds: float) -> None:
        """Do not count time in which it could not train."""
        self._started += seconds

    def __iter__(self) -> Iterator[Event]:
        # A run that was stopped in its last validation has only that left to do.
        spent = self.trainer.steps > 0 and self._progress() >= 1
        while True:
            if not spent:
                self._results.append(self.trainer.step(self._progress()))
            spent, stopped = spent or self._progress() >= 1, self.stopped()
            due = self._due(spent, stopped)
            if due.report:
                yield self._report()
            if due.sample:
                yield self._sample()
            if due.estimate:
                yield from self._estimate()
            if due.save:
                yield from self._save(None)
            if due.validation:
                stopped = yield from self._validate(spent, due.save)
            if stopped or self.finished:
                return
            if not self._results:
                self._busy_since = self.seconds

    def _due(self, spent: bool, stopped: bool) -> Due:
        config, steps = self.config, self.trainer.steps
        validation = not stopped and (spent or self._validation_due())
        glance = not stopped and self._glance_due()
        sample = glance or (spent and not stopped)
        if config.sample_every:
            sample = _every(config.sample_every, steps)
        # Work is not left unsaved through a long validation either.
        ahead = validation * (self._closing_seconds - GLANCE_SECONDS)
        save = stopped or self.seconds - self._saved_at + ahead >= UNSAVED_SECONDS
        overdue = self.seconds - self._reported_at >= REPORT_SECONDS
        wanted = any(
            (overdue, _every(config.metrics_every, steps), validation, glance, sample, save)
        )
        return Due(
            wanted and bool(self._results), sample, glance and not validation, save, validation
        )

    def _validate(self, last: bool, saved: bool) -> Generator[CheckpointDue, None, bool]:
        """Returns whether it was stopped midway."""
        began = self.seconds
        val_loss = self._loss(self.validation)
        stopped = val_loss is None
        self.finished = last and not stopped
        if not (stopped and saved):
            yield from self._save(val_loss)
        self._validated_step, self._validated_at = self.trainer.steps, self.seconds
        self._closing_seconds, self._closing_timed = self.seconds - began, True
        return stopped

    def _progress(self) -> float:
        config, trainer = self.config, self.trainer
        epochs = trainer.characters / trainer.split.training_characters
        if config.steps:
            progress = trainer.steps / config.steps
        elif config.epochs:
            progress = epochs / config.epochs
        else:
            assert config.seconds
            usable = max(config.seconds - self._closing_seconds, config.seconds / 2)
            progress = self.seconds / usable
        if config.max_epochs:
            progress = max(progress, epochs / config.max_epochs)
        return min(progress, 1)

    def _validation_due(self) -> bool:
        steps = self.trainer.steps
        if self.config.checkpoint_every:
            return _every(self.config.checkpoint_every, steps)
        if self._progress() > 0.8 and self._seconds_left() < UNSAVED_SECONDS:
            return False
        # Gaps grow with the run, so that an early best is caught and a long run pays little.
        cost = self._tokens * steps / (TRAINING_COST * self.trainer.characters)
        gap = max(TRAINING_PER_VALIDATION * cost, self._validated_step / 2, 10)
        patience = max(UNSAVED_SECONDS, 2 * TRAINING_PER_VALIDATION * self._closing_seconds)
        return steps - self._validated_step >= gap or self.seconds - self._validated_at >= patience

    def _glance_due(self) -> bool:
        # The first comes early in a short budget, since it times the validation.
        untimed = self.estimation and self.config.seconds and not self._closing_timed
        first = untimed and self._progress() > 0.4
        gap = max(GLANCE_SECONDS, self._glanced_at / 3)
        return bool(first) or (self.seconds - self._glanced_at >= gap and self._progress() < 0.9)

    def _seconds_left(self) -> float:
        progress = max(self._progress(), 1e-9)
        return self.seconds * (1 - progress) / progress + self._closing_seconds

    def _report(self) -> Metrics:
        results, self._results = self._results, []
        trainer = self.trainer
        totals = torch.stack([result.totals for result in results]).cpu().double()
        if not (finite := totals.isfinite().all(1)).all():
            raise DivergedError(trainer.steps - len(results) + 1 + int(finite.byte().argmin()))
        loss, correct, extra = totals.sum(0).tolist()
        characters = sum(result.characters for result in results)
        compressed = sum(result.compressed_rows for result in results)
        self._reported_at = self.seconds
        speed = characters / (self._reported_at - self._busy_since)
        if not self._closing_timed:
            self._closing_seconds = self._tokens / (TRAINING_COST * speed)
        return Metrics(
            step=trainer.steps,
            loss=loss / characters,
            compression_loss=extra / compressed if compressed else None,
            accuracy=correct / characters,
            learning_rate=results[-1].learning_rate,
            characters_per_second=speed,
            epochs=trainer.characters / trainer.split.training_characters,
            progress=self._progress(),
            seconds=self._reported_at,
            seconds_left=self._seconds_left(),
        )

    def _sample(self) -> Sample:
        model, vocabulary = self.trainer.model.eval(), self.trainer.vocabulary
        order = Order(model, vocabulary, self.config.sample_prompt, self.config.sample_chars)
        steps = Decoder(model, vocabulary, rows=1).run(order)
        text = "".join(piece.text for pieces in steps for piece in pieces)
        self._glanced_at = self.seconds
        return Sample(self.trainer.steps, order.prompt, text)

    def _estimate(self) -> Iterator[Estimate]:
        began = self.seconds
        if self.estimation and (loss := self._loss(self.estimation)) is not None:
            self._closing_timed = True
            self._closing_seconds = (self.seconds - began) * self._tokens / self.estimation.tokens
            yield Estimate(self.trainer.steps, loss)
        self._glanced_at = self.seconds

    def _save(self, val_loss: float | None) -> Iterator[CheckpointDue]:
        if not all(weight.isfinite().all() for weight in self.trainer.model.parameters()):
            raise DivergedError(self.trainer.steps)
        yield CheckpointDue(self.trainer.steps, val_loss)
        self._saved_at = self.seconds

    def _loss(self, scoring: Scoring) -> float | None:
        """None if it was stopped."""
        lanes = self.trainer.lanes

        def stopped_in(lane: int) -> bool:
            return any(self.stopped() for _ in scoring.work(lane, lanes.count))

        self.trainer.model.eval()
        if any(lanes.map(stopped_in, range(lanes.count))):
            return None
        if not math.isfinite(scoring.loss):
            raise DivergedError(self.trainer.steps)
        return scoring.loss


def _every(interval: int | None, step: int) -> bool:
    return interval is not None and step % interval == 0
