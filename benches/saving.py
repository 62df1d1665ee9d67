"""The cache and `encode` on the `bank` workload.

python -m benches.saving [--scale 1] [--profile]
"""

import argparse
import cProfile
import pstats
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import torch
from rich.console import Console
from rich.table import Table

import eventbatch as eb
from benches.timing import median_seconds
from benches.workload import START_US, TABLE_SHARES, YEAR_US, write_workload

Figure = tuple[str, str, str]

EVENTS, CALLS = 256, 50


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


def one_customer(folder: Path) -> tuple[dict[str, pa.Table], pa.Table]:
    """Return the first 256 events of a busy customer, by table, and a sample that sees them all."""
    tables = {name: pq.read_table(folder / f"{name}.parquet") for name in TABLE_SHARES}
    users, counts = np.unique(tables["transactions"]["user_id"], return_counts=True)
    user = users[counts.argmax()]
    own = {name: table.filter(pc.field("user_id") == user) for name, table in tables.items()}
    last = np.sort(np.concatenate([table["ts"] for table in own.values()]))[EVENTS - 1]
    sample = pa.table({"user_id": [user], "cutoff": pa.array([START_US + YEAR_US], pa.timestamp("us"))})
    return {name: table.filter(pc.field("ts") <= last).combine_chunks() for name, table in own.items()}, sample


def in_memory(table: pa.Table) -> pa.Buffer:
    pq.write_table(table, sink := pa.BufferOutputStream())
    return sink.getvalue()


def repeated(call: Callable[[], object]) -> Callable[[], object]:
    return lambda: [call() for _ in range(CALLS)]


def serving(folder: Path, *, profile: bool) -> Iterator[Figure]:
    state = eb.prepare(folder / "bank.yaml", device="cpu", cache=folder / "cache").fitted
    tables, sample = one_customer(folder)
    if state.encode(tables=tables, samples=sample).inputs["history"]["lengths"].tolist() != [4 * EVENTS]:
        raise SystemExit(f"the customer does not have {EVENTS} events")
    files, merged = list(map(in_memory, tables.values())), in_memory(pa.concat_tables(tables.values()))
    calls = {
        "encode": lambda: state.encode(tables=tables, samples=sample),
        "a file for each table": lambda: [pq.read_table(pa.BufferReader(file)) for file in files],
        "one file": lambda: pq.read_table(pa.BufferReader(merged)),
    }
    seconds = median_seconds({name: repeated(call) for name, call in calls.items()}, rounds=7)
    ours = seconds.pop("encode")
    for name, took in seconds.items():
        result = f"{ours / took:.2f}x ({ours / CALLS * 1e3:.2f} ms over {took / CALLS * 1e3:.2f} ms)"
        yield f"encode, time over read_table of {name}", result, "at most 3x"
    if profile:
        with cProfile.Profile() as profiler:
            repeated(calls["encode"])()
        pstats.Stats(profiler).strip_dirs().sort_stats("cumulative").print_stats(70)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--profile", action="store_true", help="show where encode spends its time")
    options = parser.parse_args()
    torch.set_num_threads(1)
    table = Table("bank, in CPU time", "result", "goal")
    with tempfile.TemporaryDirectory() as scratch:
        write_workload(folder := Path(scratch), scale=options.scale)
        for figure in (*caching(folder), *serving(folder, profile=options.profile)):
            table.add_row(*figure)
    Console(width=120).print(table)


if __name__ == "__main__":
    main()
