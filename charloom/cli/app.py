import sys

import typer

from charloom.cli import comparing, managing, sampling, scoring, service, training
from charloom.cli.terminal import harmless
from model_core.errors import InputError

app = typer.Typer(
    help="Train character-level transformers on your own text.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for module in (service, training, sampling, scoring, comparing, managing):
    app.add_typer(module.commands)


def main() -> None:
    try:
        app(prog_name="charloom")
    except Exception as error:
        from charloom.client import CharloomError

        if not isinstance(error, CharloomError | InputError | OSError):
            raise
        sys.exit(harmless(f"Error: {error}"))
