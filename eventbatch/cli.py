"""The `eventbatch` command. Each subcommand imports what it needs, so that `--help` is instant."""

import importlib.metadata
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.table import Table

from eventbatch.errors import EventbatchError

app = typer.Typer(
    help="Event tables in, PyTorch batches out, already on the GPU.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

_LIBRARIES = {"eventbatch": "eventbatch", "torch": "torch", "NumPy": "numpy", "Arrow": "pyarrow"}
_LIBRARIES |= {"CuPy": "cupy", "cuDF": "cudf"}


@app.command()
def demo(
    device: Annotated[str, typer.Option(help="auto, cuda, cuda:N, cpu or emulated.")] = "auto",
    keep: Annotated[Path | None, typer.Option(help="A new folder in which to keep the tables and their spec.")] = None,
) -> None:
    """Make a small bank, prepare it, show a sample, and train a transformer on it."""
    from eventbatch.demo.run import run_demo

    if keep and keep.exists() and (not keep.is_dir() or any(keep.iterdir())):
        raise EventbatchError(f"--keep: {keep} is not an empty folder. Name a new one.")
    with tempfile.TemporaryDirectory() as scratch:
        run_demo(keep or Path(scratch), device, Console(highlight=False))


@app.command()
def doctor() -> None:
    """Say which backend device="auto" would use, and why."""
    from eventbatch.devices import choose_backend

    backend, reason = choose_backend()
    table = Table(box=None, show_header=False)
    table.add_row("Backend", backend.name, style="bold")
    table.add_row("Why", reason)
    installed = importlib.metadata.packages_distributions()
    for label, module in _LIBRARIES.items():
        versions = [importlib.metadata.version(name) for name in dict.fromkeys(installed.get(module, []))]
        table.add_row(label, ", ".join(versions) or "not installed")
    table.add_row("Emulator", "ready" if shutil.which("g++") else "needs g++")
    Console(highlight=False, markup=False).print(table)


@app.command()
def diff(
    folders: Annotated[list[Path] | None, typer.Argument(metavar="[A B]", help="Two folders of dumps.")] = None,
    spec: Annotated[Path | None, typer.Option(help="Compare this spec's batches on two devices instead.")] = None,
    devices: Annotated[tuple[str, str] | None, typer.Option(help="With --spec; cpu and cuda by default.")] = None,
    rtol: Annotated[float, typer.Option(help="Relative tolerance for floats.")] = 1e-5,
    atol: Annotated[float, typer.Option(help="Absolute tolerance for floats.")] = 1e-8,
    only_differences: Annotated[bool, typer.Option("--only-differences", help="Leave out what agrees.")] = False,
    json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Find where two runs, or two backends, first part. Exits 1 if they do."""
    from eventbatch.diff import report
    from eventbatch.diff.backends import compare_backends
    from eventbatch.diff.folders import compare_folders
    from eventbatch.diff.values import Tolerance

    if not (rtol >= 0 and atol >= 0):
        raise EventbatchError("--rtol and --atol are numbers from 0.")
    if spec and not folders:
        findings = list(compare_backends(spec, devices or ("cpu", "cuda"), Tolerance(rtol, atol)))
    elif folders and len(folders) == 2 and not (spec or devices):
        findings = list(compare_folders(folders[0], folders[1], Tolerance(rtol, atol)))
    else:
        raise EventbatchError("give either two folders of dumps, or --spec with --devices.")
    print(report.as_json(findings) if json else report.as_text(findings, only_differences=only_differences))
    raise typer.Exit(int(any(finding.comparison.problem for finding in findings)))


def main() -> None:
    try:
        app()
    except EventbatchError as error:
        # Status 1 is left to mean that `diff` found a difference.
        print(f"eventbatch: {error}", file=sys.stderr)
        sys.exit(2)
