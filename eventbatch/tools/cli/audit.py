"""`eventbatch audit`."""

from typing import Annotated

import typer

from eventbatch.tools.cli.arguments import Device, SpecFile
from eventbatch.tools.cli.output import printed_warnings, say


def audit(
    spec: SpecFile,
    samples: Annotated[int, typer.Option(help="How many random samples to test.")] = 20,
    seed: Annotated[int, typer.Option(help="Chooses the samples, and how the future is scrambled.")] = 0,
    strict: Annotated[bool, typer.Option("--strict", help="Exit 1 for a suspect too.")] = False,
    device: Device = "auto",
) -> None:
    """Test your data for leaks, by rebuilding samples without their future. Exits 1 if an input changes."""
    from eventbatch.tools import audit

    with printed_warnings():
        result = audit.audit(spec, count=samples, seed=seed, device=device)
    say(result)
    raise typer.Exit(int(bool(result.leaks or (strict and result.suspects))))
