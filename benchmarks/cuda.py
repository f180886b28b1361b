"""Checks and times training on a GPU, with `model_core` alone: no server, queue or database.

Usage: python -m benchmarks.cuda tiny_shakespeare.txt [--seconds 2.5 5 10] [--device cuda]
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from benchmarks.peers import nanogpt
from model_core.config import Preset
from model_core.device import cores, describe
from model_core.text.corpus import Corpus, write_corpus
from model_core.text.split import make_split
from model_core.training.presets import resolve
from model_core.training.run import Run
from model_core.training.trainer import Trainer

GOAL = 1.47


def check(corpus: Corpus, preset: Preset, device: torch.device) -> str:
    """A few steps give the CPU's losses, and none of them waits for the device."""
    model = {"layers": 2, "dropout": 0, "ngram_dropout": 0}
    config = resolve(corpus, preset, model, {"steps": 5, "batch_size": 4, "precision": "float32"})
    totals = []
    for where in (torch.device("cpu"), device):
        trainer = Trainer(config, make_split(corpus), where)
        trainer.step(0)
        if where.type == "cuda":
            torch.cuda.set_sync_debug_mode("error")
        totals.append(torch.stack([trainer.step(0).totals[0] for _ in range(4)]))
        if where.type == "cuda":
            torch.cuda.set_sync_debug_mode("default")
    torch.testing.assert_close(totals[1].cpu(), totals[0], rtol=1e-2, atol=0)
    return f"{preset}: as on the CPU"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--seconds", type=float, nargs="+", default=[2.5, 5, 10])
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--compile", action="store_true")
    arguments = parser.parse_args()
    if arguments.device == "cuda" and not torch.cuda.is_available():
        parser.error("PyTorch finds no CUDA device.")
    text, device = arguments.file.read_text("utf-8"), torch.device(arguments.device)
    hardware = describe(device, cores())
    print(hardware)
    with TemporaryDirectory() as folder:
        corpus = write_corpus(Path(folder), [text])
        for preset in ("auto", "glu", "compressive"):
            print(check(corpus, preset, device), flush=True)
        for seconds in arguments.seconds:
            training = {"seconds": seconds, "compile": arguments.compile}
            config = resolve(corpus, training=training, hardware=hardware)
            run = Run(Trainer(config, make_split(corpus), device, threads=cores()))
            *_, last = run
            print(f"{config.model.layers} x {config.model.width}, {run.seconds:.1f} s: {last}")
    if device.type == "cuda":
        for seconds, loss in nanogpt.train(text, nanogpt.GPU, "cuda", every=250):
            print(f"nanoGPT under torch.compile, {seconds:.1f} s: {loss:.3f}", flush=True)
            if loss <= GOAL:
                break


if __name__ == "__main__":
    main()
