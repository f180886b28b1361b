"""The weights, and everything else that one step of training changes."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from model_core.checkpoint import Checkpoint, Header
from model_core.config import JobConfig
from model_core.device import has_bfloat16
from model_core.nn.model import Transformer
from model_core.nn.state import State
from model_core.text.batches import make_batches
from model_core.text.split import Split
from model_core.text.vocabulary import Vocabulary
from model_core.training import schedules
from model_core.training.gradients import Gradients, share
from model_core.training.lanes import Lanes
from model_core.training.optimizers import make_optimizers
from model_core.training.team import Team

COUNTED_TOKENS = 10**6


class StepResult(NamedTuple):
    """Left on the device, so that a step need not wait for it."""

    totals: Tensor  # summed loss, right guesses, compression loss times rows
    characters: int
    compressed_rows: int
    learning_rate: float


class Trainer:
    def __init__(
        self,
        config: JobConfig,
        split: Split,
        device: torch.device,
        base: Checkpoint | None = None,
        team: Team | None = None,
        threads: int = 1,
    ) -> None:
        """`base` gives the first weights and the start of the vocabulary."""
        self.config, self.split, self.device = config, split, device
        self.team = team or Team()
        self.vocabulary = Vocabulary.of(
            split.corpus.summary, base.header.vocabulary if base else None
        )
        training = config.training
        self.batches = make_batches(split, self.vocabulary, config)
        torch.set_num_threads(threads)
        torch.manual_seed(training.seed)
        self.model = Transformer(config.model, self.vocabulary.size)
        if base:
            _inherit(self.model, base.model)
        elif config.model.zero_init:
            self.model.head.bias.data = self._log_frequencies()
        self.model.to(device)

        precision = training.precision
        halved = has_bfloat16(device) if precision == "auto" else precision == "bfloat16"
        self.dtype = torch.bfloat16 if halved else torch.float32
        in_lanes = device.type == "cpu" and not training.compile
        rows = training.batch_size // self.team.size
        self.lanes = Lanes(threads if in_lanes else 1, rows, self.batches.length)
        self.gradients = Gradients(self.model, training, self.dtype, self.lanes)
        self.optimizers = make_optimizers(self.model, training, self.dtype)
        self.state: State | None = None
        self.steps = 0
        self.characters = 0

    def own_rows(self, rows: int) -> range:
        return share(range(rows), self.team.size)[self.team.rank]

    def step(self, progress: float) -> StepResult:
        """`progress` is the share of the budget that is spent."""
        training = self.config.training
        self.team.order(progress)
        self.batches.rows = schedules.batch_size(training, progress)
        batch = next(self.batches)
        if not self.model.training:
            self.model.train()
        if self.device.type != "cpu" or training.compile:  # whose dropout is PyTorch's own
            seed = np.random.SeedSequence([training.seed, self.steps, self.team.rank])
            torch.manual_seed(int(seed.generate_state(1)[0]))
        rows, state = self.own_rows(len(batch.inputs)), self.state if batch.continues else None
        gradient = self.gradients.of(batch, rows, state, self.steps)
        self.team.add_up([*gradient.parts, gradient.totals])

        weights = self.gradients.weights
        for weight, part in zip(weights, gradient.parts, strict=True):
            weight.grad = part
        torch.nn.utils.clip_grad_norm_(weights, training.clip_norm)
        rate = schedules.learning_rate(training, self.steps + 1, progress)
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = rate * group["share"]
        self.lanes.map(lambda optimizer: optimizer.step(), self.optimizers)
        for weight in weights:
            weight.grad = None

        # A record may end inside a segment, but then nothing continues it.
        whole_segments = gradient.states and not gradient.states[0].filled
        self.state = State.join(gradient.states) if whole_segments else None
        self.steps += 1
        self.characters += batch.characters
        compressed = len(batch.inputs) * gradient.compressed
        return StepResult(gradient.totals, batch.characters, compressed, rate)

    def checkpoint(self) -> Checkpoint:
        header = Header(config=self.config, vocabulary=self.vocabulary, step=self.steps)
        return Checkpoint(header, self.model)

    def _log_frequencies(self) -> Tensor:
        """Where the output starts, so that no step is spent on learning which are common."""
        tokens = self.batches.ids[self.split.sample(COUNTED_TOKENS)]
        counts = np.bincount(tokens, minlength=self.vocabulary.size) + 0.5
        return torch.from_numpy(np.log(counts / counts.sum())).float()


@torch.no_grad()
def _inherit(model: Transformer, base: Transformer) -> None:
    """Copy the weights. Rows for characters that `base` lacks stay as they were initialised."""
    for weight, old in zip(model.parameters(), base.parameters(), strict=True):
        weight[: len(old)] = old
