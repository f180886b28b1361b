"""Opening a file as people save it: gzipped or not, in any common encoding, with any line end."""

import gzip
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePath
from typing import NamedTuple, TextIO

import chardet

from model_core.errors import InputError, TooLargeError
from model_core.text.characters import MARKER, normalise

MAX_BYTES = 2 * 2**30
MAX_ROW_CHARACTERS = 2**23
BLOCK = 2**22
CHUNK = 2**20
SURROGATE = re.compile("[\ud800-\udfff]")
GZIP_SIGNATURE = b"\x1f\x8b"


class Upload(NamedTuple):
    name: str
    path: Path

    @property
    def suffix(self) -> str:
        return PurePath(self.name.lower().removesuffix(".gz")).suffix

    def error(self, problem: str, param: str = "file") -> InputError:
        return InputError(f"{self.name!r} {problem}", param)


@dataclass
class Reading:
    """How one file was read."""

    name: str
    format: str = "text"
    encoding: str | None = None
    separator: str | None = None
    sheet: str | None = None
    column: str | None = None
    skipped: int = 0  # lines or rows that gave no record: blanks, titles, repeated headers


def unpack(upload: Upload, room: int) -> Upload:
    """The file itself or, if it is gzipped, its content saved beside it; at most `room` bytes."""
    with upload.path.open("rb") as file:
        packed = file.read(2) == GZIP_SIGNATURE
    if packed:
        target = upload.path.with_name(f"{upload.path.name}.unpacked")
        try:
            with gzip.open(upload.path) as source, target.open("wb") as file:
                while file.tell() <= room and (block := source.read(BLOCK)):
                    file.write(block)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise upload.error(f"is a damaged gzip file: {error}") from error
        upload = Upload(upload.name, target)
    if upload.path.stat().st_size > room:
        raise TooLargeError(f"A dataset holds at most {MAX_BYTES:,} bytes, unpacked.", "file")
    return upload


@contextmanager
def open_text(upload: Upload, encoding: str | None, reading: Reading) -> Iterator[TextIO]:
    reading.encoding = encoding or _detect(upload)
    try:
        with upload.path.open(encoding=reading.encoding) as text:
            if text.read(1) != "\N{BYTE ORDER MARK}":
                text.seek(0)
            yield text
    except UnicodeError as error:
        raise upload.error(
            f"is not valid {reading.encoding} throughout ({error}). "
            "Name its encoding, or save it as UTF-8.",
            "encoding",
        ) from error


def _detect(upload: Upload) -> str:
    # The one accent may be in the last line, so show the first block that is not plain ASCII.
    with upload.path.open("rb") as file:
        first = file.read(BLOCK)
        file.seek(0)
        block = next((b for b in iter(partial(file.read, BLOCK), b"") if not b.isascii()), first)
    found = chardet.detect(
        block,
        max_bytes=BLOCK - 1,
        prefer_superset=True,
        compat_names=False,
    )
    if found["encoding"] is None:
        advice = "If it is text, name its encoding."
        raise upload.error(f"is not text: it looks like {found['mime_type']}. {advice}")
    # Only these spell other characters with ASCII's bytes.
    disguised = found["encoding"].startswith(("utf-16", "utf-32", "iso2022"))
    return "utf-8" if block.isascii() and not disguised else found["encoding"]


def clean(text: str, upload: Upload) -> str:
    if MARKER in text:
        raise upload.error("is not text: it holds NUL characters.")
    if not text.isascii() and (half := SURROGATE.search(text)):
        raise upload.error(f"holds {half[0]!r}, which is half of a surrogate pair.")
    return normalise(text)


def lines(text: TextIO, upload: Upload) -> Iterator[str]:
    while line := text.readline(MAX_ROW_CHARACTERS):
        if len(line) == MAX_ROW_CHARACTERS:
            raise upload.error(f"has a line of {MAX_ROW_CHARACTERS:,} characters or more.")
        yield line


def chunks(text: TextIO, upload: Upload) -> Iterator[str]:
    """Normalised pieces that end at a line end, unless a line is very long."""
    while chunk := text.read(CHUNK):
        yield clean(chunk + text.readline(CHUNK), upload)
