"""`eventbatch init`."""

from pathlib import Path
from typing import Annotated

import typer

from eventbatch.errors import EventbatchError
from eventbatch.preview.text import visible
from eventbatch.tools.cli.output import printed_warnings, write_whole


def init(
    folder: Annotated[Path, typer.Argument(help="A folder of tables, or one table's file.")],
    output: Annotated[Path | None, typer.Option("--output", "-o", help="The file to write. By default, print.")] = None,
    entity: Annotated[str | None, typer.Option(help="Whose rows these are: a column, or table.column.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
    link: Annotated[
        list[str] | None, typer.Option(help="A join, as table.column=table.column. It can be repeated.")
    ] = None,
    task: Annotated[str | None, typer.Option(help="For RelBench, a task. For MEDS, a folder of labels.")] = None,
) -> None:
    """Read a folder's tables, and draft a commented spec that runs."""
    from eventbatch.tools.init import draft_spec

    if output and output.suffix.lower() == ".json":
        raise EventbatchError(f"--output: JSON has no comments. Name a YAML file, such as {output.stem}.yaml.")
    if output and output.exists() and not force:
        raise EventbatchError(f"--output: {output} exists. Name a new file, or add --force.")
    with printed_warnings():
        beside = output.parent if output else Path()
        text = draft_spec(folder, beside=beside, entity=entity, links=link or (), task=task)
    if output is None:
        print(text, end="")
        return
    write_whole(output, text)
    print(visible(f"Wrote {output}. Read its comments, then run: eventbatch preview {output}"))
