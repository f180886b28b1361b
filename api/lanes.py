"""A thread that writes text: it steps a decoder for each model that it has orders for."""

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from threading import Thread

from model_core.sampling.decoding import Decoder
from model_core.sampling.orders import Order

# A request's text is sent at once, and then at gaps that grow with the crowd: each costs time.
FLUSH_SECONDS, FLUSH_SECONDS_EACH, LONGEST_FLUSH_SECONDS = 0.03, 0.008, 0.25


@dataclass(eq=False)
class Ticket:
    decoder: Decoder
    step: Callable[[], None]  # of that decoder; what it raises fails all its tickets
    orders: Sequence[Order]
    news: asyncio.Event
    loop: asyncio.AbstractEventLoop = field(default_factory=asyncio.get_running_loop)
    due: float = 0
    done: bool = False
    error: Exception | None = None


class Lane:
    def __init__(self) -> None:
        self.tickets: list[Ticket] = []
        self.arrivals: SimpleQueue[Ticket] = SimpleQueue()
        Thread(target=self._serve, daemon=True).start()

    def load(self) -> int:
        return len(self.tickets) + self.arrivals.qsize()

    def _serve(self) -> None:
        while True:
            self._admit()
            self._write()
            self._tell()

    def _admit(self) -> None:
        """Waits if there is nothing to do, or only for readers who are behind."""
        orders = (order for ticket in self.tickets for order in ticket.orders)
        busy = any(order.rows or (order.wanted and not order.done) for order in orders)
        patience = FLUSH_SECONDS if self.tickets else None
        while not (busy and self.arrivals.empty()):
            try:
                ticket = self.arrivals.get(timeout=patience)
            except Empty:
                return
            self.tickets.append(ticket)
            ticket.decoder.orders += ticket.orders
            busy = True

    def _write(self) -> None:
        for decoder, step in {ticket.decoder: ticket.step for ticket in self.tickets}.items():
            try:
                step()
            except Exception as error:
                decoder.clear()
                for ticket in self.tickets:
                    if ticket.decoder is decoder:
                        ticket.error = error

    def _tell(self) -> None:
        now, crowd = time.perf_counter(), FLUSH_SECONDS_EACH * len(self.tickets)
        for ticket in self.tickets:
            ticket.done = bool(ticket.error) or all(order.done for order in ticket.orders)
            if ticket.done or (now >= ticket.due and any(o.pieces for o in ticket.orders)):
                ticket.due = now + min(FLUSH_SECONDS + crowd, LONGEST_FLUSH_SECONDS)
                if not ticket.loop.is_closed():
                    ticket.loop.call_soon_threadsafe(ticket.news.set)
        self.tickets = [ticket for ticket in self.tickets if not ticket.done]
