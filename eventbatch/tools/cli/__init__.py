"""The `eventbatch` command. Arguments come in, and text and an exit status go out.

Each subcommand is a function in the file of its name, and is listed below. It imports what it needs when it runs, so
that `--help` is quick.
"""

import sys
from typing import Annotated

import typer

import eventbatch
from eventbatch.errors import EventbatchError
from eventbatch.tools.cli import audit, cache, check, demo, diff, doctor, init, prepare, preview, report, schema, trace
from eventbatch.tools.cli.output import printed_logs, say

_COMMANDS = {
    "Start": (demo.demo, doctor.doctor, init.init, schema.schema),
    "Check": (check.check, preview.preview, report.report, audit.audit, diff.diff),
    "Build": (prepare.prepare, trace.trace),
}

_SUMMARY = (eventbatch.__doc__ or "").partition("\n")[0]

app = typer.Typer(help=_SUMMARY, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for _panel, _commands in _COMMANDS.items():
    for _command in _commands:
        app.command(rich_help_panel=_panel)(_command)
app.add_typer(cache.app, name="cache", rich_help_panel="Build")


def _print_version(is_asked: bool) -> None:
    if is_asked:
        say(f"eventbatch {eventbatch.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    context.with_resource(printed_logs())


def main() -> None:
    try:
        app()
    except EventbatchError as error:
        # Status 1 is left to mean that a command found what it looks for: a problem, a leak or a difference.
        say(f"eventbatch: {error}", to_stderr=True)
        sys.exit(2)
    except MemoryError as error:
        size = f" ({error})" if str(error) else ""
        say(f"eventbatch: memory ran out{size}. Free some, or lower the sizes in the spec or options.", to_stderr=True)
        sys.exit(2)
