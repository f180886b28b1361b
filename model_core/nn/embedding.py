import torch
from torch import Tensor, nn
from torch.nn import functional as F

from model_core.config import ModelConfig
from model_core.nn.positions import sinusoids

# Part of the checkpoint format: other constants would look up other rows.
HASH_MULTIPLIER = 1_000_003
HASH_MODULUS = 2**31 - 1


class Embedding(nn.Module):
    """A vector for each character, plus one for each short run of characters that it ends."""

    sinusoids: Tensor | None

    def __init__(self, config: ModelConfig, vocabulary_size: int) -> None:
        super().__init__()
        self.config = config
        self.characters = nn.Embedding(vocabulary_size, config.width)
        self.ngrams = nn.ParameterList(
            torch.zeros(config.ngram_rows, config.width) for _ in range(config.ngram - 1)
        )
        absolute = config.positions == "sinusoidal"
        table = sinusoids(config.context, config.width) if absolute else None
        self.register_buffer("sinusoids", table, persistent=False)

    def forward(self, history: Tensor, positions: Tensor) -> Tensor:
        """Embed the last tokens of `history`; `positions` counts the tokens each may look back."""
        length = positions.shape[-1]
        code = history[:, -length:]
        x = self.characters(code)
        if self.sinusoids is not None:
            x = x * self.config.width**0.5 + self.sinusoids[positions]

        history = F.pad(history, (len(self.ngrams), 0))
        for back, table in enumerate(self.ngrams, start=1):
            earlier = (history[:, -length - back : -back] + 1) * (positions >= back)
            code = (code * HASH_MULTIPLIER + earlier) % HASH_MODULUS
            rows = F.embedding(code % len(table), table)
            kept = F.dropout(torch.ones_like(x[..., :1]), self.config.ngram_dropout, self.training)
            x = torch.addcmul(x, rows, kept)
        return x
