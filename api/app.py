import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from anyio import to_thread
from fastapi import APIRouter, Depends, FastAPI
from fastapi.security import HTTPBearer

from api.errors import ErrorReply, handle_errors
from api.guard import Guard
from api.metrics import Timing
from api.page import add_page
from api.routers import (
    checkpoints,
    completions,
    datasets,
    experiments,
    generate,
    health,
    jobs,
    progress,
    score,
)
from api.services import Services
from workers.settings import Settings
from workers.store.store import SWEEP_SECONDS

log = logging.getLogger(__name__)


def create_app(settings: Settings) -> FastAPI:
    services = Services(settings)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        sweeping = asyncio.create_task(_sweep(services))
        yield
        sweeping.cancel()
        services.celery.close()
        services.store.engine.dispose()

    # FastAPI's own documentation pages load their scripts from another host.
    app = FastAPI(
        title="Charloom",
        version=version("charloom"),
        docs_url=None,
        redoc_url=None,
        lifespan=lifespan,
    )
    app.state.services = services
    app.add_middleware(Guard, settings.access_token(), settings.allowed_hosts.split(","))
    app.add_middleware(Timing, services.metrics)
    handle_errors(app)

    closed = APIRouter(
        dependencies=[Depends(HTTPBearer())],  # describes, for OpenAPI, what Guard enforces
        responses={"4XX": {"model": ErrorReply}},
    )
    for resource in (
        generate,
        completions,
        score,
        datasets,
        jobs,
        progress,
        checkpoints,
        experiments,
    ):
        closed.include_router(resource.router, prefix="/v1")
    closed.include_router(health.closed)
    app.include_router(closed)
    app.include_router(health.router)
    add_page(app)
    return app


async def _sweep(services: Services) -> None:
    while True:
        try:
            await to_thread.run_sync(services.store.sweep)
        except Exception as error:
            log.warning("Will try again: %s", error)
        await asyncio.sleep(SWEEP_SECONDS)
