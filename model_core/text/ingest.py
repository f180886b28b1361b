"""From uploaded files to a corpus."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from io import BytesIO, TextIOWrapper
from pathlib import Path

from pydantic import field_validator

from model_core.config import Strict
from model_core.errors import InputError
from model_core.text import files, tables
from model_core.text.characters import Unit
from model_core.text.corpus import Corpus, check_record_length, write_corpus
from model_core.text.files import Reading, Upload

BLANK_LINES = re.compile(r"\n\s*\n")
PREVIEW_ITEMS = 5
PREVIEW_CHARACTERS = 300


class ReadOptions(Strict):
    unit: Unit | None = None
    column: str | None = None
    encoding: str | None = None

    @field_validator("encoding")
    @classmethod
    def _known(cls, encoding: str | None) -> str | None:
        try:
            TextIOWrapper(BytesIO(), encoding or "utf-8")
        except LookupError:
            raise InputError(f"{encoding!r} is not a known text encoding.", "encoding") from None
        return encoding


@dataclass(frozen=True)
class Ingested:
    corpus: Corpus
    unit: Unit
    readings: list[Reading]

    @property
    def preview(self) -> list[str]:
        records = range(min(self.corpus.summary.records, PREVIEW_ITEMS))
        texts = [self.corpus.record(i) for i in records] or [
            self.corpus.text(0, PREVIEW_CHARACTERS)
        ]
        return [text[:PREVIEW_CHARACTERS] for text in texts]

    @property
    def suggested_unit(self) -> Unit | None:
        """`line` for continuous text that looks like a list: short lines, none of them blank."""
        lines = self.corpus.text(0, 100_000).strip().split("\n")
        if self.unit != "text" or len(lines) < 5:
            return None
        odd = sum(not 0 < len(line.strip()) <= 120 for line in lines)
        return "line" if odd <= 0.02 * len(lines) else None


def ingest(
    uploads: list[Upload], options: ReadOptions, folder: Path, plain: Unit = "text"
) -> Ingested:
    """Read the files, in order, into a corpus in `folder`. `plain` is plain files' default."""
    tabular = any(_is_table(upload, options) for upload in uploads)
    unit = options.unit or ("line" if tabular else plain)
    readings = [Reading(upload.name) for upload in uploads]
    sources = zip(_unpacked(uploads), readings, strict=True)
    if unit == "text":
        corpus = write_corpus(folder, _text(sources, options))
    else:
        corpus = write_corpus(folder, _records(sources, unit, options))
    return Ingested(corpus, unit, readings)


def _is_table(upload: Upload, options: ReadOptions) -> bool:
    if options.column or upload.suffix in tables.WORKBOOKS:
        return True
    return upload.suffix in tables.DELIMITED + tables.JSON_LINES and options.unit is None


def _unpacked(uploads: list[Upload]) -> list[Upload]:
    room, unpacked = files.MAX_BYTES, []
    for upload in uploads:
        unpacked.append(files.unpack(upload, room))
        room -= unpacked[-1].path.stat().st_size
    return unpacked


def _text(sources: Iterable[tuple[Upload, Reading]], options: ReadOptions) -> Iterator[str]:
    last = "\n"
    for upload, reading in sources:
        gap = "" if last.endswith("\n") else "\n"
        for last in _pieces(upload, options, reading):
            yield gap + last
            gap = ""


def _pieces(upload: Upload, options: ReadOptions, reading: Reading) -> Iterator[str]:
    if _is_table(upload, options):
        for cells in _cells(upload, options, reading):
            yield "".join(cell + "\n" for cell in _filled(cells, reading))
    else:
        with files.open_text(upload, options.encoding, reading) as text:
            yield from files.chunks(text, upload)


def _records(
    sources: Iterable[tuple[Upload, Reading]], unit: Unit, options: ReadOptions
) -> Iterator[list[str]]:
    for upload, reading in sources:
        if _is_table(upload, options):
            groups = _cells(upload, options, reading)
        else:
            groups = (_lines if unit == "line" else _blocks)(_pieces(upload, options, reading))
        for records in groups:
            yield _filled(records, reading)


def _lines(pieces: Iterable[str]) -> Iterator[list[str]]:
    for piece in pieces:
        yield piece.removesuffix("\n").split("\n")


def _blocks(pieces: Iterable[str]) -> Iterator[list[str]]:
    rest = "\n\n"
    for piece in pieces:
        *blocks, rest = BLANK_LINES.split(rest + piece)
        yield list(filter(None, blocks))
        check_record_length(len(rest) - 2)
        # The blank lines may go on in the next piece.
        rest = rest if rest.strip() else "\n\n" + rest.rpartition("\n")[2]
    yield list(filter(None, BLANK_LINES.split(rest + "\n\n")))


def _cells(upload: Upload, options: ReadOptions, reading: Reading) -> Iterator[list[str]]:
    if upload.suffix in tables.WORKBOOKS:
        yield from _grouped(tables.workbook_column(upload, options.column, reading), upload)
        return
    read = (
        tables.json_lines_column if upload.suffix in tables.JSON_LINES else tables.delimited_column
    )
    with files.open_text(upload, options.encoding, reading) as text:
        yield from _grouped(read(text, upload, options.column, reading), upload)


def _grouped(cells: Iterable[str], upload: Upload) -> Iterator[list[str]]:
    group, size = [], 0
    for cell in cells:
        group.append(files.clean(cell, upload))
        size += len(cell) + 1
        if size > files.CHUNK:
            yield group
            group, size = [], 0
    yield group


def _filled(records: list[str], reading: Reading) -> list[str]:
    """Without the space at their ends, which nobody sees and which would hide duplicates."""
    kept = list(filter(None, map(str.rstrip, records)))
    reading.skipped += len(records) - len(kept)
    return kept
