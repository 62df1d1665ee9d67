"""`eventbatch demo`."""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from eventbatch.errors import EventbatchError
from eventbatch.tools.cli.arguments import Device
from eventbatch.tools.cli.output import SafeConsole


def demo(
    device: Device = "auto",
    keep: Annotated[Path | None, typer.Option(help="A new folder in which to keep the tables and their spec.")] = None,
) -> None:
    """Make a small bank, prepare it, show a sample, and train a transformer on it."""
    from eventbatch.tools.demo.run import run_demo

    if keep and keep.exists() and (not keep.is_dir() or any(keep.iterdir())):
        raise EventbatchError(f"--keep: {keep} is not an empty folder. Name a new one.")
    with tempfile.TemporaryDirectory() as scratch:
        run_demo(keep or Path(scratch), device, SafeConsole())
