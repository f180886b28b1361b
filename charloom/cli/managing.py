"""Commands that list, stop, fetch and delete."""

import json
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Annotated

import typer

from charloom.cli.options import stored_model
from charloom.cli.terminal import connect, note, number, table

commands = typer.Typer()
AsJson = Annotated[bool, typer.Option("--json", help="Print every field, as JSON.")]
RESOURCES = {"ds": "datasets", "job": "jobs", "ckpt": "checkpoints", "exp": "experiments"}


def _list(path: str, as_json: bool, *fields: str) -> None:
    items = list(connect().items(path))
    if as_json:
        print(json.dumps(items, indent=2))
        return
    rows = ([reduce(getitem, field.split("."), item) for field in fields] for item in items)
    table(fields, ([number(v) if isinstance(v, float | None) else v for v in row] for row in rows))


@commands.command()
def datasets(as_json: AsJson = False) -> None:
    """List datasets."""
    _list("/datasets", as_json, "id", "unit", "characters", "records", "name")


@commands.command()
def jobs(as_json: AsJson = False) -> None:
    """List jobs."""
    _list("/jobs", as_json, "id", "status", "preset", "step", "val_loss", "name")


@commands.command()
def checkpoints(
    job: Annotated[str | None, typer.Argument()] = None, as_json: AsJson = False
) -> None:
    """List checkpoints, of one job or of all."""
    path = f"/jobs/{job}/checkpoints" if job else "/checkpoints"
    _list(path, as_json, "id", "job", "step", "val_loss", "val_bpc", "name")


@commands.command()
def experiments(as_json: AsJson = False) -> None:
    """List experiments."""
    _list("/experiments", as_json, "id", "status", "name")


@commands.command()
def workers(as_json: AsJson = False) -> None:
    """List live workers."""
    _list("/workers", as_json, "id", "host", "hardware.name", "job")


def _path(id: str) -> str:
    resource = RESOURCES.get(id.partition("_")[0])
    if not resource or not id.isidentifier():
        raise typer.BadParameter(f"{id!r} is not an id; ids begin with {', '.join(RESOURCES)}.")
    return f"/{resource}/{id}"


def _ask(id: str, action: str) -> None:
    reply = connect().post(f"{_path(id)}/{action}")
    note(
        f"{id} will be {reply['stop_as']}."
        if reply.get("stop_as")
        else f"{id} is {reply['status']}."
    )


@commands.command()
def cancel(id: str) -> None:
    """Stop a job or an experiment. A running job saves a checkpoint first."""
    _ask(id, "cancel")


@commands.command()
def pause(job: str) -> None:
    """Save a job and set it aside."""
    _ask(job, "pause")


@commands.command()
def resume(job: str) -> None:
    """Queue a paused, cancelled or failed job, to go on from its last checkpoint."""
    _ask(job, "resume")


@commands.command()
def download(
    checkpoint: str, file: Annotated[Path, typer.Argument(help="A file or a folder.")] = Path()
) -> None:
    """Save a checkpoint, or a job's best one, as a safetensors file, and print its path."""
    client = connect()
    id = client.get(f"/checkpoints/{stored_model(client, checkpoint)}")["id"]
    if file.is_dir():
        file /= f"{id}.safetensors"
    client.download(id, file)
    print(file)


@commands.command("import")
def import_(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False)],
    name: Annotated[str | None, typer.Option(help="A name to find it by.")] = None,
) -> None:
    """Store a checkpoint that was downloaded from any installation, and print its id."""
    print(connect().import_checkpoint(file, name)["id"])


@commands.command()
def delete(ids: list[str]) -> None:
    """Delete datasets, checkpoints, jobs or experiments, each with what it holds."""
    client = connect()
    for path in [_path(id) for id in ids]:
        client.delete(path)
