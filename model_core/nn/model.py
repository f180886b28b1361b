from collections.abc import Sequence
from functools import lru_cache
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from model_core.config import ModelConfig
from model_core.nn.block import Block, make_norm
from model_core.nn.embedding import Embedding
from model_core.nn.past import Past
from model_core.nn.positions import Places
from model_core.nn.state import LayerState, State, Trace


class Transformer(nn.Module):
    """The GLU transformer, Transformer-XL and the Compressive Transformer, by configuration.

    Text of any length gives the same logits however it is cut into calls. When `context` tokens
    have been read, a model with memory commits them; one without keeps the newest half.
    """

    def __init__(self, config: ModelConfig, vocabulary_size: int) -> None:
        super().__init__()
        self.config = config
        self.embedding = Embedding(config, vocabulary_size)
        blocks = [Block(config, layer >= config.local_layers) for layer in range(config.layers)]
        self.blocks = cast(Sequence[Block], nn.ModuleList(blocks))
        self.norm = make_norm(config)
        self.head = nn.Linear(config.width, vocabulary_size)
        if config.zero_init:
            nn.init.zeros_(self.head.weight)

    @property
    def device(self) -> torch.device:
        return self.head.weight.device

    @property
    def multiplied_weights(self) -> int:
        """How many each token meets; embeddings are only looked up."""
        return sum(w.numel() for name, w in self.named_parameters() if "embedding" not in name)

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
                _, state, _ = self.extend(newest, self.empty_state(len(tokens)))
            room = context - state.filled
            x, state, _ = self.extend(tokens[:, :room], state, positions)
            outputs.append(x)
            tokens = tokens[:, room:]
            if state.filled == context and self.config.has_memory:
                state = self.commit(state)
                if state.compression_loss is not None:
                    losses.append(state.compression_loss)
        logits = self.predict(torch.cat(outputs, 1) if len(outputs) > 1 else outputs[0])
        loss = torch.stack(losses).mean() if losses else None
        return logits, state._replace(compression_loss=loss)

    def read(
        self,
        recent: Tensor,
        places: Places,
        before: Sequence[tuple[Past | None, Sequence[Tensor]]],
        weigh: bool,
    ) -> tuple[Tensor, list[Trace]]:
        """The network itself. `before` gives each layer its past, and its last token's inputs."""
        x, traces = self.embedding(recent, places.depth), []
        for block, (past, last) in zip(self.blocks, before, strict=True):
            x, trace = block(x, past, last, places, weigh)
            traces.append(trace)
        return x, traces

    def predict(self, x: Tensor) -> Tensor:
        return self.head(self.norm(x))

    def extend(
        self, tokens: Tensor, state: State, packed: Tensor | None = None, weigh: bool = False
    ) -> tuple[Tensor, State, list[Trace]]:
        """Add tokens to the open segment, which has room for them."""
        config, length, past = self.config, tokens.shape[1], state.slots
        history = torch.cat([state.history, tokens], 1)
        padded = F.pad(history, (config.ngram - 1, 0))
        recent = padded.unfold(1, config.ngram, 1)[:, -length:].flip(-1)
        slots = torch.arange(past + length, device=tokens.device)[None]
        depth = slots[:, :length] + state.history.shape[1] if packed is None else packed
        places = Places.of(slots[:, past:], depth, slots[:, :past], packed is not None)
        places = places._replace(causal=not past and packed is None)

        before = [
            (block.recall(layer), () if layer.last is None else layer.last.split(1, dim=1))
            for block, layer in zip(self.blocks, state.layers, strict=True)
        ]
        x, traces = self.read(recent, places, before, weigh or config.tracks_usage)
        layers = tuple(
            layer.remember(trace.rows, drawn(trace) if config.tracks_usage else None)
            if config.has_memory
            else layer.cache(trace)
            for layer, trace in zip(state.layers, traces, strict=True)
        )
        return x, State(layers, history, state.filled + length), traces

    def commit(self, state: State) -> State:
        """End a full segment of a model with memory."""
        layers, losses = zip(*map(Block.commit, self.blocks, state.layers), strict=True)
        found = [loss for loss in losses if loss is not None]
        history = state.history[:, -self.config.ngram :]
        return State(layers, history, 0, torch.stack(found).sum() if found else None)


def drawn(trace: Trace) -> Tensor:
    """[batch, keys]: the attention that each key drew from all heads and tokens."""
    assert trace.weights is not None
    return trace.weights.float().sum((1, 2))


@lru_cache(256)
def weight_shapes(config: ModelConfig, vocabulary_size: int) -> dict[str, torch.Size]:
    """Without allocating them."""
    with torch.device("meta"):
        return {
            name: w.shape for name, w in Transformer(config, vocabulary_size).named_parameters()
        }
