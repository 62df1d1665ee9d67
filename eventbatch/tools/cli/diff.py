"""`eventbatch diff`."""

from pathlib import Path
from typing import Annotated

import typer

from eventbatch.errors import EventbatchError
from eventbatch.tools.cli.arguments import AsJson
from eventbatch.tools.cli.output import say


def diff(
    folders: Annotated[list[Path] | None, typer.Argument(metavar="[A B]", help="Two folders of dumps.")] = None,
    spec: Annotated[Path | None, typer.Option(help="Compare this spec's batches on two devices instead.")] = None,
    devices: Annotated[
        tuple[str, str] | None, typer.Option(help="With --spec, compare these devices. The default is cpu and cuda.")
    ] = None,
    rtol: Annotated[float, typer.Option(help="Let floats differ by this share of the larger one.")] = 1e-5,
    atol: Annotated[float, typer.Option(help="Let floats differ by this amount too.")] = 1e-8,
    only_differences: Annotated[bool, typer.Option("--only-differences", help="Leave out what agrees.")] = False,
    json: AsJson = False,
) -> None:
    """Find where two runs, or two backends, first part. Exits 1 if they do."""
    from eventbatch.tools.diff import report
    from eventbatch.tools.diff.backends import compare_backends
    from eventbatch.tools.diff.folders import compare_folders
    from eventbatch.tools.diff.values import Tolerance

    if not (rtol >= 0 and atol >= 0):
        raise EventbatchError("--rtol and --atol are numbers from 0.")
    if spec and not folders:
        findings = list(compare_backends(spec, devices or ("cpu", "cuda"), Tolerance(rtol, atol)))
    elif folders and len(folders) == 2 and not (spec or devices):
        findings = list(compare_folders(folders[0], folders[1], Tolerance(rtol, atol)))
    else:
        raise EventbatchError("give either two folders of dumps, or --spec with --devices.")
    say(report.as_json(findings) if json else report.as_text(findings, only_differences=only_differences))
    raise typer.Exit(int(any(finding.comparison.problem for finding in findings)))
