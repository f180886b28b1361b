"""Commands that use a checkpoint."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TextIO

import typer

from charloom.cli.terminal import connect, note, write

if TYPE_CHECKING:
    from charloom.client import Client

commands = typer.Typer()
Checkpoint = Annotated[str, typer.Argument(help="A checkpoint's id, or a job's for its best one.")]
TEXTS_PER_REQUEST = 10_000


@commands.command()
def sample(
    checkpoint: Checkpoint,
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
    options = {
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
    if as_json:
        reply = connect().post("/generate", checkpoint=checkpoint, **options)
        print(json.dumps(reply, indent=2), file=output or sys.stdout)
    else:
        print_samples(connect(), checkpoint, output or sys.stdout, **options)


def print_samples(client: "Client", checkpoint: str, file: TextIO, **options: Any) -> None:
    """Each sample with its prompt, then what is worth knowing about them."""
    found = client.get(f"/checkpoints/{checkpoint}")
    separator = "\n" if found["unit"] == "line" else "\n\n"
    prompt, current = options.get("prompt", ""), -1
    for name, data, _ in client.stream(found["id"], **options):
        if name == "done":
            break
        opening = "" if data["index"] == current else separator * (current >= 0) + prompt
        write(opening + data["text"], file)
        current = data["index"]
    if current >= 0:
        write("\n", file)

    samples = data["data"]
    if data["shortfall"]:
        note(f"Found only {len(samples):,} new records in {data['tries']:,} tries.")
    elif len(samples) > 1 and options.get("temperature") is None and not options.get("novel_only"):
        note("Greedy samples are all alike; try --temperature 0.8.")
    if copied := sum(bool(sample["copied"]) for sample in samples):
        note(f"In the training data: {copied:,} of {len(samples):,}. --novel-only leaves them out.")
    spans = [sample["longest_copy"]["length"] for sample in samples if sample["longest_copy"]]
    if any(spans):
        note(f"\nLongest passage found in the training data: {max(spans):,} characters.")


@commands.command()
def score(
    checkpoint: Checkpoint,
    file: Annotated[
        Path | None, typer.Argument(exists=True, dir_okay=False, help="Score each line of it.")
    ] = None,
    texts: Annotated[list[str] | None, typer.Option("--text", help="A text to score.")] = None,
) -> None:
    """Print the loss of each text, in nats per character: higher is more surprising."""
    lines = [*(texts or []), *(_lines(file) if file else [])]
    if not lines:
        raise typer.BadParameter("Give --text, or a file that holds some.")
    client = connect()
    for first in range(0, len(lines), TEXTS_PER_REQUEST):
        part = lines[first : first + TEXTS_PER_REQUEST]
        scores = client.post("/score", checkpoint=checkpoint, texts=part)["data"]
        rows = (f"{s['loss']:.4f}\t{text}\n" for s, text in zip(scores, part, strict=True))
        write("".join(rows), sys.stdout)


def _lines(path: Path) -> list[str]:
    from model_core.text.files import Reading, Upload, chunks, open_text

    upload = Upload(path.name, path)
    with open_text(upload, None, Reading(path.name)) as text:
        return list(filter(str.strip, "".join(chunks(text, upload)).split("\n")))
