"""Several devices on one job. Rank 0 decides everything; the others do as it does."""

import os
import socket
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Literal

import torch
from torch import Tensor, distributed

from model_core.nn.state import State

Command = float | Literal["gather"]  # a step at this progress, or sending rank 0 the memories
GATHER, END = -1.0, -2.0
PATIENCE = timedelta(days=1)  # the others wait while rank 0 validates and saves


class Team:
    """A team of one, unless `join` is called."""

    rank, size = 0, 1

    def join(self, meeting: Path, rank: int, size: int, device: torch.device) -> None:
        loopback = socket.if_indextoname(1)
        os.environ.update(GLOO_SOCKET_IFNAME=loopback, NCCL_SOCKET_IFNAME=loopback)
        backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
        distributed.init_process_group(backend, f"file://{meeting}", PATIENCE, size, rank)
        self.rank, self.size = rank, size

    def dismiss(self) -> None:
        self.order(END)

    def leave(self) -> None:
        if self.size > 1:
            distributed.destroy_process_group()

    def order(self, progress: float) -> None:
        if self.size > 1 and self.rank == 0:
            distributed.broadcast(torch.tensor(progress, dtype=torch.float64), 0)

    def commands(self) -> Iterator[Command]:
        command = torch.zeros((), dtype=torch.float64)
        while True:
            distributed.broadcast(command, 0)
            if command == END:
                return
            yield "gather" if command == GATHER else command.item()

    def add_up(self, tensors: list[Tensor]) -> None:
        if self.size > 1:
            flat = torch.cat([tensor.flatten() for tensor in tensors])
            distributed.all_reduce(flat)
            for tensor, part in zip(tensors, flat.split([t.numel() for t in tensors]), strict=True):
                tensor.copy_(part.view_as(tensor))

    def gather(self, state: State) -> State:
        """The memories of all ranks' rows."""
        if self.size == 1:
            return state
        self.order(GATHER)

        def gathered(own: Tensor) -> Tensor:
            if not own.numel():
                return own.new_empty(len(own) * self.size, *own.shape[1:])
            parts = [own.new_empty(own.shape) for _ in range(self.size)]
            distributed.all_gather(parts, own.contiguous())
            return torch.cat(parts)

        return state.map(gathered)
