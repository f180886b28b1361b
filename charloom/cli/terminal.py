"""Showing users' text without letting it drive their terminal."""

import re
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    from charloom.client import Client

CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def connect() -> "Client":
    from charloom.client import Client

    return Client()


def harmless(text: str) -> str:
    return CONTROLS.sub(lambda control: f"\\x{ord(control[0]):02x}", text)


def write(text: str, file: TextIO) -> None:
    """Results: exact in a file or a pipe, harmless on a screen."""
    file.write(harmless(text) if file.isatty() else text)
    file.flush()


def note(message: str) -> None:
    """Everything but results goes to standard error."""
    print(harmless(message), file=sys.stderr, flush=True)


def number(value: float | None, form: str = ".3f") -> str:
    return "-" if value is None else format(value, form)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Never wrapped or cut short, so that ids can be copied."""
    from rich.console import Console
    from rich.table import Table

    grid = Table(*header, box=None, pad_edge=False)
    for row in rows:
        grid.add_row(*(harmless(str(cell)) for cell in row))
    Console(markup=False, emoji=False, highlight=False, width=10_000).print(grid)
