"""`eventbatch check`."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def check(spec: Annotated[Path, typer.Argument(help="A YAML or JSON spec.")]) -> None:
    """List every problem of a spec and of its files' first rows, without preparing. Exits 1 if there is one."""
    from eventbatch.tools.checking import find_problems
    from eventbatch.tools.text import collected_warnings, visible, visible_lines

    with collected_warnings() as warnings:
        problems = find_problems(spec)
    for warning in warnings:
        print(f"warning: {visible(warning)}")
    for problem in problems:
        print(visible_lines(problem))
    print(
        f"{len(problems)} problem{'s' * (len(problems) > 1)}."
        if problems
        else "No problem in the spec or the first rows."
    )
    raise typer.Exit(int(bool(problems)))
