"""What a checkpoint lacks for training to go on as if it had never stopped.

Random numbers follow from the seed and the step, so they need no saving.
"""

import json
from collections import defaultdict
from pathlib import Path

from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from model_core.nn.state import LayerState, State
from model_core.training.trainer import Trainer

MEMORY_PARTS = ("compressed", "rows", "usage")


def save(trainer: Trainer, path: Path) -> None:
    tensors: dict[str, Tensor] = {}
    for number, optimizer in enumerate(trainer.optimizers):
        for index, parts in optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer/{number}/{index}/{k}": part for k, part in parts.items()}
    if trainer.state:
        state = trainer.team.gather(trainer.state)
        tensors["history"] = state.history
        for index, layer in enumerate(state.layers):
            tensors |= {f"memory/{index}/{name}": getattr(layer, name) for name in MEMORY_PARTS}
    counts = {"steps": trainer.steps, "characters": trainer.characters}
    metadata = {"format": "1", "counts": json.dumps(counts | trainer.batches.state_dict())}
    save_file({name: tensor.contiguous() for name, tensor in tensors.items()}, path, metadata)


def load(trainer: Trainer, path: Path) -> None:
    """Into a trainer whose `base` is the checkpoint that was saved with this state."""
    with safe_open(path, "pt") as file:
        counts = json.loads(file.metadata()["counts"])
    trainer.steps, trainer.characters = counts["steps"], counts["characters"]
    trainer.batches.load_state_dict(counts)

    tensors = {name: tensor.clone() for name, tensor in load_file(path).items()}
    for number, optimizer in enumerate(trainer.optimizers):
        saved: defaultdict[int, dict[str, Tensor]] = defaultdict(dict)
        for name, tensor in tensors.items():
            if name.startswith(f"optimizer/{number}/"):
                *_, index, key = name.split("/")
                saved[int(index)][key] = tensor
        optimizer.load_state_dict(optimizer.state_dict() | {"state": dict(saved)})
    if "history" in tensors:
        layers = tuple(
            LayerState(*(tensors[f"memory/{index}/{name}"] for name in MEMORY_PARTS))
            for index in range(trainer.config.model.layers)
        )
        rows = trainer.own_rows(len(tensors["history"]))
        state = State(layers, tensors["history"])
        trainer.state = state.map(lambda part: part[rows.start : rows.stop].to(trainer.device))
