"""Prepare seeded random specs under a memory limit, at two sizes of data ten times apart. Needs Linux.

    python -m benches.limits DIR [--seeds 0 1 2] [--kinds lists+stride ...] [--events 200000] [--memory-limit 100MB]

It fails unless each run peaks within 1.5 times the limit above the imports, and the larger takes at most 13 times the
mean CPU time of ten runs of the smaller. DIR keeps the tables between runs, and needs 14 GB for the largest cache.
"""

import argparse
import importlib
import logging
import multiprocessing
import statistics
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from benches import limit_cases
from benches.scale import PeakMemory, resident

MOST_PEAK, MOST_GROWTH = 1.5, 13
SCALE = 10


@dataclass(frozen=True)
class Result:
    peak: float
    """Above the imports, as a multiple of the limit."""
    seconds: float
    shards: int


def tables_in(folder: Path, events: int) -> Path:
    folder = folder / f"events-{events}"
    if not (folder / "users.parquet").exists():
        _in_new_process(limit_cases.write_tables, folder, events)
    return folder


def _measure(kinds: list[str], folder: Path, cache: Path, limit: str) -> Result:
    from eventbatch import prepare
    from eventbatch.pipeline.sharded.limits import Limit

    logging.disable(logging.WARNING)
    # These are imported on first use.
    for module in ("tokenizers", "eventbatch.cpu_fallback.backend", "pandas"):
        importlib.import_module(module)
    (peak := PeakMemory()).start()
    idle, began = resident("RssAnon"), peak.cpu_time()
    prepare(limit_cases.spec_with(kinds, folder), device="cpu", cache=cache, memory_limit=limit)
    shards = len(list(cache.glob("shard-*")))
    return Result((peak.anonymous - idle) / Limit.of(limit).size, peak.cpu_time() - began, shards)


def _in_new_process(function, *arguments):
    """Each is forked from a process that has only imported, so that no run finds memory that another has freed."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["eventbatch._prepare", "pandas", "tokenizers"])
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(function, *arguments).result()


def measure(kinds: list[str], folder: Path, events: int, limit: str, runs: int = 1) -> Result:
    """Return the highest peak and the mean time of some runs.

    Each run's cache is kept until the last has ended, so that ten small runs write as much as one large run. The
    system time of writing a byte depends on how much has been written before it.
    """
    tables = tables_in(folder, events)
    with tempfile.TemporaryDirectory(dir=tables) as scratch:
        caches = [Path(scratch) / f"cache-{run}" for run in range(runs)]
        results = [_in_new_process(_measure, kinds, tables, cache, limit) for cache in caches]
    peak = max(result.peak for result in results)
    seconds = statistics.mean(result.seconds for result in results)
    return Result(peak, seconds, results[0].shards)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(len(limit_cases.KINDS)))
    parser.add_argument("--kinds", nargs="+", help="Kinds that are joined by `+`, in place of random ones.")
    parser.add_argument("--events", type=int, default=200_000, help="At the smaller size.")
    parser.add_argument("--memory-limit", default="100MB")
    args = parser.parse_args()
    cases = [own.split("+") for own in args.kinds] if args.kinds else map(limit_cases.random_kinds, args.seeds)

    failures = 0
    for kinds in cases:
        small = measure(kinds, args.folder, args.events, args.memory_limit, runs=SCALE)
        large = measure(kinds, args.folder, args.events * SCALE, args.memory_limit)
        growth = large.seconds / small.seconds
        holds = max(small.peak, large.peak) <= MOST_PEAK and growth <= MOST_GROWTH
        failures += not holds
        print(
            f"{'+'.join(kinds):45} peak {small.peak:.2f}x, {large.peak:.2f}x; shards {small.shards}, {large.shards}; "
            f"CPU {small.seconds:.1f} s, {growth:.1f}x{'' if holds else '  FAILS'}",
            flush=True,
        )
    raise SystemExit(f"{failures} specs fail." if failures else 0)


if __name__ == "__main__":
    main()
