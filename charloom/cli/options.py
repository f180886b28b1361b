"""What commands share: where the data or the model comes from, and how to set a field."""

import json
from collections.abc import Iterable
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from charloom.cli.terminal import note

if TYPE_CHECKING:
    from charloom.client import Client
    from charloom.local import LocalModel
    from charloom.replies import Dataset as Stored

Checkpoint = Annotated[
    str, typer.Argument(help="A job's id or name, a checkpoint's id, or a .safetensors file.")
]
Files = Annotated[
    list[Path] | None, typer.Argument(exists=True, metavar="FILE...", help="Files or folders.")
]
Example = Annotated[
    str | None, typer.Option(help="Instead of files: python, unicode, shakespeare.")
]
Dataset = Annotated[str | None, typer.Option(help="Instead of files: a stored dataset's id.")]
Unit = Annotated[str | None, typer.Option(help="text, line (a record each) or block.")]
Column = Annotated[
    str | None, typer.Option(help="A table's column; :1 is the first of one with no header.")
]
Encoding = Annotated[str | None, typer.Option(help="The files' encoding, if it is misjudged.")]
Preset = Annotated[str | None, typer.Option(help="auto, glu, xl or compressive.")]
Steps = Annotated[int | None, typer.Option(help="Budget in steps.")]
Seconds = Annotated[float | None, typer.Option(help="Budget in seconds.")]
Epochs = Annotated[float | None, typer.Option(help="Budget in passes over the data.")]
Name = Annotated[str | None, typer.Option(help="A name to find it by.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="FIELD=VALUE", help="Override a model or training field."),
]


def local_model(checkpoint: str) -> "LocalModel | None":
    if not (checkpoint.endswith(".safetensors") and Path(checkpoint).is_file()):
        return None
    from charloom.local import LocalModel

    return LocalModel(Path(checkpoint))


def stored_model(client: "Client", word: str) -> str:
    """An id as it is; for a name, the newest job that has it, or else the newest import."""
    if word.startswith(("job_", "ckpt_")) and word.isidentifier():
        return word
    for item in chain(client.items("/jobs"), client.items("/checkpoints", imported=True)):
        if item["name"] == word:
            return str(item["id"])
    raise typer.BadParameter(
        f"{word!r} is not an id, a name or a .safetensors file; see `charloom jobs`."
    )


def choose_dataset(
    client: "Client",
    paths: list[Path] | None,
    example: str | None,
    dataset: str | None,
    **reading: str | None,
) -> str:
    if sum(map(bool, (paths, example, dataset))) != 1:
        raise typer.BadParameter("Give files, --example or --dataset; just one of them.")
    if paths:
        return upload(client, paths, **reading)
    if any(reading.values()):
        raise typer.BadParameter("--unit, --column and --encoding apply only to files.")
    return dataset or str(client.post(f"/examples/{example}")["id"])


def upload(client: "Client", paths: list[Path], **reading: str | None) -> str:
    files = [file for path in paths for file in (_walk(path) if path.is_dir() else [path])]
    if not files:
        raise typer.BadParameter("The folder holds no files.")
    dataset = client.upload(*files, **reading)
    records = f"{dataset['records']:,} records, " if dataset["records"] else ""
    ways = {
        ", ".join(filter(None, [file["encoding"], file["column"] and f"column {file['column']!r}"]))
        for file in dataset["files"]
    }
    note(
        f"Read {dataset['name']} ({'; '.join(sorted(ways))}): {records}"
        f"{dataset['characters']:,} characters, {dataset['vocabulary_size']:,} distinct."
    )
    note(f"It begins: {', '.join(repr(text[:60]) for text in dataset['preview'][:3])}")
    if skipped := sum(file["skipped"] for file in dataset["files"]):
        note(f"Skipped {skipped:,} blank, title or repeated header rows.")
    if dataset["rare_characters"]:
        note(f"The {dataset['rare_characters']:,} rarest characters share one entry.")
    if dataset["suggested_unit"]:
        note("This looks like a list. To learn whole items, add --unit line.")
    return _without_twin(client, dataset)


def _without_twin(client: "Client", dataset: "Stored") -> str:
    """A file that is trained on again and again is stored once."""
    same = itemgetter("sha256", "unit", "name", "files")
    oldest = min(item["id"] for item in client.items("/datasets") if same(item) == same(dataset))
    if oldest != dataset["id"]:
        client.delete(f"/datasets/{dataset['id']}")
    return str(oldest)


def _walk(folder: Path) -> list[Path]:
    """Its files in order, without hidden ones."""
    found = (path for path in folder.rglob("*") if path.is_file())
    return sorted(p for p in found if not any(n[0] == "." for n in p.relative_to(folder).parts))


def assignments(words: Iterable[str]) -> dict[str, str]:
    pairs = [word.partition("=") for word in words]
    for field, equals, _ in pairs:
        if not equals:
            raise typer.BadParameter(f"{field!r} is not of the form FIELD=VALUE.")
    return {field: value for field, _, value in pairs}


def parse(value: str) -> Any:
    """A number or a truth value if it reads as one, and otherwise text."""
    try:
        return json.loads(value)
    except ValueError:
        return value


def parse_fields(words: Iterable[str]) -> dict[str, Any]:
    return {field: parse(value) for field, value in assignments(words).items()}


def job_fields(overrides: list[str] | None, **training: object) -> dict[str, dict[str, Any]]:
    from model_core.config import by_section

    return by_section(training | parse_fields(overrides or []))
