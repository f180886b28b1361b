"""The weights, and everything else that one step of training changes."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn import functional as F

from model_core.checkpoint import Checkpoint, Header
from model_core.config import JobConfig
from model_core.device import has_bfloat16
from model_core.nn.model import Transformer
from model_core.nn.state import LayerState, State
from model_core.text.batches import PADDING, make_batches
from model_core.text.split import Split
from model_core.text.vocabulary import Vocabulary
from model_core.training.optimizers import make_optimizers


class StepResult(NamedTuple):
    """Left on the device, so that a step need not wait for it."""

    loss: Tensor
    correct: Tensor
    compression_loss: Tensor | None
    characters: int


class Trainer:
    def __init__(
        self, config: JobConfig, split: Split, device: torch.device, base: Checkpoint | None = None
    ) -> None:
        """`base` gives the first weights and the start of the vocabulary."""
        self.config, self.split, self.device = config, split, device
        self.vocabulary = Vocabulary.of(
            split.corpus.summary, base.header.vocabulary if base else None
        )
        torch.manual_seed(config.training.seed)
        self.model = Transformer(config.model, self.vocabulary.size)
        if base:
            _inherit(self.model, base.model)
        self.model.to(device)

        precision = config.training.precision
        halved = has_bfloat16(device) if precision == "auto" else precision == "bfloat16"
        self.dtype = torch.bfloat16 if halved else torch.float32
        self.optimizers = make_optimizers(self.model, config.training, self.dtype)
        self.batches = make_batches(split, self.vocabulary, config)
        self.state: State | None = None
        self.steps = 0
        self.characters = 0

    def step(self, learning_rate: float) -> StepResult:
        batch = next(self.batches)
        inputs, targets, positions = (
            None if part is None else torch.from_numpy(part).to(self.device, non_blocking=True)
            for part in (batch.inputs, batch.targets, batch.positions)
        )
        assert targets is not None
        if not self.model.training:
            self.model.train()
        with torch.autocast(self.device.type, torch.bfloat16, self.dtype == torch.bfloat16):
            logits, state = self.model(inputs, self.state if batch.continues else None, positions)
        loss = F.cross_entropy(logits.flatten(0, 1).float(), targets.flatten())
        extra = state.compression_loss
        characters = int((batch.targets != PADDING).sum())
        # Every character weighs the same, however much of its batch is padding.
        fullness = characters / (self.batches.rows * self.batches.length)
        ((loss if extra is None else loss + extra) * fullness).backward()

        torch.nn.utils.clip_grad_norm_(
            self.model.parameters(),
            self.config.training.clip_norm,
            foreach=self.device.type != "mps",
        )
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = learning_rate * group.get("share", 1)
            optimizer.step()
            optimizer.zero_grad()

        # A record may end inside a segment, but then nothing continues it.
        whole_segments = self.config.model.has_memory and not state.filled
        self.state = state.map(Tensor.detach) if whole_segments else None
        self.steps += 1
        self.characters += characters
        correct = (logits.detach().argmax(-1) == targets).sum()
        return StepResult(
            loss.detach(), correct, extra if extra is None else extra.detach(), characters
        )

    def checkpoint(self) -> Checkpoint:
        header = Header(config=self.config, vocabulary=self.vocabulary, step=self.steps)
        return Checkpoint(header, self.model)

    def save_resume_state(self, path: Path) -> None:
        """What a checkpoint lacks for training to go on as if it had never stopped."""
        tensors = {"random/cpu": torch.get_rng_state()}
        if self.device.type != "cpu":
            random = torch.get_device_module(self.device).get_rng_state()
            tensors[f"random/{self.device.type}"] = random
        for number, optimizer in enumerate(self.optimizers):
            for index, parts in optimizer.state_dict()["state"].items():
                tensors |= {f"optimizer/{number}/{index}/{k}": part for k, part in parts.items()}
        if self.state:
            tensors["history"] = self.state.history
            for index, layer in enumerate(self.state.layers):
                tensors |= {f"memory/{index}/{k}": part for k, part in enumerate(layer[:3])}
        counts = {"steps": self.steps, "characters": self.characters} | self.batches.state_dict()
        tensors = {name: tensor.contiguous() for name, tensor in tensors.items()}
        save_file(tensors, path, {"format": "1", "counts": json.dumps(counts)})

    def load_resume_state(self, path: Path) -> None:
        """For a trainer whose `base` is the checkpoint saved with this state."""
        with safe_open(path, "pt") as file:
            counts = json.loads(file.metadata()["counts"])
        self.steps, self.characters = counts["steps"], counts["characters"]
        self.batches.load_state_dict(counts)

        tree: dict[str, Any] = {}
        for name, tensor in load_file(path).items():
            *branches, leaf = (int(key) if key.isdigit() else key for key in name.split("/"))
            node: dict[Any, Any] = tree
            for branch in branches:
                node = node.setdefault(branch, {})
            node[leaf] = tensor.clone()
        torch.set_rng_state(tree["random"]["cpu"])
        if self.device.type != "cpu" and self.device.type in tree["random"]:
            torch.get_device_module(self.device).set_rng_state(tree["random"][self.device.type])
        for number, optimizer in enumerate(self.optimizers):
            saved = tree.get("optimizer", {}).get(number, {})
            optimizer.load_state_dict(optimizer.state_dict() | {"state": saved})
        if "memory" in tree:
            layers = (tree["memory"][index] for index in range(self.config.model.layers))
            state = State(tuple(LayerState(p[0], p[1], p[2]) for p in layers), tree["history"])
            self.state = state.map(lambda part: part.to(self.device))


@torch.no_grad()
def _inherit(model: Transformer, base: Transformer) -> None:
    """Copy the weights. Rows for characters that `base` lacks stay as they were initialised."""
    for weight, old in zip(model.parameters(), base.parameters(), strict=True):
        weight[: len(old)] = old
