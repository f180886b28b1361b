"""How the service itself is doing."""

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel, ConfigDict

from api.errors import ApiError
from api.resources import Page
from api.services import ServicesDep
from model_core.config import Hardware
from workers import jobs

router = APIRouter(tags=["service"])
closed = APIRouter(tags=["service"])


class WorkerReply(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    id: str
    host: str
    hardware: Hardware
    job: str | None


@router.get("/health")
def health(services: ServicesDep) -> dict[str, str]:
    """200 once the service can take work: its database answers."""
    list_workers(services)
    return {"status": "ok"}


@router.get("/health/ready")
def ready(services: ServicesDep) -> dict[str, str]:
    """200 once it can also do that work: a worker is alive."""
    if not list_workers(services).data:
        raise ApiError(503, "No worker is alive.")
    return {"status": "ok"}


@closed.get("/v1/workers")
def list_workers(services: ServicesDep) -> Page[WorkerReply]:
    """Those that are alive, with their devices."""
    with services.store.transaction() as session:
        workers = [WorkerReply.model_validate(row) for row in jobs.live_workers(session)]
    return Page(data=workers, has_more=False)


@closed.get("/metrics", response_class=Response)
def metrics(services: ServicesDep) -> Response:
    """For Prometheus."""
    return Response(generate_latest(services.metrics.registry), media_type=CONTENT_TYPE_LATEST)
