"""The one thread that writes all text, and the models that it has loaded."""

import asyncio
import logging
import time
from collections import OrderedDict
from collections.abc import AsyncGenerator, Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Lock, Thread

import psutil

from api.errors import ApiError
from model_core.checkpoint import Checkpoint
from model_core.sampling.decoding import Decoder
from model_core.sampling.orders import Order

LOADED_MODELS = 8
MEMORY_SHARE = 0.25
# A request's text is sent at once, and then at gaps that grow with the crowd: each costs time.
FLUSH_SECONDS, FLUSH_SECONDS_EACH, LONGEST_FLUSH_SECONDS = 0.03, 0.004, 0.25
HOT_SECONDS = 0.25  # a model that has been this busy moves to ONNX Runtime
log = logging.getLogger(__name__)


@dataclass(eq=False)
class Loaded:
    checkpoint: Checkpoint
    decoder: Decoder
    busy_seconds: float = 0
    fast: bool = False


@dataclass(eq=False)
class Ticket:
    model: Loaded
    orders: Sequence[Order]
    news: asyncio.Event = field(default_factory=asyncio.Event)
    loop: asyncio.AbstractEventLoop = field(default_factory=asyncio.get_running_loop)
    due: float = 0
    done: bool = False
    error: Exception | None = None


class Engine:
    def __init__(self, weights: Callable[[str], Path], graphs: Path) -> None:
        self.weights, self.graphs = weights, graphs
        self.models: OrderedDict[str, Loaded] = OrderedDict()
        self.tickets: list[Ticket] = []
        self._models_lock, self._loading = Lock(), Lock()
        self._arrivals: SimpleQueue[Ticket] = SimpleQueue()
        self._hot: SimpleQueue[Loaded] = SimpleQueue()
        self._closing = False
        self._thread = Thread(target=self._serve, daemon=True)
        self._thread.start()
        Thread(target=self._speed_up, daemon=True).start()

    def model(self, id: str) -> Loaded:
        """Blocks while it loads. Raises 429 if every place is taken by a model in use."""
        if found := self._touch(id):
            return found
        with self._loading:
            if found := self._touch(id):
                return found
            path = self.weights(id)
            self._make_room(3 * path.stat().st_size)
            checkpoint = Checkpoint.load(path)
            found = Loaded(checkpoint, Decoder(checkpoint.model, checkpoint.header.vocabulary))
            with self._models_lock:
                self.models[id] = found
            return found

    def forget(self, keep: Callable[[str], bool]) -> None:
        with self._models_lock:
            self.models = OrderedDict(item for item in self.models.items() if keep(item[0]))

    async def run(self, model: Loaded, orders: Sequence[Order]) -> AsyncGenerator[None, None]:
        """Yields whenever the orders have new pieces. The work ends when this is closed."""
        ticket = Ticket(model, orders)
        self._arrivals.put(ticket)
        try:
            while True:
                await ticket.news.wait()
                ticket.news.clear()
                done = ticket.done
                if ticket.error:
                    raise ticket.error
                yield
                if done:
                    return
        finally:
            for order in orders:
                order.cancelled = True

    def close(self) -> None:
        """From now on, every request fails."""
        self._closing = True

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
                idle = (id for id, model in self.models.items() if not model.decoder.orders)
                if (oldest := next(idle, None)) is None:
                    raise ApiError(429, "Too many different checkpoints are in use at once.")
                del self.models[oldest]

    def _serve(self) -> None:
        while True:
            self._admit()
            for model in dict.fromkeys(ticket.model for ticket in self.tickets):
                self._step(model)
            now, crowd = time.perf_counter(), FLUSH_SECONDS_EACH * len(self.tickets)
            for ticket in self.tickets:
                ticket.done = bool(ticket.error) or all(order.done for order in ticket.orders)
                if ticket.done or (now >= ticket.due and any(o.pieces for o in ticket.orders)):
                    ticket.due = now + min(FLUSH_SECONDS + crowd, LONGEST_FLUSH_SECONDS)
                    if not ticket.loop.is_closed():
                        ticket.loop.call_soon_threadsafe(ticket.news.set)
            self.tickets = [ticket for ticket in self.tickets if not ticket.done]

    def _admit(self) -> None:
        """Waits if there is nothing to do, or only for readers who are behind."""
        orders = (order for ticket in self.tickets for order in ticket.orders)
        busy = any(order.rows or (order.wanted and not order.done) for order in orders)
        patience = FLUSH_SECONDS if self.tickets else None
        while not (busy and self._arrivals.empty()):
            try:
                ticket = self._arrivals.get(timeout=patience)
            except Empty:
                return
            self.tickets.append(ticket)
            ticket.model.decoder.orders += ticket.orders
            busy = True

    def _step(self, model: Loaded) -> None:
        began = time.perf_counter()
        try:
            if self._closing:
                raise ApiError(503, "The server is shutting down.")
            model.decoder.step()
        except Exception as error:
            model.decoder.clear()
            for ticket in self.tickets:
                if ticket.model is model:
                    ticket.error = error
        cold = model.busy_seconds < HOT_SECONDS
        model.busy_seconds += time.perf_counter() - began
        if cold and model.busy_seconds >= HOT_SECONDS:
            self._hot.put(model)

    def _speed_up(self) -> None:
        while True:
            model = self._hot.get()
            try:
                from model_core.sampling import runtime  # slow to import

                graph = runtime.graph_file(model.checkpoint.model, self.graphs)
                model.decoder.cache.runner = runtime.load(model.checkpoint.model, graph)
                model.fast = True
            except Exception:
                log.exception("A model stays on PyTorch, which is slower")
            del model
