"""The command that writes text."""

import json
import sys
from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, TextIO

import typer

from charloom.cli import options
from charloom.cli.terminal import connect, note, write

if TYPE_CHECKING:
    from charloom.replies import Event, Json

commands = typer.Typer()


@commands.command()
def sample(
    checkpoint: options.Checkpoint,
    prompt: Annotated[str, typer.Option("--prompt", "-p", help="Text to continue.")] = "",
    n: Annotated[int, typer.Option("-n", "--n", help="How many samples.")] = 1,
    max_chars: Annotated[int | None, typer.Option(help="The longest a sample may be.")] = None,
    temperature: Annotated[
        float | None,
        typer.Option("--temperature", "-t", help="0 (greedy) by default; 1 with --novel-only."),
    ] = None,
    top_k: Annotated[int | None, typer.Option(help="Choose among the k likeliest.")] = None,
    top_p: Annotated[float | None, typer.Option(help="Choose within this probability.")] = None,
    seed: Annotated[int | None, typer.Option(help="Makes a random sample repeatable.")] = None,
    stop: Annotated[list[str] | None, typer.Option(help="End before this text.")] = None,
    novel_only: Annotated[
        bool, typer.Option("--novel-only", help="Only distinct records that are not in the data.")
    ] = False,
    output: Annotated[
        typer.FileTextWrite | None,
        typer.Option("--output", "-o", encoding="utf-8", lazy=True, help="Write to this file."),
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print JSON, which marks each copied sample.")
    ] = False,
) -> None:
    """Stream text from a checkpoint."""
    fields = {
        "prompt": prompt,
        "n": n,
        "max_chars": max_chars,
        "temperature": temperature,
        "top_k": top_k,
        "top_p": top_p,
        "seed": seed,
        "stop": stop,
        "novel_only": novel_only,
    }
    if local := options.local_model(checkpoint):
        unit, events = local.vocabulary.unit, local.stream_events(**fields)
    else:
        client = connect()
        found = client.get(f"/checkpoints/{options.stored_model(client, checkpoint)}")
        unit, events = found["unit"], client.stream_events(found["id"], **fields)
    if as_json:
        print(json.dumps(_whole(events), indent=2), file=output or sys.stdout)
        return
    reply = print_samples(events, unit, output or sys.stdout, prompt)
    if n > 1 and temperature is None and not novel_only:
        note("Greedy samples are all alike; try --temperature 0.8.")
    elif any(sample["loop"] for sample in reply["data"]):
        note("The text fell into a loop, as greedy text does; try --temperature 0.8 or more.")


def _whole(events: Iterable["Event"]) -> "Json":
    *pieces, done = events
    texts = defaultdict(list)
    for piece in pieces:
        texts[piece.data["index"]].append(piece.data["text"])
    samples = [s | {"text": "".join(texts[index])} for index, s in enumerate(done.data["data"])]
    return done.data | {"data": samples}


def print_samples(events: Iterable["Event"], unit: str, file: TextIO, prompt: str = "") -> "Json":
    """Each sample with its prompt, then what is worth knowing about them."""
    separator, current = "\n" if unit == "line" else "\n\n", -1
    for name, data, _ in events:
        if name != "done":
            opening = "" if data["index"] == current else separator * (current >= 0) + prompt
            write(opening + data["text"], file)
            current = data["index"]
    if current >= 0:
        write("\n", file)

    samples = data["data"]
    if data["shortfall"]:
        note(f"Found only {len(samples):,} new records in {data['tries']:,} tries.")
    if copied := sum(bool(sample["copied"]) for sample in samples):
        note(f"In the training data: {copied:,} of {len(samples):,}. --novel-only leaves them out.")
    spans = [sample["longest_copy"]["length"] for sample in samples if sample["longest_copy"]]
    if any(spans):
        note(f"\nLongest passage found in the training data: {max(spans):,} characters.")
    return data
