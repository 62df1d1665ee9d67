"""`eventbatch check`."""

import textwrap

import typer

from eventbatch.errors import counted
from eventbatch.tools.cli.arguments import SpecFile
from eventbatch.tools.cli.output import printed_warnings, say


def check(spec: SpecFile) -> None:
    """List every problem of a spec and of its files' first rows, without preparing. Exits 1 if there is one."""
    from eventbatch.tools.check import find_problems, requirements_of_spec

    with printed_warnings():
        problems = find_problems(spec)
        requirements = None if problems else requirements_of_spec(spec)
    if requirements:
        say(f"A request to `encode` must bring:\n{textwrap.indent(str(requirements), '  ')}")
    for problem in problems:
        say(problem)
    say(f"{counted(len(problems), 'problem')}." if problems else "No problem in the spec or the first rows.")
    raise typer.Exit(int(bool(problems)))
