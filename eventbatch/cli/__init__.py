"""The `eventbatch` command. Each module here has an `app`, whose commands import what they need when they run."""

import importlib
import pkgutil
import sys

import typer

from eventbatch.errors import EventbatchError
from eventbatch.tools.text import visible_lines

app = typer.Typer(
    help="Event tables in, PyTorch batches out, already on the GPU.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for _module in pkgutil.iter_modules(__path__):
    app.add_typer(importlib.import_module(f"{__name__}.{_module.name}").app)


def main() -> None:
    try:
        app()
    except EventbatchError as error:
        # Status 1 is left to mean that `diff` found a difference.
        print(f"eventbatch: {visible_lines(error)}", file=sys.stderr)
        sys.exit(2)
