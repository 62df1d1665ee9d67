"""The cache on the `bank` workload.

python -m benches.saving [--scale 1]
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import torch
from rich.console import Console
from rich.table import Table

import eventbatch as eb
from benches.timing import median_seconds
from benches.workload import write_workload

Figure = tuple[str, str, str]


def caching(folder: Path) -> Iterator[Figure]:
    def prepare(cache: Path | None) -> eb.Dataset:
        return eb.prepare(folder / "bank.yaml", device="cpu", cache=cache)

    seconds = median_seconds(
        {
            "no cache": lambda: prepare(None),
            "cold": lambda: prepare(Path(tempfile.mkdtemp(dir=folder))),
            "warm": lambda: prepare(folder / "cache"),
        },
        rounds=3,
    )
    for name, goal in (("cold", "at most 0.2x"), ("no cache", "")):
        result = f"{seconds['warm'] / seconds[name]:.2f}x ({seconds['warm']:.2f} s over {seconds[name]:.2f} s)"
        yield f"warm prepare, time over {name}", result, goal


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1)
    options = parser.parse_args()
    torch.set_num_threads(1)
    table = Table("bank, in CPU time", "result", "goal")
    with tempfile.TemporaryDirectory() as scratch:
        write_workload(folder := Path(scratch), scale=options.scale)
        for figure in caching(folder):
            table.add_row(*figure)
    Console(width=120).print(table)


if __name__ == "__main__":
    main()
