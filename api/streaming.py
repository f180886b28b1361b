"""Running a model off the event loop, and sending events."""

import json
import time
from collections.abc import AsyncIterator, Iterable
from typing import TypeVar

from anyio import to_thread
from fastapi import Request
from fastapi.responses import StreamingResponse
from fastapi.sse import format_sse_event

from api.errors import ApiError
from api.services import Services

Item = TypeVar("Item")
SLICE_SECONDS = 0.02


async def in_slices(work: Iterable[Item], services: Services) -> AsyncIterator[list[Item]]:
    """Advance `work` in a thread, a moment at a time; it stops when it is no longer asked.

    The first item that holds anything is passed on at once. At shutdown it ends early.
    """
    iterator, begun, finished = iter(work), False, False

    def advance() -> list[Item]:
        nonlocal begun, finished
        items, deadline = [], time.perf_counter() + SLICE_SECONDS
        for item in iterator:
            items.append(item)
            first = bool(item) and not begun
            begun = begun or first
            if first or time.perf_counter() > deadline:
                return items
        finished = True
        return items

    while not finished and not services.closing:
        yield await to_thread.run_sync(advance, limiter=services.model_threads)


async def finish(work: Iterable[object], request: Request, services: Services) -> None:
    """Do all of `work`, unless the client leaves first."""
    async for _ in in_slices(work, services):
        if await request.is_disconnected():
            raise ApiError(408, "The client left.")
    if services.closing:
        raise ApiError(503, "The server is shutting down.")


def event(data: object, name: str | None = None, id: int | None = None) -> bytes:
    return format_sse_event(data_str=json.dumps(data), event=name, id=str(id) if id else None)


def stream(
    chunks: AsyncIterator[bytes], media_type: str = "text/event-stream"
) -> StreamingResponse:
    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    return StreamingResponse(chunks, media_type=media_type, headers=headers)
