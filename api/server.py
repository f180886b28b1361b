"""The app on uvicorn."""

import gc
import socket
from collections.abc import Callable
from types import FrameType

import torch
import torch._dynamo  # the first model to be sized would import it, on a request's time
import uvicorn

from api.app import create_app
from workers.settings import Settings


class Server(uvicorn.Server):
    def __init__(self, settings: Settings, on_ready: Callable[[], None]) -> None:
        # A character is too little work to share out, and a trainer may need the other cores.
        torch.set_num_threads(1)
        self.app, self.on_ready = create_app(settings), on_ready
        super().__init__(uvicorn.Config(self.app, log_config=None, timeout_graceful_shutdown=5))

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        gc.freeze()  # or each collection would go through all that was imported
        self.on_ready()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self.app.state.services.engine.closing = True  # or open streams would hold it up
        super().handle_exit(sig, frame)
