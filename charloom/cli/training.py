"""Commands that start and watch a job."""

import math
import sys
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from charloom.cli import options
from charloom.cli.sampling import print_samples
from charloom.cli.terminal import connect, note

if TYPE_CHECKING:
    from charloom.client import Client
    from charloom.replies import Job, Json

commands = typer.Typer()
CLOSING_TEMPERATURE = 0.8  # lower, and tunes and prose fall into loops


@commands.command()
def train(
    files: options.Files = None,
    example: options.Example = None,
    dataset: options.Dataset = None,
    unit: options.Unit = None,
    column: options.Column = None,
    encoding: options.Encoding = None,
    validation: Annotated[
        Path | None, typer.Option(exists=True, help="Validate on this file, and train on all else.")
    ] = None,
    init_from: Annotated[str | None, typer.Option(help="Fine-tune this checkpoint or job.")] = None,
    preset: options.Preset = None,
    seconds: options.Seconds = None,
    steps: options.Steps = None,
    epochs: options.Epochs = None,
    overrides: options.Overrides = None,
    name: options.Name = None,
    detach: Annotated[bool, typer.Option("--detach", help="Print the job's id and leave.")] = False,
) -> None:
    """Train a model, for at most a minute unless given a budget."""
    client = connect()
    fields = options.job_fields(overrides, seconds=seconds, steps=steps, epochs=epochs)
    reading = {"unit": unit, "column": column, "encoding": encoding}
    job = client.post(
        "/jobs",
        dataset=options.choose_dataset(client, files, example, dataset, **reading),
        validation_dataset=validation and options.upload(client, [validation], **reading),
        init_from=init_from and options.stored_model(client, init_from),
        preset=preset,
        name=name,
        **fields,
    )
    if detach:
        print(job["id"])
    else:
        follow(job["id"])


@commands.command()
def follow(job: str) -> None:
    """Show a job's progress, and a sample when it ends."""
    try:
        watch(connect(), job)
    except KeyboardInterrupt:
        note(f"The job goes on. `charloom follow {job}` returns to it; `cancel` stops it.")
        raise


def watch(client: "Client", id: str) -> None:
    from charloom.client import CharloomError

    job = client.job(id)
    model, training = job["model"], job["training"]
    note(
        f"Job {id}: preset {job['preset']}, {model['layers']} x {model['width']}, "
        f"context {model['context']}, batch {training['batch_size']}, "
        f"{job['parameters']:,} parameters."
    )
    _show_progress(client, job)

    job = client.job(id)
    if job["status"] != "succeeded":
        raise CharloomError(job["error"] or f"The job is {job['status']}.")
    if job["val_loss"] is None:
        raise CharloomError("The job succeeded, but its checkpoints have been deleted.")
    note(
        f"Trained {job['step']:,} steps in {job['train_seconds']:.0f} s. Best validation loss "
        f"{_loss(job['val_loss'])}.\nA sample at temperature {CLOSING_TEMPERATURE}:\n"
    )
    samples = {"text": 1, "line": 10, "block": 3}[job["unit"]]
    events = client.stream_events(id, n=samples, temperature=CLOSING_TEMPERATURE)
    print_samples(events, job["unit"], sys.stdout)
    note(f"\nFor more: charloom sample {id} --temperature {CLOSING_TEMPERATURE}")


def _show_progress(client: "Client", job: "Job") -> None:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    text = TextColumn("{task.description}", markup=False)
    with Progress(BarColumn(24), TaskProgressColumn(), text, console=Console(stderr=True)) as bar:
        place = f"number {job['queue_position']} in the queue" if job["queue_position"] else ""
        idle = "" if job["workers_alive"] else "; no worker that can take it is alive yet"
        task = bar.add_task(place + idle, total=1)
        for name, data, _ in client.follow(job["id"]):
            if name == "status":
                bar.update(task, description=data["status"] if data["status"] != "queued" else None)
            elif name == "metrics":
                bar.update(task, completed=data["progress"], description=_describe(data))
            elif name == "sample":
                note(f"step {data['step']:>7,}  {data['prompt'] + data['text']!r}")
            elif name == "estimate":
                note(f"step {data['step']:>7,}  validation loss about {data['val_loss']:.2f}")
            elif name == "checkpoint" and data["val_loss"] is not None:
                note(f"step {data['step']:>7,}  validation loss {_loss(data['val_loss'])}")


def _describe(metrics: "Json") -> str:
    extra = metrics["compression_loss"]
    compression = "" if extra is None else f"  compression {extra:.3g}"
    return (
        f"loss {metrics['loss']:.3f}{compression}  {metrics['characters_per_second']:,.0f} chars/s"
        f"  {timedelta(seconds=round(metrics['seconds_left']))} left"
    )


def _loss(nats: float) -> str:
    return f"{nats:.3f} ({nats / math.log(2):.3f} bits per character)"
