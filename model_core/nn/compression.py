"""The compression functions and losses of Rae et al., "Compressive Transformers"."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional as F

from model_core.config import ModelConfig
from model_core.nn.attention import Attention


class Compressor(nn.Module):
    """Turns k·c evicted rows into k slots."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.kind, self.rate = config.compression, config.compression_rate
        width, rate = config.width, self.rate
        if self.kind == "conv":
            self.conv = nn.Conv1d(width, width, kernel_size=rate, stride=rate)
        if self.kind == "dilated_conv":
            self.context = nn.Conv1d(width, width, kernel_size=3, dilation=rate, padding=rate)
            self.conv = nn.Conv1d(width, width, kernel_size=rate, stride=rate)
        if config.compression_loss == "autoencoder":
            self.decoder = nn.Linear(width, rate * width)

    def forward(self, rows: Tensor, usage: Tensor) -> Tensor:
        """rows: [batch, k·c, width]; usage: [batch, k·c], the mean attention that each drew."""
        match self.kind:
            case "conv":
                return self.conv(rows.mT).mT
            case "dilated_conv":
                return self.conv(rows.mT + self.context(rows.mT)).mT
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
    attention: Attention, norm: nn.Module, segment: Tensor, rows: Tensor, slots: Tensor
) -> Tensor:
    """How differently the segment attends to the evicted rows and to their compression."""
    norm_, query_, key_, value_ = map(
        _frozen, (norm, attention.query, attention.key, attention.value)
    )
    query = attention.matchable(query_(norm_(segment)), None)

    def attend(source: Tensor) -> Tensor:
        source = norm_(source)
        keys = attention.matchable(key_(source), None)
        weights = (query @ keys.mT * query.shape[-1] ** -0.5).softmax(-1)
        return (weights @ attention.split(value_(source)).transpose(1, 2)).float()

    with torch.no_grad():
        target = attend(rows)
    return F.mse_loss(attend(slots), target)


def _frozen(module: nn.Module) -> Callable[[Tensor], Tensor]:
    """The module's function, passing gradients to its input but not to its weights."""
    weights = {name: weight.detach() for name, weight in module.named_parameters()}
    return lambda x: functional_call(module, weights, x)
