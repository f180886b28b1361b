"""`Step` on ONNX Runtime, which spends a fraction of PyTorch's time on each small operation.

A graph is exported from the PyTorch model and holds no weights, so one serves every checkpoint
of its shape. Exporting takes seconds of Python, and so gets a process of its own.
"""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

import onnx
import torch
from onnx.external_data_helper import set_external_data
from torch import Tensor, nn
from torch.func import functional_call

from model_core.children import child, end_with_parent
from model_core.config import ModelConfig
from model_core.nn.model import Transformer
from model_core.sampling.step import Runner, Step

MAX_THREADS = 4
WEIGHTS_PER_THREAD = 2_000_000  # with fewer, sharing a step out costs more than it gains


class Weightless(nn.Module):
    """Takes the weights as its last inputs."""

    def __init__(self, step: Step) -> None:
        super().__init__()
        self.steps = (step,)  # hidden from the exporter, which would store its weights

    def forward(self, *inputs: Tensor) -> list[Tensor]:
        (step,) = self.steps
        names = [name for name, _ in step.named_parameters()]
        weights = dict(zip(names, inputs[-len(names) :], strict=True))
        return functional_call(step, weights, inputs[: -len(names)])


def _forbid_telemetry() -> None:
    """ONNX Runtime reports to its maker from its import on. Only this variable stops all of it."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def export(config: ModelConfig, vocabulary_size: int, path: Path) -> None:
    _forbid_telemetry()
    step = Step(Transformer(config, vocabulary_size)).eval().requires_grad_(False)
    cache, last = map(torch.from_numpy, step.blank_cache(2, 5))
    recent, starts = torch.zeros(2, 3, config.ngram).long(), torch.zeros(2, 2).long()
    inputs = [recent, starts, last, *(part.clone() for part in cache)]
    weights = [weight.detach() for weight in step.parameters()]
    free = torch.export.Dim.DYNAMIC
    shapes = [{0: free, 1: free}, {0: free}, {0: free}, *[{0: free, 2: free}] * len(cache)]
    program = torch.onnx.export(
        Weightless(step).eval(),
        (*inputs, *weights),
        dynamic_shapes=((*shapes, *[None] * len(weights)),),
        opset_version=23,
        verbose=False,
    )
    assert program
    draft = path.with_suffix(f".{os.getpid()}")
    program.save(draft)
    draft.replace(path)


def graph_file(model: Transformer, folder: Path) -> Path:
    """Exports it if it is not there. The name covers everything that the graph follows from."""
    arguments = [model.config.model_dump_json(), str(model.head.out_features)]
    here = Path(__file__)
    sources = [here, here.with_name("step.py"), *sorted(here.parent.parent.glob("nn/*.py"))]
    facts = [*arguments, torch.__version__, *(source.read_text("utf-8") for source in sources)]
    path = folder / f"{hashlib.sha256(repr(facts).encode()).hexdigest()[:32]}.onnx"
    if not path.exists():
        folder.mkdir(exist_ok=True)
        with child(__name__, *arguments, str(path), stderr=subprocess.PIPE) as exporter:
            assert exporter.stderr
            complaints = exporter.stderr.read().decode(errors="replace")
        if not path.exists():
            raise RuntimeError(f"The export failed: {complaints[-2000:]}")
    return path


def useful_threads(model: Transformer, cores: int) -> int:
    return min(cores, MAX_THREADS, 1 + model.multiplied_weights // WEIGHTS_PER_THREAD)


def load(model: Transformer, path: Path, threads: int = 1) -> Runner:
    _forbid_telemetry()
    import onnxruntime

    graph = onnx.load(path)
    weights = [weight.detach().numpy() for weight in model.parameters()]
    names = [port.name for port in graph.graph.input]
    names, weight_names = names[: -len(weights)], names[-len(weights) :]
    del graph.graph.input[len(names) :]
    used = {name for node in graph.graph.node for name in node.input}
    given = {name: w for name, w in zip(weight_names, weights, strict=True) if name in used}
    for name, weight in given.items():
        stub = graph.graph.initializer.add(
            name=name, data_type=onnx.TensorProto.FLOAT, dims=weight.shape, raw_data=b""
        )
        set_external_data(stub, "memory")
        stub.ClearField("raw_data")

    options = onnxruntime.SessionOptions()
    values = [onnxruntime.OrtValue.ortvalue_from_numpy(weight) for weight in given.values()]
    options.add_external_initializers(list(given), values)
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")  # idle between steps
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(
        graph.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    outputs = [port.name for port in session.get_outputs()]
    return lambda arrays: session.run(outputs, dict(zip(names, arrays, strict=True)))


if __name__ == "__main__":
    end_with_parent()
    export(ModelConfig.model_validate_json(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3]))
