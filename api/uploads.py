"""A multipart form, streamed to disk. Starlette's would hold up to a megabyte of each file."""

import os
import unicodedata
from pathlib import Path
from typing import TypeVar

from anyio import to_thread
from fastapi import Request
from python_multipart import FormParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import Field, File, parse_options_header
from starlette.requests import ClientDisconnect

from model_core.config import Strict
from model_core.errors import InputError, TooLargeError
from model_core.text.files import Upload

MAX_FILES = 10_000
Form = TypeVar("Form", bound=Strict)


def form_schema(form: type[Strict]) -> dict[str, object]:
    """For OpenAPI, which cannot see a body that the route reads itself."""
    schema = form.model_json_schema()
    schema["required"] = ["file"]
    files = {"type": "array", "items": {"type": "string", "format": "binary"}}
    schema["properties"]["file"] = files
    return {"requestBody": {"content": {"multipart/form-data": {"schema": schema}}}}


async def receive_form(
    request: Request, folder: Path, form: type[Form]
) -> tuple[Form, list[Upload]]:
    """The fields that are not empty, and the parts named `file`, saved in `folder`."""
    kind, options = parse_options_header(request.headers.get("content-type"))
    if kind != b"multipart/form-data":
        raise InputError("Send the files as multipart/form-data: curl -F file=@PATH", "file")
    fields: dict[str, str] = {}
    uploads: list[Upload] = []
    ended: list[bool] = []

    def on_field(field: Field) -> None:
        if field.value:
            fields[_text(field.field_name)] = _text(field.value)

    def on_file(file: File) -> None:
        if file.field_name != b"file":
            raise InputError("Files go in the field 'file'.", _text(file.field_name))
        if len(uploads) == MAX_FILES:
            raise TooLargeError(f"A dataset is made of at most {MAX_FILES:,} files.", "file")
        if file.in_memory:  # only an empty one
            file.flush_to_disk()
        path = folder / os.fsdecode(file.actual_file_name or b"")
        uploads.append(Upload(_text(file.file_name)[-200:] or "upload", path))
        file.close()

    config = {
        "UPLOAD_DIR": str(folder),
        "UPLOAD_DELETE_TMP": False,
        "MAX_MEMORY_FILE_SIZE": 0,
        "MAX_FIELDS": 20,
        "MAX_FIELD_SIZE": 1000,
    }
    try:
        parser = FormParser(
            "multipart/form-data",
            on_field,
            on_file,
            on_end=lambda: ended.append(True),
            boundary=options.get(b"boundary"),
            config=config,
        )
        async for chunk in request.stream():
            await to_thread.run_sync(parser.write, chunk)
    except (FormParserError, ClientDisconnect) as error:
        raise InputError(f"The form cannot be read: {error}", "file") from error
    if not ended:
        raise InputError("The form is cut short.", "file")
    if not uploads:
        raise InputError("No file was sent. With curl, use -F file=@PATH.", "file")
    return form.checked(fields), uploads


def _text(raw: bytes | None) -> str:
    text = (raw or b"").decode(errors="replace")
    return "".join(" " if unicodedata.category(c) == "Cc" else c for c in text)
