"""Commands that run Charloom itself."""

import logging
import os
import signal
from collections.abc import Callable
from threading import Thread
from typing import Annotated
from urllib.parse import quote

import typer

from charloom.cli.terminal import note

commands = typer.Typer()
Host = Annotated[str, typer.Option(help="Address to listen on.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="Port to listen on; 0 picks one.")]
DEMO_SECONDS = 25


@commands.command()
def up(
    host: Host = "127.0.0.1",
    port: Port = 8000,
    demo: Annotated[bool, typer.Option("--demo", help="Also train a built-in example.")] = False,
) -> None:
    """Start the API and a worker."""
    from charloom import launcher
    from workers.logs import start_logging
    from workers.settings import Settings

    def ready(url: str) -> None:
        def show_link() -> None:
            link = f"{url}/#token={quote(Settings().access_token(), safe='')}"
            print(f"Charloom is up. Ctrl-C stops it.\nOpen {link}", flush=True)

        show_link()
        if demo:
            Thread(target=_demo, args=(url, show_link), daemon=True).start()

    start_logging(logging.WARNING)
    with launcher.listen(host, port) as listener, launcher.child_worker():
        launcher.serve(listener, ready)


def _demo(url: str, afterwards: Callable[[], None]) -> None:
    from charloom.cli.training import watch
    from charloom.client import CharloomError, Client

    client = Client(url, patience=0)
    try:
        dataset = client.post("/examples/python")
        job = client.train(dataset["id"], seconds=DEMO_SECONDS)
        note(f"\nLearning from Python's language reference for {DEMO_SECONDS} seconds.")
        watch(client, job["id"])
    except CharloomError as error:
        note(str(error))
    else:
        afterwards()


@commands.command()
def serve(host: Host = "127.0.0.1", port: Port = 8000) -> None:
    """Start the API alone."""
    from charloom import launcher
    from workers.logs import start_logging

    start_logging(logging.INFO)
    with launcher.listen(host, port) as listener:
        launcher.serve(listener, lambda url: print(f"Charloom is serving at {url}", flush=True))


@commands.command()
def worker(child: Annotated[bool, typer.Option("--child", hidden=True)] = False) -> None:
    """Start a worker alone. Run one for each device."""
    from model_core.children import end_with_parent
    from workers.logs import start_logging
    from workers.settings import Settings
    from workers.worker import Worker

    start_logging(logging.WARNING if child else logging.INFO)
    if child:
        end_with_parent(lambda: os.kill(os.getpid(), signal.SIGTERM))  # it saves first
    Worker(Settings()).run()


@commands.command()
def token() -> None:
    """Print the access token."""
    from workers.settings import Settings

    print(Settings().access_token())
