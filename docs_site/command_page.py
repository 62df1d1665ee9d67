"""The page of commands and flags, from what `--help` shows."""

import inspect
from collections.abc import Iterator
from typing import Any

import typer

from docs_site.entries import Entry, Page, Row
from eventbatch.tools import cli


def command_page() -> Page:
    introduction = "`--help` prints the same descriptions. [Tools](../tools.md) shows the commands at work."
    entries = _entries("eventbatch", typer.main.get_command(cli.app))
    return Page("commands.md", "Commands", introduction, list(entries))


def _entries(name: str, command: Any) -> Iterator[Entry]:
    """Describe a command, and then those below it."""
    subcommands = getattr(command, "commands", {})
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    usage = [name, *map(_usage, arguments)]
    if len(command.params) > len(arguments):
        usage.append("[FLAGS]")
    if subcommands:
        usage.append("COMMAND")

    rows = [Row(_spelling(each), each.help or "", _value(each)) for each in command.params]
    yield Entry(name, inspect.cleandoc(command.help or ""), f"```text\n{' '.join(usage)}\n```", "Argument", rows)
    for key in sorted(subcommands):
        yield from _entries(f"{name} {key}", subcommands[key])


def _usage(argument: Any) -> str:
    words = argument.name.upper() + ("" if argument.nargs == 1 else " ...")
    return words if argument.required else f"[{words}]"


def _spelling(parameter: Any) -> str:
    if parameter.param_type_name == "argument":
        return parameter.name.upper()
    flags = ", ".join(parameter.opts + parameter.secondary_opts)
    return flags if parameter.is_flag else flags + " VALUE" * parameter.nargs


def _value(parameter: Any) -> str:
    if parameter.required:
        return "required"
    if parameter.multiple:
        return "may be repeated"
    if parameter.default is None or parameter.default is False:
        return ""
    return f"by default `{parameter.default}`"
