"""The command that ranks texts by surprise."""

import csv
import io
import json
import math
import sys
from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import typer

from charloom.cli import options
from charloom.cli.terminal import connect, write

commands = typer.Typer()
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


class Format(StrEnum):
    text = "text"
    csv = "csv"
    jsonl = "jsonl"


@commands.command()
def score(
    checkpoint: options.Checkpoint,
    file: Annotated[
        Path | None, typer.Argument(exists=True, dir_okay=False, help="Lines, or a table.")
    ] = None,
    texts: Annotated[list[str] | None, typer.Option("--text", help="A text to score.")] = None,
    unit: options.Unit = None,
    column: options.Column = None,
    encoding: options.Encoding = None,
    keep_order: Annotated[bool, typer.Option("--keep-order", help="Do not rank.")] = False,
    form: Annotated[
        Format | None, typer.Option("--format", help="By default, as --output ends.")
    ] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write to a file.")] = None,
) -> None:
    """Rank texts by their loss in nats per character, the most surprising first."""
    texts = [*(texts or []), *(_read(file, unit, column, encoding) if file else [])]
    if not texts or not all(texts):
        raise typer.BadParameter("Give a file, or a --text that is not empty.")
    if local := options.local_model(checkpoint):
        scores = local.score(texts)
    else:
        client = connect()
        scores = client.score(options.stored_model(client, checkpoint), texts)
    rows: list[dict[str, Any]] = [
        {"number": number, "loss": s["loss"], "bits": s["loss"] / math.log(2), "text": s["text"]}
        for number, s in enumerate(scores, start=1)
    ]
    if not keep_order:
        rows.sort(key=lambda row: -row["loss"])

    form = form or Format.__members__.get(output.suffix[1:].lower() if output else "", Format.text)
    content = _format(rows, form)
    if output:
        output.write_text(content, "utf-8-sig" if form == Format.csv else "utf-8", newline="")
    else:
        write(content, sys.stdout)


def _read(path: Path, unit: str | None, column: str | None, encoding: str | None) -> list[str]:
    """As an upload would be, but by lines unless told otherwise."""
    from model_core.text.characters import MARKER
    from model_core.text.files import Upload
    from model_core.text.ingest import ReadOptions, ingest

    reading = ReadOptions.checked({"unit": unit, "column": column, "encoding": encoding})
    with TemporaryDirectory() as folder:
        corpus = ingest([Upload(path.name, path)], reading, Path(folder), plain="line").corpus
        return corpus.text(0, len(corpus.tokens)).strip(MARKER).split(MARKER)


def _format(rows: Iterable[dict[str, Any]], form: Format) -> str:
    if form == Format.jsonl:
        return "".join(f"{json.dumps(row, ensure_ascii=False)}\n" for row in rows)
    if form == Format.text:
        return "".join(f"{row['loss']:.4f}\t{row['text']}\n" for row in rows)
    table = io.StringIO()
    writer = csv.writer(table, lineterminator="\n")
    writer.writerow(["number", "loss", "bits", "text"])
    for row in rows:
        # An apostrophe keeps a spreadsheet from running the text.
        text = "'" * row["text"].lstrip(" ").startswith(FORMULA_STARTS) + row["text"]
        writer.writerow([row["number"], f"{row['loss']:.6f}", f"{row['bits']:.6f}", text])
    return table.getvalue()
