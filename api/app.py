from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path

from fastapi import APIRouter, Depends, FastAPI
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from sqlalchemy import select
from sqlalchemy.exc import OperationalError
from starlette.responses import FileResponse

from api.errors import ApiError, ErrorReply, handle_errors
from api.guard import Guard
from api.routers import checkpoints, datasets, experiments, generate, jobs, score
from api.services import Services, ServicesDep
from workers.settings import Settings

WEB = Path(__file__).parent / "web"
PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-cache",
}


def create_app(settings: Settings) -> FastAPI:
    services = Services(settings)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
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
    app.add_middleware(Guard, token=settings.access_token())
    handle_errors(app)

    v1 = APIRouter(
        prefix="/v1",
        dependencies=[Depends(HTTPBearer())],  # describes, for OpenAPI, what Guard enforces
        responses={"4XX": {"model": ErrorReply}},
    )
    for resource in (datasets, jobs, checkpoints, generate, score, experiments):
        v1.include_router(resource.router)
    app.include_router(v1)

    @app.get("/health")
    def health(services: ServicesDep) -> dict[str, str]:
        try:
            with services.store.transaction() as session:
                session.execute(select(1))
        except OperationalError as error:
            raise ApiError(503, "The database cannot be reached.") from error
        return {"status": "ok"}

    @app.get("/", include_in_schema=False)
    def index() -> FileResponse:
        return FileResponse(WEB / "index.html", headers=PAGE_HEADERS)

    app.mount("/static", StaticFiles(directory=WEB))
    return app
