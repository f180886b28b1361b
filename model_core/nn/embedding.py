import torch
from torch import Tensor, nn
from torch.nn import functional as F

from model_core.config import ModelConfig
from model_core.nn.dropout import dropout
from model_core.nn.positions import sinusoids

# Part of the checkpoint format: other constants would look up other rows.
HASH_MULTIPLIER = 1_000_003
HASH_MODULUS = 2**31 - 1
NGRAM_WIDTH = 32


class Embedding(nn.Module):
    """A vector for each character, plus one for the short runs of characters that it ends."""

    sinusoids: Tensor | None

    def __init__(self, config: ModelConfig, vocabulary_size: int) -> None:
        super().__init__()
        self.config = config
        self.characters = nn.Embedding(vocabulary_size, config.width)
        self.characters.weight.data *= config.embedding_scale
        self.ngrams = NGrams(config) if config.ngram > 1 else None
        absolute = config.positions == "sinusoidal"
        table = sinusoids(config.context, config.width) if absolute else None
        self.register_buffer("sinusoids", table, persistent=False)

    def forward(self, recent: Tensor, depth: Tensor) -> Tensor:
        """recent: [batch, length, ngram], each token and then those before it, newest first."""
        x = self.characters(recent[..., 0])
        if self.sinusoids is not None:
            x = x * self.config.width**0.5 + self.sinusoids[depth]
        return x if self.ngrams is None else x + self.ngrams(recent, depth)


class NGrams(nn.Module):
    """A hashed table for each length of run from 2 up. Narrow rows make room for many."""

    powers: Tensor

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        tables = config.ngram - 1
        self.rows = nn.Parameter(torch.zeros(tables * config.ngram_rows, NGRAM_WIDTH))
        self.projection = nn.Linear(tables * NGRAM_WIDTH, config.width, bias=False)
        powers = [pow(HASH_MULTIPLIER, back + 1, HASH_MODULUS) for back in range(config.ngram)]
        self.register_buffer("powers", torch.tensor(powers), persistent=False)

    def forward(self, recent: Tensor, depth: Tensor) -> Tensor:
        size = self.config.ngram_rows
        back = torch.arange(self.config.ngram, device=recent.device)
        codes = ((recent + 1) * (back <= depth[..., None]) * self.powers).cumsum(-1)[..., 1:]
        rows = F.embedding(codes % HASH_MODULUS % size + back[:-1] * size, self.rows)
        if self.training:
            rows = rows * dropout(torch.ones_like(rows[..., :1]), self.config.ngram_dropout, True)
        return self.projection(rows.flatten(2))
