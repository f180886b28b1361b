"""Dropout whose masks follow from a seed that the caller gives, whichever thread draws them."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

_bits: ContextVar[np.random.BitGenerator | None] = ContextVar("bits", default=None)


@contextmanager
def seeded(*seed: int) -> Iterator[None]:
    token = _bits.set(np.random.SFC64(seed))
    try:
        yield
    finally:
        _bits.reset(token)


def dropout(x: Tensor, rate: float, training: bool) -> Tensor:
    if not training or not rate:
        return x
    if not x.is_cpu or torch.compiler.is_compiling() or (bits := _bits.get()) is None:
        return F.dropout(x, rate)
    # PyTorch spends a random double on each element, which on a CPU costs more than the layer.
    draws = bits.random_raw(-(-x.numel() // 4)).view(np.uint16)[: x.numel()]
    kept = torch.from_numpy(draws >= int(rate * 2**16)).view(torch.uint8).view(x.shape)
    return x * kept.to(x.dtype).div_(1 - rate)
