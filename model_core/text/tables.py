"""One column of a CSV, TSV, JSON Lines or spreadsheet file."""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from statistics import mode
from typing import Any, TextIO
from zipfile import BadZipFile, ZipFile

from clevercsv import Detector
from python_calamine import CalamineError, CalamineWorkbook

from model_core.errors import InputError, TooLargeError
from model_core.text.files import Reading, Upload, clean, lines

DELIMITED = (".csv", ".tsv", ".tab")
JSON_LINES = (".jsonl", ".ndjson")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
SEPARATORS = [",", ";", "\t", "|"]
POSITION = re.compile(r":[0-9]+")  # names a column of a table that has no header
HEAD_ROWS = 50  # the header is among the first rows that hold anything
MAX_WORKBOOK_BYTES = 256 * 2**20  # a sheet is read whole

Row = Sequence[str]


def delimited_column(
    text: TextIO, upload: Upload, column: str | None, reading: Reading
) -> Iterator[str]:
    start = text.tell()
    sample = text.read(2**15) + text.readline(2**15)
    text.seek(start)
    dialect = Detector().detect(clean(sample, upload), delimiters=SEPARATORS)
    tabbed = upload.suffix in (".tsv", ".tab")
    separator = (dialect and dialect.delimiter) or ("\t" if tabbed else ",")
    # Many tab-separated files never quote, and hold quotation marks as text.
    literal = separator == "\t" and dialect and dialect.quotechar != '"' and '"' in sample
    reading.format, reading.separator = "table", separator
    rows = csv.reader(
        lines(text, upload),
        delimiter=separator,
        quoting=csv.QUOTE_NONE if literal else csv.QUOTE_MINIMAL,
        strict=True,
    )
    try:
        yield from _column(rows, upload, column, reading)
    except csv.Error as error:
        raise upload.error(f"is not a valid table at line {rows.line_num}: {error}.") from error


def workbook_column(upload: Upload, column: str | None, reading: Reading) -> Iterator[str]:
    """From the first sheet that has the column."""
    if _unzipped_size(upload.path) > MAX_WORKBOOK_BYTES:
        raise TooLargeError(
            f"A spreadsheet holds at most {MAX_WORKBOOK_BYTES:,} bytes, unzipped; save it as CSV.",
            "file",
        )
    try:
        with upload.path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        sheets = [
            book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names
        ]
    except CalamineError as error:
        raise upload.error(f"is not a readable spreadsheet: {error}") from error
    sheets = [sheet for sheet in sheets if sheet.height]
    if len(sheets) > 1:
        column = column or "text"  # a sheet of one column may be just the notes
    refusals = []
    for sheet in sheets:
        reading.format, reading.sheet = "spreadsheet", sheet.name
        rows = ([_cell_text(cell) for cell in row] for row in sheet.iter_rows())
        try:
            return _column(rows, upload, column, reading)
        except InputError as refusal:
            refusals.append(f"Sheet {sheet.name!r} of {refusal}")
    raise InputError(" ".join(refusals), "column") if refusals else upload.error("is empty.")


def _unzipped_size(path: Path) -> int:
    try:
        with ZipFile(path) as archive:
            return sum(member.file_size for member in archive.infolist())
    except BadZipFile:  # .xls is not zipped
        return path.stat().st_size


def json_lines_column(
    text: TextIO, upload: Upload, column: str | None, reading: Reading
) -> Iterator[str]:
    reading.format = "jsonl"
    objects = _json_objects(text, upload)
    head = list(islice(objects, 1000))
    names = list(dict.fromkeys(chain.from_iterable(head)))
    reading.column = key = names[_choose(names, upload, column)]
    for number, item in enumerate(chain(head, objects), start=1):
        value = item.get(key)
        if isinstance(value, list | dict):
            raise upload.error(f"has no text in {key!r} at line {number}.", "column")
        yield _cell_text(value)


def _json_objects(text: TextIO, upload: Upload) -> Iterator[dict[str, Any]]:
    for number, line in enumerate(lines(text, upload), start=1):
        try:
            item = json.loads(line) if line.strip() else {}
        except (ValueError, RecursionError) as error:
            raise upload.error(f"is not JSON at line {number}: {error}") from error
        if not isinstance(item, dict):
            raise upload.error(f"needs one JSON object a line; line {number} is not one.")
        yield item


def _column(
    rows: Iterable[Row], upload: Upload, column: str | None, reading: Reading
) -> Iterator[str]:
    """Find the header now; read the cells below it as they are asked for."""
    numbered = enumerate(rows, start=1)
    head = list(islice(((n, row) for n, row in numbered if _filled(row)), HEAD_ROWS))
    if not head:
        raise upload.error("is empty.")
    header: Row
    if headless := bool(column and POSITION.fullmatch(column)):
        header = [f":{place + 1}" for place in range(mode(len(row) for _, row in head))]
        header_number = next(n for n, row in head if len(row) >= len(header)) - 1
    else:
        header_number, header = _header(head, column)
    index = _choose(header, upload, column)
    reading.column = header[index].strip()
    below = [(n, row) for n, row in head if n > header_number]
    reading.skipped += head[-1][0] - len(below) - (not headless)

    def cells() -> Iterator[str]:
        for number, row in chain(below, numbered):
            if len(header) == 1:  # with one column, a separator is just text
                row = [(reading.separator or "").join(row)]
            if len(row) > len(header) and _filled(row[len(header) :]):
                raise upload.error(
                    f"has {len(row)} cells in row {number} but {len(header)} in its "
                    f"{'other rows' if headless else 'header'}. "
                    "Quote the cells that hold the separator."
                )
            yield row[index] if index < len(row) and row != header else ""

    return cells()


def _header(head: list[tuple[int, Row]], column: str | None) -> tuple[int, Row]:
    """Titles come before it, and either fill fewer cells or end in a blank row."""
    candidates, widest, previous = [], 0, 0
    for number, row in head:
        if _filled(row) > widest or number > previous + 1:
            candidates.append((number, row))
        widest, previous = max(widest, _filled(row)), number
    if named := [(n, row) for n, row in candidates if _key(column or "text") in map(_key, row)]:
        return max(named, key=lambda numbered: _filled(numbered[1]))
    return next((n, row) for n, row in candidates if 2 * _filled(row) > widest)


def _choose(names: Sequence[str], upload: Upload, column: str | None) -> int:
    choices = [index for index, name in enumerate(names) if name.strip()]
    if column is None and len(choices) == 1:
        return choices[0]
    alike = [index for index in choices if _key(names[index]) == _key(column or "text")]
    matches = [index for index in alike if names[index] == column] or alike
    if len(matches) == 1:
        return matches[0]
    problem = "needs a column to be chosen"
    if column:
        problem = f"has {'more than one' if matches else 'no'} column {column!r}"
    listed = ", ".join(repr(names[index].strip()[:60]) for index in choices[:100])
    hint = "" if column else " If it has no header, the first is ':1'."
    raise upload.error(f"{problem}. Its columns: {listed or 'none'}.{hint}", "column")


def _key(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name).casefold()


def _filled(row: Row) -> int:
    return sum(1 for cell in row if cell.strip())


def _cell_text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else str(value)
