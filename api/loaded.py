"""A checkpoint in memory, ready to write."""

import time
from pathlib import Path

from model_core.checkpoint import Checkpoint
from model_core.device import cores
from model_core.sampling.decoding import Decoder
from model_core.sampling.step import Runner


class Loaded:
    def __init__(self, checkpoint: Checkpoint, lanes: int) -> None:
        self.checkpoint, vocabulary = checkpoint, checkpoint.header.vocabulary
        self.decoders = [Decoder(checkpoint.model, vocabulary) for _ in range(lanes)]
        for decoder in self.decoders:
            decoder.drafter = self.decoders[0].drafter
        self.busy_seconds = 0.0
        self.hot = False
        self.runners: tuple[Runner, Runner] | None = None  # on a lane's share of cores; on all

    @property
    def idle(self) -> bool:
        return not any(decoder.orders for decoder in self.decoders)

    def step(self, decoder: Decoder, alone: bool) -> None:
        """`alone`: no other lane has work."""
        began = time.thread_time()
        if self.runners:
            decoder.cache.runner = self.runners[alone]
        decoder.step()
        self.busy_seconds += time.thread_time() - began

    def speed_up(self, graphs: Path) -> None:
        """Move to ONNX Runtime."""
        from model_core.sampling import runtime  # slow to import

        model, shares = self.checkpoint.model, (len(self.decoders), 1)
        graph = runtime.graph_file(model, graphs)
        few, many = (runtime.useful_threads(model, cores() // share) for share in shares)
        shared = runtime.load(model, graph, few)
        self.runners = shared, runtime.load(model, graph, many) if many > few else shared
