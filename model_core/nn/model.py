from functools import lru_cache

import torch
from torch import Tensor, nn

from model_core.config import ModelConfig
from model_core.nn.block import Block, make_norm
from model_core.nn.embedding import Embedding
from model_core.nn.state import LayerState, State


class Transformer(nn.Module):
    """The GLU transformer, Transformer-XL and the Compressive Transformer, by configuration.

    Text of any length gives the same logits however it is cut into calls. When `context` tokens
    have been read, a model with memory commits them; one without keeps the newest half.
    """

    def __init__(self, config: ModelConfig, vocabulary_size: int) -> None:
        super().__init__()
        self.config = config
        self.embedding = Embedding(config, vocabulary_size)
        self.blocks = nn.ModuleList(Block(config) for _ in range(config.layers))
        self.norm = make_norm(config)
        self.head = nn.Linear(config.width, vocabulary_size)
        if config.zero_init:
            nn.init.zeros_(self.head.weight)

    @property
    def device(self) -> torch.device:
        return self.head.weight.device

    def empty_state(self, batch: int) -> State:
        nothing = self.head.weight.new_zeros(batch, 0, self.config.width)
        layer = LayerState(compressed=nothing, rows=nothing, usage=nothing[..., 0])
        return State((layer,) * self.config.layers, history=nothing[..., 0].long())

    def forward(
        self, tokens: Tensor, state: State | None = None, positions: Tensor | None = None
    ) -> tuple[Tensor, State]:
        """tokens [batch, length] -> logits [batch, length, vocabulary] of each next token.

        `positions` [batch, length] packs several texts into each row of one window: it restarts
        at 0 where a text begins, and no token sees beyond that.
        """
        context = self.config.context
        assert positions is None or (state is None and tokens.shape[1] <= context)
        if state is None:
            state = self.empty_state(len(tokens))
        outputs, losses = [], []
        while tokens.shape[1]:
            if state.filled == context:
                newest = state.history[:, -(context // 2) :]
                _, state = self._read(newest, self.empty_state(len(tokens)), None)
            room = context - state.filled
            x, state = self._read(tokens[:, :room], state, positions)
            outputs.append(x)
            tokens = tokens[:, room:]
            if state.filled == context and self.config.has_memory:
                state = self._commit(state)
                if state.compression_loss is not None:
                    losses.append(state.compression_loss)
        logits = self.head(self.norm(torch.cat(outputs, 1)))
        loss = torch.stack(losses).mean() if losses else None
        return logits, state._replace(compression_loss=loss)

    def _read(self, tokens: Tensor, state: State, packed: Tensor | None) -> tuple[Tensor, State]:
        """Add tokens to the open segment, which has room for them."""
        history = torch.cat([state.history, tokens], 1)
        in_order = torch.arange(state.history.shape[1], history.shape[1], device=tokens.device)
        x = self.embedding(history, in_order if packed is None else packed)
        layers = []
        for block, layer in zip(self.blocks, state.layers, strict=True):
            x, layer = block(x, layer, packed)
            layers.append(layer)
        return x, State(tuple(layers), history, state.filled + tokens.shape[1])

    def _commit(self, state: State) -> State:
        layers, losses = [], []
        for block, layer in zip(self.blocks, state.layers, strict=True):
            assert isinstance(block, Block)
            layer, loss = block.commit(layer)
            layers.append(layer)
            if loss is not None:
                losses.append(loss)
        history = state.history[:, -self.config.ngram :]
        return State(tuple(layers), history, 0, torch.stack(losses).sum() if losses else None)


@lru_cache(256)
def count_parameters(config: ModelConfig, vocabulary_size: int) -> int:
    """Without allocating them."""
    with torch.device("meta"):
        return sum(weight.numel() for weight in Transformer(config, vocabulary_size).parameters())
