"""The compression functions and losses of Rae et al., "Compressive Transformers"."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from model_core.config import LEARNED_COMPRESSIONS, ModelConfig
from model_core.nn.attention import Attention


class Compressor(nn.Module):
    """Turns k·c evicted rows into k slots."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.kind, self.rate = config.compression, config.compression_rate
        width, rate = config.width, self.rate
        if self.kind in LEARNED_COMPRESSIONS:
            # A convolution whose stride is its kernel, as the matrix product that it is.
            self.conv = nn.Linear(rate * width, width)
        if self.kind == "dilated_conv":
            self.context = nn.Conv1d(width, width, kernel_size=3, dilation=rate, padding=rate)
        if config.compression_loss == "autoencoder":
            self.decoder = nn.Linear(width, rate * width)

    def forward(self, rows: Tensor, usage: Tensor) -> Tensor:
        """rows: [batch, k·c, width]; usage: [batch, k·c], the mean attention that each drew."""
        match self.kind:
            case "conv":
                return self.conv(rows.unflatten(1, (-1, self.rate)).flatten(2))
            case "dilated_conv":
                widened = rows + self.context(rows.mT).mT
                return self.conv(widened.unflatten(1, (-1, self.rate)).flatten(2))
            case "mean":
                return rows.unflatten(1, (-1, self.rate)).mean(2)
            case "max":
                return rows.unflatten(1, (-1, self.rate)).amax(2)
            case "most_used":
                kept = usage.topk(rows.shape[1] // self.rate).indices.sort().values
                return rows.take_along_dim(kept[..., None], dim=1)

    def autoencoding_loss(self, rows: Tensor, slots: Tensor) -> Tensor:
        return F.mse_loss(self.decoder(slots).reshape(rows.shape).float(), rows)


def attention_loss(
    attention: Attention, norm: nn.LayerNorm, segment: Tensor, rows: Tensor, slots: Tensor
) -> Tensor:
    """How differently the segment attends to the evicted rows and to their compression."""

    def normed(x: Tensor) -> Tensor:
        return F.layer_norm(x, x.shape[-1:], *_frozen(norm), norm.eps)

    def attend(source: Tensor) -> Tensor:
        keys = attention.matchable(F.linear(source, *_frozen(attention.key)), None)
        values = attention.split(F.linear(source, *_frozen(attention.value)))
        return ((query @ keys.mT).softmax(-1) @ values).float()

    with torch.no_grad():
        query = attention.matchable(F.linear(normed(segment), *_frozen(attention.query)), None)
        query = query.contiguous() * query.shape[-1] ** -0.5
        target = attend(normed(rows))
    return F.mse_loss(attend(normed(slots)), target)


def _frozen(module: nn.Linear | nn.LayerNorm) -> tuple[Any, Any]:
    """Its weight and bias, to pass gradients to its input alone."""
    weight, bias = (
        None if part is None else part.detach() for part in (module.weight, module.bias)
    )
    return weight, bias
