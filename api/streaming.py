"""Running a model off the event loop, and sending events."""

import asyncio
import json
import time
from collections.abc import AsyncGenerator, Coroutine, Iterator, Sequence
from contextlib import aclosing
from typing import Any, TypeVar

from anyio import to_thread
from fastapi import Request
from fastapi.responses import StreamingResponse
from fastapi.sse import format_sse_event
from starlette.types import Receive, Scope, Send

from api.errors import ApiError, envelope, explain
from api.loaded import Loaded
from api.services import Services
from model_core.sampling.generation import Generation
from model_core.sampling.writing import Piece

Item = TypeVar("Item")
SLICE_SECONDS = 0.05
FEW_PIECES = 200


async def written(
    model: Loaded, generations: Sequence[Generation], services: Services
) -> AsyncGenerator[list[list[Piece]], None]:
    """What can be shown of each generation, as it comes."""
    orders = [order for generation in generations for order in generation.orders]
    async with aclosing(services.engine.run(model, orders)) as news:
        async for _ in news:
            shown = []
            for generation in generations:
                pieces = [piece for order in generation.orders for piece in order.take()]
                checked = generation.sources and any(piece.finish_reason for piece in pieces)
                if checked or len(pieces) > FEW_PIECES:
                    shown.append(await to_thread.run_sync(generation.absorb, pieces))
                else:
                    shown.append(generation.absorb(pieces))
            services.metrics.characters.inc(sum(len(p.text) for ready in shown for p in ready))
            yield shown


async def drain(work: Iterator[Item], services: Services) -> Item | None:
    """Advance `work` in a thread, a moment at a time; returns the last that it yields."""
    last = None

    def advance() -> bool:
        nonlocal last
        deadline = time.perf_counter() + SLICE_SECONDS
        for item in work:
            last = item
            if time.perf_counter() > deadline:
                return True
        return False

    while await to_thread.run_sync(advance, limiter=services.model_threads):
        services.engine.check_open()
    return last


async def finish(work: AsyncGenerator[object, None]) -> None:
    async with aclosing(work):
        async for _ in work:
            pass


async def while_connected(request: Request, *work: Coroutine[Any, Any, Item]) -> list[Item]:
    """The results of `work`, which is given up if the client leaves first."""
    tasks = [asyncio.create_task(part) for part in work]
    left = asyncio.ensure_future(request.receive())  # the body has been read already
    try:
        for task in tasks:
            await asyncio.wait([task, left], return_when=asyncio.FIRST_COMPLETED)
            if not task.done():
                raise ApiError(408, "The client left.")
            task.result()
        return [task.result() for task in tasks]
    finally:
        for pending in (*tasks, left):
            pending.cancel()


def event(data: object, name: str | None = None, id: int | None = None) -> bytes:
    return format_sse_event(data_str=json.dumps(data), event=name, id=str(id) if id else None)


class Stream(StreamingResponse):
    """Closes its source however the reply ends."""

    def __init__(
        self, chunks: AsyncGenerator[bytes, None], media_type: str = "text/event-stream"
    ) -> None:
        headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
        super().__init__(self._explained(chunks), 200, headers, media_type)
        self.chunks = chunks

    async def _explained(self, chunks: AsyncGenerator[bytes, None]) -> AsyncGenerator[bytes, None]:
        try:
            async for chunk in chunks:
                yield chunk
        except Exception as error:
            if self.media_type != "text/event-stream":
                raise  # bare text can only say so by breaking off
            yield event(envelope(explain(error)), "error")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with aclosing(self.chunks):
            await super().__call__(scope, receive, send)
