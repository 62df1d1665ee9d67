"""`eventbatch report`."""

from pathlib import Path
from typing import Annotated

import typer

from eventbatch.errors import EventbatchError
from eventbatch.tools.cli.arguments import Device, SpecFile
from eventbatch.tools.cli.output import say, write_whole


def report(
    spec: SpecFile,
    output: Annotated[Path, typer.Option("--output", "-o", help="The page to write.")] = Path("report.html"),
    batch_size: Annotated[int, typer.Option(help="The batch size at which to compare padding.")] = 64,
    device: Device = "auto",
) -> None:
    """Write one page on lengths, truncation, padding, times, missing values, rows left out and memory."""
    from eventbatch.tools.report import make_report

    if output.suffix.lower() not in (".html", ".htm") or not output.parent.is_dir():
        raise EventbatchError(f"--output: name an .html file in a folder that exists, not {output}.")
    write_whole(output, make_report(spec, device=device, batch_size=batch_size))
    say(f"Wrote {output}.")
