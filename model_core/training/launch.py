"""From files to a trainer, with a process for each further device."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from model_core.checkpoint import Checkpoint
from model_core.children import child, end_with_parent
from model_core.config import DeviceKind, JobConfig, Strict
from model_core.text.corpus import Corpus
from model_core.text.split import make_split
from model_core.training import resuming
from model_core.training.team import Team
from model_core.training.trainer import Trainer


class Launch(Strict):
    config: JobConfig
    device: DeviceKind
    threads: int
    corpus: Path
    validation: Path | None = None
    weights: Path | None = None
    resume_state: Path | None = None

    @contextmanager
    def trainer(self) -> Iterator[Trainer]:
        with ExitStack() as stack:
            meeting = None
            if (size := self.config.training.devices) > 1:
                meeting = Path(stack.enter_context(TemporaryDirectory()), "meeting")
            for rank in range(1, size):
                helper = stack.enter_context(child(__name__, str(meeting), str(rank)))
                assert helper.stdin
                helper.stdin.write(f"{self.model_dump_json()}\n".encode())
            trainer = self._build(meeting, 0)
            stack.callback(trainer.team.leave)
            yield trainer
            trainer.team.dismiss()

    def _build(self, meeting: Path | None, rank: int) -> Trainer:
        training, team = self.config.training, Team()
        device = torch.device(f"cuda:{rank}" if self.device == "cuda" else self.device)
        if device.type == "cuda":
            torch.cuda.set_device(device)
        if meeting:
            team.join(meeting, rank, training.devices, device)
        validation = Corpus(self.validation) if self.validation else None
        split = make_split(Corpus(self.corpus), training.validation_fraction, validation)
        base = Checkpoint.load(self.weights) if self.weights else None
        threads = max(self.threads // training.devices, 1)
        trainer = Trainer(self.config, split, device, base, team, threads)
        if self.resume_state:
            resuming.load(trainer, self.resume_state)
        return trainer


def _help(meeting: Path, rank: int) -> None:
    launch = Launch.model_validate_json(sys.stdin.buffer.readline())
    end_with_parent()
    trainer = launch._build(meeting, rank)
    for command in trainer.team.commands():
        if command == "gather":
            assert trainer.state
            trainer.team.gather(trainer.state)
        else:
            trainer.step(command)
    trainer.team.leave()


if __name__ == "__main__":
    _help(Path(sys.argv[1]), int(sys.argv[2]))
