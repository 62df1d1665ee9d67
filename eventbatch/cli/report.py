"""`eventbatch report`."""

from pathlib import Path
from typing import Annotated

import typer

from eventbatch.errors import EventbatchError

app = typer.Typer()


@app.command()
def report(
    spec: Annotated[Path, typer.Argument(help="A YAML or JSON spec.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The page to write.")] = Path("report.html"),
    batch_size: Annotated[int, typer.Option(help="The batch size at which to compare padding.")] = 64,
    device: Annotated[str, typer.Option(help="auto, cuda, cuda:N, cpu or emulated.")] = "auto",
) -> None:
    """Write one page on lengths, truncation, padding, times, missing values, rows left out and memory."""
    from eventbatch.tools.reporting import write_up
    from eventbatch.tools.text import visible, write_whole

    if output.suffix.lower() not in (".html", ".htm") or not output.parent.is_dir():
        raise EventbatchError(f"--output: name an .html file in a folder that exists, not {output}.")
    write_whole(output, write_up(spec, device=device, batch_size=batch_size))
    print(visible(f"Wrote {output}."))
