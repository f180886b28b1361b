from dataclasses import asdict

from anyio import to_thread
from fastapi import APIRouter, Request
from fastapi.concurrency import contextmanager_in_threadpool
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

from api.errors import ApiError
from api.examples import EXAMPLES
from api.resources import Name, Page, PagingDep, Reply, find, page
from api.services import ServicesDep
from api.uploads import form_schema, receive_form
from model_core.text.characters import MARKER, SEPARATORS, Unit
from model_core.text.corpus import CHUNK
from model_core.text.files import Reading, Upload
from model_core.text.ingest import ReadOptions, ingest
from model_core.text.vocabulary import MAX_CHARACTERS
from workers import retention
from workers.store.store import Store, dataset_key, keep
from workers.store.tables import Dataset, new_id

router = APIRouter(tags=["datasets"])


class DatasetForm(ReadOptions):
    name: Name | None = None


class DatasetReply(Reply):
    name: str
    unit: Unit
    characters: int
    records: int
    vocabulary_size: int
    rare_characters: int
    sha256: str
    preview: list[str]
    suggested_unit: Unit | None
    files: list[Reading]


class ExampleReply(BaseModel):
    id: str
    description: str
    unit: Unit


@router.post("/datasets", status_code=201, openapi_extra=form_schema(DatasetForm))
async def create_dataset(request: Request, services: ServicesDep) -> DatasetReply:
    # Deleting a large upload takes too long for the event loop.
    async with contextmanager_in_threadpool(services.store.blobs.scratch()) as folder:
        form, uploads = await receive_form(request, folder, DatasetForm)
        return await to_thread.run_sync(
            _store, services.store, uploads, form, limiter=services.ingest_threads
        )


@router.get("/examples")
def list_examples() -> Page[ExampleReply]:
    examples = [
        ExampleReply(id=id, description=example.description, unit=example.unit)
        for id, example in EXAMPLES.items()
    ]
    return Page(data=examples, has_more=False)


@router.post("/examples/{id}", status_code=201)
def create_example_dataset(id: str, services: ServicesDep) -> DatasetReply:
    if id not in EXAMPLES:
        raise ApiError(404, f"There is no example {id!r}. Try {', '.join(EXAMPLES)}.", "id")
    with services.store.blobs.scratch() as folder:
        upload = Upload(id, folder / id)
        upload.path.write_text(EXAMPLES[id].text(), encoding="utf-8")
        form = DatasetForm(unit=EXAMPLES[id].unit, encoding="utf-8")
        return _store(services.store, [upload], form)


@router.get("/datasets")
def list_datasets(paging: PagingDep, services: ServicesDep) -> Page[DatasetReply]:
    with services.store.transaction() as session:
        rows, more = page(session, Dataset, paging)
    return Page(data=[DatasetReply.model_validate(row) for row in rows], has_more=more)


@router.get("/datasets/{id}")
def read_dataset(id: str, services: ServicesDep) -> DatasetReply:
    with services.store.transaction() as session:
        return DatasetReply.model_validate(find(session, Dataset, id))


@router.get("/datasets/{id}/file", response_class=StreamingResponse)
def download_dataset(id: str, services: ServicesDep) -> StreamingResponse:
    """The text or the records as they were read, in UTF-8."""
    with services.store.transaction() as session:
        end = SEPARATORS[find(session, Dataset, id).unit]
    corpus = services.store.corpus(id)
    starts = range(bool(corpus.summary.records), len(corpus.tokens), CHUNK)
    chunks = (corpus.text(start, start + CHUNK).replace(MARKER, end) for start in starts)
    headers = {"Content-Disposition": f'attachment; filename="{id}.txt"'}
    return StreamingResponse(chunks, headers=headers, media_type="text/plain")


@router.delete("/datasets/{id}", status_code=204)
def delete_dataset(id: str, services: ServicesDep) -> None:
    with services.store.transaction() as session:
        retention.delete_dataset(session, find(session, Dataset, id))
    services.copy_finder.cache_clear()  # a file that is still mapped would keep its blocks
    services.store.collect()


def _store(store: Store, uploads: list[Upload], form: DatasetForm) -> DatasetReply:
    id = new_id("ds")
    others = f" and {len(uploads) - 1} more" if len(uploads) > 1 else ""
    with store.create(dataset_key(id)) as folder:
        result = ingest(uploads, form, folder)
        summary = result.corpus.summary
        dataset = Dataset(
            id=id,
            name=form.name or uploads[0].name + others,
            unit=result.unit,
            characters=summary.characters,
            records=summary.records,
            vocabulary_size=min(len(summary.alphabet), MAX_CHARACTERS),
            rare_characters=max(len(summary.alphabet) - MAX_CHARACTERS, 0),
            sha256=summary.sha256,
            preview=result.preview,
            suggested_unit=result.suggested_unit,
            files=[asdict(reading) for reading in result.readings],
        )
    with store.transaction() as session:
        keep(session, dataset_key(id))
        session.add(dataset)
    return DatasetReply.model_validate(dataset)
