"""`eventbatch audit`."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def audit(
    spec: Annotated[Path, typer.Argument(help="A YAML or JSON spec.")],
    samples: Annotated[int, typer.Option(help="How many random samples to test.")] = 20,
    seed: Annotated[int, typer.Option(help="Chooses the samples, and how the future is scrambled.")] = 0,
    strict: Annotated[bool, typer.Option("--strict", help="Exit 1 for a suspect too.")] = False,
    device: Annotated[str, typer.Option(help="cuda, cpu, emulated or auto.")] = "auto",
) -> None:
    """Test your data for leaks, by rebuilding samples without their future. Exits 1 if an input changes."""
    from eventbatch.tools import audit as auditing

    result = auditing.audit(spec, count=samples, seed=seed, device=device)
    print(result)
    raise typer.Exit(int(bool(result.leaks or (strict and result.suspects))))
