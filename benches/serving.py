"""`encode` and `encode_many` for one customer of the `bank` workload, in CPU time.

python -m benches.serving [--scale 0.2] [--profile]
"""

import argparse
import cProfile
import pstats
import tempfile
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import torch
from rich.console import Console
from rich.table import Table

import eventbatch as eb
from benches.workload import START_US, TABLE_SHARES, YEAR_US, write_workload

EVENTS, REQUESTS, THREADS = 256, 64, 4
ROUNDS, CALLS_IN_A_ROUND = 20, 15
READ, ONE, MANY = "read three Parquet files", "encode", f"encode_many, {REQUESTS} customers"
ONE_OF_DICTS, MANY_OF_DICTS = "encode, lists of dicts", "encode_many, lists of dicts"
COMPARED = {ONE: (READ, "0.5x"), MANY: (ONE, "10x"), ONE_OF_DICTS: (READ, ""), MANY_OF_DICTS: (ONE_OF_DICTS, "")}


def busy_customers(folder: Path) -> list[dict]:
    """Return a request for each of the busiest customers: their first 256 events, and a sample that sees them all."""
    tables = {name: pq.read_table(folder / f"{name}.parquet") for name in TABLE_SHARES}
    users, counts = np.unique(tables["transactions"]["user_id"], return_counts=True)
    requests = []
    for user in users[np.argsort(-counts)[:REQUESTS]]:
        own = {name: table.filter(pc.field("user_id") == user) for name, table in tables.items()}
        last = np.sort(np.concatenate([table["ts"] for table in own.values()]))[EVENTS - 1]
        own = {name: table.filter(pc.field("ts") <= last).combine_chunks() for name, table in own.items()}
        sample = pa.table({"user_id": [user], "cutoff": pa.array([START_US + YEAR_US], pa.timestamp("us"))})
        requests.append({"tables": own, "samples": sample})
    return requests


def as_dicts(request: dict) -> dict:
    tables = {name: table.to_pylist() for name, table in request["tables"].items()}
    return {"tables": tables, "samples": request["samples"].to_pylist()}


def in_memory(table: pa.Table) -> pa.Buffer:
    pq.write_table(table, sink := pa.BufferOutputStream())
    return sink.getvalue()


def seconds_of_each_call(calls: Mapping[str, Callable[[], object]]) -> dict[str, list[float]]:
    """Let the calls take turns, a few at a time, after one round to warm up."""
    seconds: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(ROUNDS + 1):
        for name, call in calls.items():
            for _ in range(CALLS_IN_A_ROUND):
                began = time.process_time()
                call()
                seconds[name].append(time.process_time() - began)
    return {name: each[CALLS_IN_A_ROUND:] for name, each in seconds.items()}


def calls_of(state: eb.Fitted, requests: list[dict]) -> dict[str, Callable[[], object]]:
    if state.encode_many(requests).inputs["history"]["lengths"].tolist() != [4 * EVENTS] * REQUESTS:
        raise SystemExit(f"not every customer has {EVENTS} events")
    files = list(map(in_memory, requests[0]["tables"].values()))
    dicts = list(map(as_dicts, requests))
    return {
        READ: lambda: [pq.read_table(pa.BufferReader(file)) for file in files],
        ONE: lambda: state.encode(**requests[0]),
        MANY: lambda: state.encode_many(requests),
        ONE_OF_DICTS: lambda: state.encode(**dicts[0]),
        MANY_OF_DICTS: lambda: state.encode_many(dicts),
    }


def speedup_of_threads(call: Callable[[], object]) -> float:
    """Return the calls that several threads make in a second, over those of one thread. This goes by the wall clock."""

    def seconds_with(threads: int) -> float:
        with ThreadPoolExecutor(threads) as pool:
            began = time.perf_counter()
            list(pool.map(lambda _: call(), range(THREADS * CALLS_IN_A_ROUND)))
            return time.perf_counter() - began

    return float(np.median([seconds_with(1) / seconds_with(THREADS) for _ in range(ROUNDS)]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=0.2)
    parser.add_argument("--profile", action="store_true", help="show where encode spends its time")
    options = parser.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        write_workload(folder := Path(scratch), scale=options.scale)
        eb.prepare(folder / "bank.yaml", device="cpu").fitted.save(folder / "state")
        began = time.process_time()
        state = eb.Fitted.load(folder / "state")
        load_seconds = time.process_time() - began
        calls = calls_of(state, busy_customers(folder))
        seconds = seconds_of_each_call(calls)
        speedup = speedup_of_threads(calls[ONE])

    table = Table("bank, in CPU time", "median", "99th percentile", "ratio of medians", "goal")
    for name, each in seconds.items():
        median, tail = np.percentile(each, [50, 99])
        other, goal = COMPARED.get(name, (None, ""))
        ratio = f"{median / np.median(seconds[other]):.2f}x {other}" if other else ""
        table.add_row(name, f"{median * 1e3:.2f} ms", f"{tail * 1e3:.2f} ms", ratio, goal and f"at most {goal}")
    table.add_row(f"encode from {THREADS} threads", "", "", f"{speedup:.2f}x the calls a second of one thread")
    table.add_row("Fitted.load, once", f"{load_seconds * 1e3:.0f} ms")
    Console(width=140).print(table)

    if options.profile:
        with cProfile.Profile(time.process_time) as profiler:
            for _ in range(100):
                calls[ONE]()
        pstats.Stats(profiler).strip_dirs().sort_stats("cumulative").print_stats(70)


if __name__ == "__main__":
    main()
