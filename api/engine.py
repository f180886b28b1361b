"""Which models are loaded, and the sharing of their work among lanes."""

import asyncio
import logging
from collections import OrderedDict
from collections.abc import AsyncGenerator, Callable, Sequence
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from threading import Lock, Thread

import psutil

from api.errors import ApiError
from api.lanes import Lane, Ticket
from api.loaded import Loaded
from model_core.checkpoint import Checkpoint
from model_core.device import cores
from model_core.sampling.decoding import Decoder
from model_core.sampling.orders import Order
from model_core.sizes import WEIGHT_COPIES

LOADED_MODELS = 8
MEMORY_SHARE = 0.25
LANES = 2  # one runs Python while the other runs the model
HOT_SECONDS = 1  # a model that has taken this much processor time moves to ONNX Runtime
log = logging.getLogger(__name__)


class Engine:
    def __init__(self, weights: Callable[[str], Path], graphs: Path) -> None:
        self.weights, self.graphs = weights, graphs
        self.models: OrderedDict[str, Loaded] = OrderedDict()
        self.lanes = [Lane() for _ in range(min(LANES, cores()))]
        self.closing = False  # once set, all work fails
        self._models_lock, self._loading = Lock(), Lock()
        self._hot: SimpleQueue[Loaded] = SimpleQueue()
        Thread(target=self._speed_up, daemon=True).start()

    @property
    def requests(self) -> int:
        """Those that a lane still works for. The tickets of one share their `news`."""
        return len({ticket.news for lane in self.lanes for ticket in lane.tickets})

    def model(self, id: str) -> Loaded:
        """Blocks while it loads. Raises 429 if every place is taken by a model in use."""
        if found := self._touch(id):
            return found
        with self._loading:
            if found := self._touch(id):
                return found
            path = self.weights(id)
            self._make_room(WEIGHT_COPIES * path.stat().st_size)
            found = Loaded(Checkpoint.load(path), len(self.lanes))
            with self._models_lock:
                self.models[id] = found
            return found

    def forget(self, keep: Callable[[str], bool]) -> None:
        with self._models_lock:
            self.models = OrderedDict(item for item in self.models.items() if keep(item[0]))

    async def run(self, model: Loaded, orders: Sequence[Order]) -> AsyncGenerator[None, None]:
        """Yields whenever the orders have new pieces. The work ends when this is closed."""
        news, tickets = asyncio.Event(), []
        places = sorted(zip(self.lanes, model.decoders, strict=True), key=lambda p: p[0].load())
        for first, (lane, decoder) in enumerate(places[: len(orders)]):
            step = partial(self._step, model, decoder)
            tickets.append(Ticket(decoder, step, orders[first :: len(places)], news))
            lane.arrivals.put(tickets[-1])
        try:
            done = False
            while not done:
                await news.wait()
                news.clear()
                done = all(ticket.done for ticket in tickets)
                for ticket in tickets:
                    if ticket.error:
                        raise ticket.error
                yield
        finally:
            for order in orders:
                order.cancelled = True

    def check_open(self) -> None:
        if self.closing:
            raise ApiError(503, "The server is shutting down.")

    def _touch(self, id: str) -> Loaded | None:
        with self._models_lock:
            if id in self.models:
                self.models.move_to_end(id)
            return self.models.get(id)

    def _make_room(self, needed: int) -> None:
        allowed = psutil.virtual_memory().total * MEMORY_SHARE - needed
        with self._models_lock:
            while len(self.models) >= LOADED_MODELS or (
                self.models
                and sum(m.checkpoint.header.sampling_bytes for m in self.models.values()) > allowed
            ):
                idle = (id for id, model in self.models.items() if model.idle)
                if (oldest := next(idle, None)) is None:
                    raise ApiError(429, "Too many different checkpoints are in use at once.")
                del self.models[oldest]

    def _step(self, model: Loaded, decoder: Decoder) -> None:
        self.check_open()
        model.step(decoder, alone=sum(bool(lane.tickets) for lane in self.lanes) == 1)
        if not model.hot and model.busy_seconds >= HOT_SECONDS:
            model.hot = True
            self._hot.put(model)

    def _speed_up(self) -> None:
        while True:
            try:
                self._hot.get().speed_up(self.graphs)
            except Exception:
                log.exception("A model stays on PyTorch, which is slower")
