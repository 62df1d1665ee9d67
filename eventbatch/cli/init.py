"""`eventbatch init`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from eventbatch.errors import EventbatchError

app = typer.Typer()


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(help="A folder with a file or a subfolder for each table.")],
    output: Annotated[Path | None, typer.Option("--output", "-o", help="The file to write. By default, print.")] = None,
    entity: Annotated[str | None, typer.Option(help="The column that says whose row it is.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
) -> None:
    """Read a folder's tables, and draft a commented spec that runs."""
    from eventbatch.tools.drafting import draft_spec
    from eventbatch.tools.text import collected_warnings, visible, write_whole

    if output and output.suffix.lower() == ".json":
        raise EventbatchError(f"--output: JSON has no comments. Name a YAML file, such as {output.stem}.yaml.")
    if output and output.exists() and not force:
        raise EventbatchError(f"--output: {output} exists. Name a new file, or add --force.")
    with collected_warnings() as warnings:
        text = draft_spec(folder, beside=output.parent if output else Path(), entity=entity)
    for warning in warnings:
        print(f"warning: {visible(warning)}", file=sys.stderr)
    if output is None:
        print(text, end="")
        return
    write_whole(output, text)
    print(visible(f"Wrote {output}. Read its comments, then run: eventbatch preview {output}"))
