"""The arguments that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

USUAL_CACHE = Path(".eventbatch")

SpecFile = Annotated[Path, typer.Argument(help="Read the spec from this YAML or JSON file.")]
Device = Annotated[str, typer.Option(help="Work on this device: auto, cuda, cuda:N, cpu or emulated.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
