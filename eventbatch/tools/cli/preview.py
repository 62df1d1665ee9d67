"""`eventbatch preview`."""

from typing import Annotated

import typer

from eventbatch.tools.cli.arguments import AsJson, Device, SpecFile
from eventbatch.tools.cli.output import SafeConsole, say


def preview(
    spec: SpecFile,
    count: Annotated[int, typer.Option("--count", "-n", help="How many samples to show.")] = 2,
    split: Annotated[str | None, typer.Option(help="Take the first samples of this split.")] = None,
    position: Annotated[list[int] | None, typer.Option(help="Take the sample at this position. Repeatable.")] = None,
    slots: Annotated[int, typer.Option(help="How many of an input's last slots to show. 0 shows all.")] = 20,
    device: Device = "auto",
    json: AsJson = False,
) -> None:
    """Show a few samples' source rows beside their tokens, masks and labels, and every tensor's shape."""
    from eventbatch.preview.collect import Choice
    from eventbatch.tools.preview_spec import preview_spec

    choice = Choice(count=count, split=split, positions=tuple(position) if position else None, slots=slots)
    shown = preview_spec(spec, choice, device)
    console = SafeConsole()
    if console.is_terminal and not json:
        console.print(shown)
    else:
        say(shown.to_json() if json else shown)
