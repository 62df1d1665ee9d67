"""Time 20 numeric derived columns against the same expressions in Polars, on the `bank` workload's three tables.

    python -m benches.derived [--scale 1] [--rounds 7]

Both sides' values are compared first. Times are CPU time over all threads, as medians of runs that take turns. Each run
has a new process, since much of the time goes to fresh memory, which an allocator that has kept some is spared.
"""

import argparse
import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl

from benches.workload import TABLE_SHARES, write_workload
from eventbatch.devices import open_backend
from eventbatch.join.source_tables import Relations
from eventbatch.pipeline.open import open_tables
from eventbatch.spec import Spec
from eventbatch.spec.model import resolve

x, user, ts = pl.col("x"), pl.col("user_id"), pl.col("ts")

EXPRESSIONS = {
    "x * 1.2": x * 1.2,
    "x * 0.029 + 0.3": x * 0.029 + 0.3,
    "(x - 60) / 150": (x - 60) / 150,
    "x / (x + 1)": x / (x + 1),
    "x * x": x * x,
    "abs(x - 20)": (x - 20).abs(),
    "sqrt(x)": x.sqrt(),
    "round(x, 2)": x.round(2, mode="half_away_from_zero"),
    "floor(x / 10)": (x / 10).floor(),
    "x - floor(x)": x - x.floor(),
    "CAST(x * 100 AS BIGINT)": (x * 100).round().cast(pl.Int64),
    "least(greatest(x, 1), 500)": pl.min_horizontal(pl.max_horizontal(x, 1), 500),
    "coalesce(x, 0)": x.fill_null(0),
    "CASE WHEN x > 100 THEN x - 100 ELSE 0 END": pl.when(x > 100).then(x - 100).otherwise(0),
    "x BETWEEN 10 AND 50": x.is_between(10, 50),
    "x > 500 OR x IS NULL": (x > 500) | x.is_null(),
    "user_id % 100": user % 100,
    "user_id // 1000 + 1": user // 1000 + 1,
    "x / nullif(user_id % 7, 0)": x / pl.when(user % 7 != 0).then(user % 7),
    "extract(hour FROM ts)": ts.dt.hour(),
}
DERIVE = {f"d{number}": text for number, text in enumerate(EXPRESSIONS)}
IN_POLARS = {name: EXPRESSIONS[text] for name, text in DERIVE.items()}


def open_relations(folder):
    tables = {
        name: {"path": folder / f"{name}.parquet", "entity": "user_id", "time": "ts", "derive": DERIVE}
        for name in TABLE_SHARES
    }
    events = {name: dict.fromkeys(DERIVE, "raw") for name in tables}
    spec = resolve(Spec.load({"tables": tables, "inputs": {"history": {"kind": "columns", "events": events}}}))
    return Relations(open_tables(spec, {}, None), open_backend("cpu"))


def in_eventbatch(folder):
    """Return the tables, and the CPU time after each step. A table reads and derives when its columns are asked for."""
    relations = open_relations(folder)
    began = time.process_time()
    for table in relations.tables.values():
        _ = table.stored
    read = time.process_time()
    tables = [table.own for table in relations.tables.values()]
    return tables, (began, read, time.process_time())


def in_polars(folder):
    began = time.process_time()
    frames = [pl.read_parquet(folder / f"{name}.parquet", columns=["user_id", "ts", "x"]) for name in TABLE_SHARES]
    read = time.process_time()
    frames = [frame.with_columns(**IN_POLARS) for frame in frames]
    return frames, (began, read, time.process_time())


def seconds_of(contender, folder):
    """Return the time of the expressions alone, and that with the reading."""
    _, (began, read, derived) = contender(folder)
    return derived - read, derived - began


def check_same(tables, frames):
    for columns, frame in zip(tables, frames, strict=True):
        for name in DERIVE:
            np.testing.assert_array_equal(columns[name].present, frame[name].is_not_null())
            # Polars divides by a constant by multiplying with its inverse.
            np.testing.assert_allclose(columns[name].values, frame[name].cast(pl.Float64).fill_null(0), rtol=1e-15)


def main(scale, rounds):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["polars", "eventbatch.pipeline.open"])
    with tempfile.TemporaryDirectory() as name, ProcessPoolExecutor(1, context, max_tasks_per_child=1) as processes:
        folder = Path(name)
        write_workload(folder, scale=scale)
        check_same(in_eventbatch(folder)[0], in_polars(folder)[0])
        runs = [
            [processes.submit(seconds_of, contender, folder).result() for contender in (in_eventbatch, in_polars)]
            for _ in range(rounds)
        ]
    ours, theirs = np.median(runs, axis=0)
    for title, own, other in zip(("the expressions alone", "with reading"), ours, theirs, strict=True):
        print(f"{title}: {own / other:.2f}x Polars's time ({own:.2f} s)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--rounds", type=int, default=7)
    main(**vars(parser.parse_args()))
