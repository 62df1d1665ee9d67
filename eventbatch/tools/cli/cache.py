"""`eventbatch cache`."""

from pathlib import Path
from typing import Annotated

import typer

from eventbatch.errors import EventbatchError, choices
from eventbatch.tools.cli.arguments import USUAL_CACHE
from eventbatch.tools.cli.output import say

app = typer.Typer(help="List, verify or remove a cache's entries.", no_args_is_help=True)

_Folder = Annotated[Path, typer.Argument(help="The cache's folder.")]
_Names = Annotated[list[str] | None, typer.Argument(help="Entries, each by its name or a start that only it has.")]


def _chosen(folder: Path, names: list[str] | None) -> list[Path]:
    from eventbatch.storage.cache import entries

    known = {entry.name: entry for entry in entries(folder)}
    chosen = {}
    for name in names or known:
        matches = [name] if name in known else [other for other in known if name and other.startswith(name)]
        if not matches:
            raise EventbatchError(f"{folder} has no entry {name!r} {choices(name, known)}")
        if len(matches) > 1:
            raise EventbatchError(f"{name!r} starts {len(matches)} entries: {', '.join(matches)}. Give more of it.")
        chosen[matches[0]] = known[matches[0]]
    return list(chosen.values())


def _damage(entry: Path) -> str | None:
    from eventbatch.storage.folders import verify

    try:
        verify(entry)
    except EventbatchError as error:
        return str(error)
    return None


@app.command("list")
def list_entries(folder: _Folder = USUAL_CACHE) -> None:
    """Show each entry's name, kind, size and summary. Only the manifests are read."""
    from rich.filesize import decimal

    from eventbatch.storage.folders import read_manifest

    entries = _chosen(folder, None)
    for entry in entries:
        try:
            manifest = read_manifest(entry)
            about = f"{manifest.kind}  {decimal(manifest.size)}  {_brief(manifest.summary)}"
        except EventbatchError as error:
            about = str(error)
        say(f"{entry.name}  {about}".rstrip())
    if not entries:
        say(f"{folder} has no entries.")


def _brief(summary: object) -> str:
    parts = summary.items() if isinstance(summary, dict) else ()
    return " ".join(f"{key}={value}" for key, value in parts if isinstance(value, int | float | str))


@app.command()
def verify(folder: _Folder = USUAL_CACHE, names: _Names = None) -> None:
    """Check every file of a cache's entries, or of one saved folder. Exits 1 if any is damaged."""
    from eventbatch.storage.manifest import MANIFEST, TREE

    is_saved = not names and any((folder / name).exists() for name in (MANIFEST, TREE))
    problems = {entry: _damage(entry) for entry in ([folder] if is_saved else _chosen(folder, names))}
    for entry, problem in problems.items():
        say(problem or f"{entry} is sound.")
    if not problems:
        say(f"{folder} has no entries.")
    raise typer.Exit(int(any(problems.values())))


@app.command()
def remove(
    folder: _Folder,
    names: _Names = None,
    everything: Annotated[bool, typer.Option("--all", help="Remove every entry.")] = False,
    damaged: Annotated[bool, typer.Option("--damaged", help="Remove the entries that do not load.")] = False,
) -> None:
    """Remove entries, and the drafts of writers that were killed. Nothing else in the folder is touched."""
    from eventbatch.storage.atomic import remove_entry, remove_stale_temporaries

    if bool(names) + everything + damaged != 1:
        raise EventbatchError("give either the names of entries, or --all, or --damaged.")
    for entry in _chosen(folder, names):
        if not damaged or _damage(entry):
            remove_entry(entry)
            say(f"Removed {entry.name}.")
    remove_stale_temporaries(folder)
