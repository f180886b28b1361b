"""A checkpoint file, used with no server. It answers as the client does."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, cast

import torch

from charloom.replies import Event, Score
from model_core.checkpoint import Checkpoint
from model_core.sampling.decoding import Decoder
from model_core.sampling.generation import Generation, GenerationOptions
from model_core.sampling.scoring import score
from model_core.text.characters import normalise


class LocalModel:
    def __init__(self, path: Path) -> None:
        self.checkpoint = Checkpoint.load(path)
        self.vocabulary = self.checkpoint.header.vocabulary

    def stream_events(self, **fields: Any) -> Iterator[Event]:
        torch.set_num_threads(1)  # a character is too little work to share out
        options = GenerationOptions.checked(fields)
        generation = Generation(self.checkpoint, options)
        for pieces in Decoder(self.checkpoint.model, self.vocabulary).run(*generation.orders):
            for piece in generation.absorb(pieces):
                yield Event("message", {"index": piece.sample, "text": piece.text}, "")
        samples = list(map(asdict, generation.samples))
        yield Event("done", {"data": samples, "seed": options.seed, "shortfall": 0}, "")

    def score(self, texts: Sequence[str]) -> list[Score]:
        scoring = score(self.checkpoint.model, self.vocabulary, list(map(normalise, texts)))
        return [cast(Score, asdict(found)) for found in scoring.scores()]
