"""`eventbatch preview`."""

from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

app = typer.Typer()


@app.command()
def preview(
    spec: Annotated[Path, typer.Argument(help="A YAML or JSON spec.")],
    count: Annotated[int, typer.Option("--count", "-n", help="How many samples to show.")] = 2,
    split: Annotated[str | None, typer.Option(help="Take the first samples of this split.")] = None,
    position: Annotated[list[int] | None, typer.Option(help="Take the sample at this position. Repeatable.")] = None,
    slots: Annotated[int, typer.Option(help="How many of an input's last slots to show. 0 shows all.")] = 20,
    device: Annotated[str, typer.Option(help="auto, cuda, cuda:N, cpu or emulated.")] = "auto",
    json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show a few samples' source rows beside their tokens, masks and labels, and every tensor's shape."""
    from eventbatch.tools.previewing import Choice, preview_spec

    choice = Choice(count=count, split=split, positions=tuple(position) if position else None, slots=slots)
    shown, console = preview_spec(spec, choice, device), Console()
    if console.is_terminal and not json:
        console.print(shown)
    else:
        print(shown.to_json() if json else shown)
