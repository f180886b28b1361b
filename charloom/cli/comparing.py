"""The command that runs an experiment."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from charloom.cli import options
from charloom.cli.terminal import connect, note, number, table

if TYPE_CHECKING:
    from charloom.client import Client
    from charloom.replies import Experiment, Json

commands = typer.Typer()
Output = Annotated[
    Path | None, typer.Option("--output", "-o", help="Also write a .csv or .json file.")
]


@commands.command()
def compare(
    files: options.Files = None,
    vary: Annotated[
        list[str] | None,
        typer.Option(metavar="FIELD=A,B", help="Values to try; repeat it for every combination."),
    ] = None,
    setting: Annotated[
        list[str] | None,
        typer.Option(metavar="FIELD=A,FIELD=B", help="Instead of --vary: one row of the table."),
    ] = None,
    seeds: Annotated[int, typer.Option(help="Runs of each setting.")] = 3,
    equal_parameters: Annotated[
        bool, typer.Option(help="Give gated layers 2/3 of ff_width when plain ones take part.")
    ] = True,
    example: options.Example = None,
    dataset: options.Dataset = None,
    unit: options.Unit = None,
    column: options.Column = None,
    encoding: options.Encoding = None,
    preset: options.Preset = None,
    steps: options.Steps = None,
    epochs: options.Epochs = None,
    seconds: options.Seconds = None,
    overrides: options.Overrides = None,
    name: options.Name = None,
    output: Output = None,
) -> None:
    """Train each setting with several seeds, and say which differences are real."""
    if bool(vary) == bool(setting):
        raise typer.BadParameter("Give either --vary or --setting.")
    _check_output(output)
    grid = {
        field: [options.parse(value) for value in values.split(",")]
        for field, values in options.assignments(vary or []).items()
    }
    rows = [options.parse_fields(row.split(",")) for row in setting or []]
    fields = options.job_fields(overrides, seconds=seconds, steps=steps, epochs=epochs)
    client = connect()
    reading = {"unit": unit, "column": column, "encoding": encoding}
    experiment = client.post(
        "/experiments",
        dataset=options.choose_dataset(client, files, example, dataset, **reading),
        vary=grid or rows,
        seeds=seeds,
        equal_parameters=equal_parameters,
        preset=preset,
        name=name,
        **fields,
    )
    results(experiment["id"], output)


@commands.command()
def results(experiment: str, output: Output = None) -> None:
    """Wait for an experiment, and print its table."""
    _check_output(output)
    client = connect()
    try:
        reply = _wait(client, experiment)
    except KeyboardInterrupt:
        note(f"It goes on. `charloom results {experiment}` returns to it; `cancel` stops it.")
        raise
    header = "setting", "runs", "val_loss", "sd", "95% interval", "parameters", "chars/s", "verdict"
    table(header, map(_cells, reply["results"]))
    for error in dict.fromkeys(error for row in reply["results"] for error in row["errors"]):
        note(f"A job failed: {error}")
    note(f"\n{reply['conclusion']}")
    if output and output.suffix == ".json":
        output.write_text(json.dumps(reply, indent=2))
    elif output:
        with client.open("GET", f"/experiments/{experiment}/csv") as response:
            output.write_bytes(response.read())


def _check_output(output: Path | None) -> None:
    if output and output.suffix not in (".csv", ".json"):
        raise typer.BadParameter("--output must end in .csv or .json.")


def _wait(client: "Client", id: str) -> "Experiment":
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=Console(stderr=True)) as bar:
        task = bar.add_task(id, total=None)
        return client.results(
            id, lambda now: bar.update(task, total=now["jobs_total"], completed=now["jobs_ended"])
        )


def _cells(row: "Json") -> list[object]:
    return [
        row["label"],
        row["runs"],
        number(row["val_loss"], ".4f"),
        number(row["sd"], ".4f"),
        f"{row['low']:.4f} to {row['high']:.4f}" if row["runs"] > 1 else "-",
        number(row["parameters"], ","),
        number(row["characters_per_second"], ",.0f"),
        row["verdict"] or "-",
    ]
