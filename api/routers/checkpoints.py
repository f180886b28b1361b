from fastapi import APIRouter
from fastapi.responses import FileResponse

from api.resources import Page, PagingDep, Reply, Validated, find, find_checkpoint, page
from api.services import ServicesDep
from model_core.text.characters import Unit
from workers import retention
from workers.store.tables import Checkpoint, Job

router = APIRouter(tags=["checkpoints"])


class CheckpointReply(Reply, Validated):
    job: str
    step: int
    unit: Unit
    train_seconds: float


@router.get("/checkpoints")
def list_checkpoints(paging: PagingDep, services: ServicesDep) -> Page[CheckpointReply]:
    with services.store.transaction() as session:
        rows, more = page(session, Checkpoint, paging)
    return Page(data=[CheckpointReply.model_validate(row) for row in rows], has_more=more)


@router.get("/jobs/{id}/checkpoints")
def list_job_checkpoints(
    id: str, paging: PagingDep, services: ServicesDep
) -> Page[CheckpointReply]:
    """Earliest first."""
    with services.store.transaction() as session:
        ours = Checkpoint.job == find(session, Job, id).id
        rows, more = page(session, Checkpoint, paging, ours, oldest_first=True)
    return Page(data=[CheckpointReply.model_validate(row) for row in rows], has_more=more)


@router.get("/checkpoints/{id}")
def read_checkpoint(id: str, services: ServicesDep) -> CheckpointReply:
    with services.store.transaction() as session:
        return CheckpointReply.model_validate(find_checkpoint(session, id))


@router.get("/checkpoints/{id}/file", response_class=FileResponse)
def download_checkpoint(id: str, services: ServicesDep) -> FileResponse:
    with services.store.transaction() as session:
        id = find_checkpoint(session, id).id
    return FileResponse(
        services.store.weights(id),
        filename=f"{id}.safetensors",
        media_type="application/octet-stream",
    )


@router.delete("/checkpoints/{id}", status_code=204)
def delete_checkpoint(id: str, services: ServicesDep) -> None:
    with services.store.transaction() as session:
        retention.delete_checkpoint(session, find(session, Checkpoint, id))
    services.store.delete_checkpoint_files([id])
