from typing import Annotated

from anyio import to_thread
from fastapi import APIRouter, Query, Request
from fastapi.concurrency import contextmanager_in_threadpool
from fastapi.responses import FileResponse

from api.resources import (
    Name,
    Page,
    Paging,
    PagingDep,
    Reply,
    Validated,
    find,
    find_checkpoint,
    page,
)
from api.services import ServicesDep
from api.uploads import form_schema, receive_form
from model_core import checkpoint as files
from model_core.config import Preset, Strict
from model_core.errors import InputError
from model_core.text.characters import Unit
from model_core.text.files import Upload
from workers import retention
from workers.store.store import WEIGHTS_FILE, Store, keep, weights_key
from workers.store.tables import Checkpoint, Job, new_id

router = APIRouter(tags=["checkpoints"])


class CheckpointReply(Reply, Validated):
    name: str
    job: str | None  # None if it was imported
    preset: Preset
    parameters: int
    step: int
    unit: Unit
    train_seconds: float


class CheckpointPaging(Paging):
    imported: bool = False  # only those


class ImportForm(Strict):
    name: Name | None = None


@router.post("/checkpoints", status_code=201, openapi_extra=form_schema(ImportForm))
async def import_checkpoint(request: Request, services: ServicesDep) -> CheckpointReply:
    """A file that was downloaded from any installation."""
    async with contextmanager_in_threadpool(services.store.blobs.scratch()) as folder:
        form, (upload, *others) = await receive_form(request, folder, ImportForm)
        if others:
            raise InputError("Send one checkpoint at a time.", "file")
        return await to_thread.run_sync(
            _store, services.store, upload, form, limiter=services.ingest_threads
        )


def _store(store: Store, upload: Upload, form: ImportForm) -> CheckpointReply:
    header, id = files.Checkpoint.load(upload.path).header, new_id("ckpt")
    with store.create(weights_key(id)) as folder:
        upload.path.rename(folder / WEIGHTS_FILE)
    row = Checkpoint(
        id=id,
        name=form.name or upload.name,
        lineage=[],
        preset=header.config.preset,
        parameters=header.parameters,
        step=header.step,
        unit=header.vocabulary.unit,
        train_seconds=0,
        resumable=False,
    )
    with store.transaction() as session:
        keep(session, weights_key(id))
        session.add(row)
        session.flush()
        return CheckpointReply.model_validate(row)


@router.get("/checkpoints")
def list_checkpoints(
    paging: Annotated[CheckpointPaging, Query()], services: ServicesDep
) -> Page[CheckpointReply]:
    wanted = [Checkpoint.job.is_(None)] if paging.imported else []
    with services.store.transaction() as session:
        rows, more = page(session, Checkpoint, paging, *wanted)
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
    services.free_space()
