"""Prepare `bank` under a memory limit and run an epoch, at two scales. Needs Linux, and 4 GB of disk at scale 10.

    python -m benches.scale DIR [--scales 1 10] [--memory-limit 1GB] [--ranking | --skewed [--max-size N]]

Each scale runs in a new process, whose imports are not timed. DIR keeps the workloads between runs.
"""

import argparse
import multiprocessing
import re
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benches.workload import CARDINALITIES, write_workload

EVENTS_AT_SCALE_1 = 5_000_000


def write_skewed(folder: Path, *, scale: float) -> None:
    """One table, in which half of the events are one user's and no two have the same `item`."""
    rng, rows = np.random.default_rng(0), 1_000_000
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(round(scale * EVENTS_AT_SCALE_1 / rows)):
        users = np.where(rng.random(rows) < 0.5, 0, rng.integers(50_000, size=rows))
        items = pa.array(number * rows + rng.permutation(rows)).cast(pa.string())
        events = pa.table({"user": users, "at": rng.integers(10**9, size=rows), "item": items})
        pq.write_table(events, folder / f"events-{number}.parquet")
    (folder / "bank.yaml").write_text(
        "tables: {events: {path: events-*.parquet, entity: user, time: at, time_unit: s}}\n"
        "inputs: {history: {kind: tokens, events: {events: {item: vocabulary}}, max_events: 256}}\n"
    )


def add_ranking(spec: dict, folder: Path) -> None:
    """Make the transactions' `c20k` a product with an embedding, and ask for the next one among drawn negatives."""
    count = CARDINALITIES["c20k"]
    vectors = pa.FixedSizeListArray.from_arrays(np.random.default_rng(0).random(count * 128, np.float32), 128)
    products = pa.table({"id": [f"tra_c20k_{number}" for number in range(count)], "vector": vectors})
    pq.write_table(products, path := folder / "products.parquet")

    spec["tables"]["products"] = {"path": str(path), "key": "id"}
    spec["tables"]["transactions"]["links"] = {"product": {"table": "products", "columns": "c20k"}}
    negatives = {"count": 9, "by": "popularity", "interactions": {"transactions": "c20k"}}
    spec["inputs"] |= {
        "bought": {"kind": "columns", "events": {"transactions": {"product.vector": "raw"}}, "max_events": 32},
        "slate": {"kind": "candidates", "items": {"products": {"id": "vocabulary"}}, "negatives": negatives},
    }
    next_product = {"table": "transactions", "aggregate": "first", "column": "c20k"}
    spec["targets"]["next"] = {"kind": "item", "input": "slate", **next_product}


def resident(kind: str) -> int:
    return 1024 * int(re.search(rf"{kind}:\s+(\d+)", Path("/proc/self/status").read_text())[1])


class PeakMemory(threading.Thread):
    """Linux keeps a peak only of all resident memory, so that apart from mapped files is sampled."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.anonymous, self.seconds = 0, 0.0

    def run(self) -> None:
        while True:
            self.anonymous, self.seconds = max(self.anonymous, resident("RssAnon")), time.thread_time()
            time.sleep(0.005)

    def cpu_time(self) -> float:
        return time.process_time() - self.seconds


def size_of(cache: Path, *kinds: str) -> int:
    return sum(path.stat().st_size for kind in kinds for path in cache.glob(f"{kind}-*/*"))


def measure(folder: Path, limit: str, max_size: int | None, *, ranks: bool = False) -> dict[str, float]:
    from eventbatch import Spec, prepare

    spec = Spec.load(folder / "bank.yaml").to_dict()
    if ranks:
        add_ranking(spec, folder)
    if max_size:
        spec["inputs"]["history"]["events"]["events"]["item"] = {"kind": "vocabulary", "max_size": max_size}
    (peak := PeakMemory()).start()
    with tempfile.TemporaryDirectory(dir=folder) as cache:
        idle, began = resident("RssAnon"), peak.cpu_time()
        data = prepare(spec, device="cpu", cache=cache, memory_limit=limit)
        prepared, seen = peak.cpu_time(), 0
        for batch in data.loader(batch_size=256, shuffle=True):
            seen += len(batch.inputs["history"]["lengths"])
        assert seen == len(data)
        return {
            "prepare": prepared - began,
            "epoch": peak.cpu_time() - prepared,
            "idle": idle,
            "peak": peak.anonymous,
            "peak with files": resident("VmHWM"),
            "shards": len(list(Path(cache).glob("shard-*"))),
            "store": size_of(Path(cache), "shard", "shards", "state"),
            "spill": size_of(Path(cache), "run", "spill"),
        }


def in_new_process(function, *arguments, **options):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments, **options).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--scales", type=float, nargs="+", default=[1, 10])
    parser.add_argument("--memory-limit", default="1GB")
    parser.add_argument("--ranking", action="store_true", help="Add negatives and a linked embedding to `bank`.")
    parser.add_argument("--skewed", action="store_true", help="A giant entity and all-distinct values, not `bank`.")
    parser.add_argument("--max-size", type=int, help="With --skewed, the most values of the vocabulary.")
    args, first = parser.parse_args(), None
    for scale in args.scales:
        folder, events = args.folder / f"{'skewed' if args.skewed else 'scale'}-{scale:g}", scale * EVENTS_AT_SCALE_1
        if not (folder / "bank.yaml").exists():
            in_new_process(write_skewed if args.skewed else write_workload, folder, scale=scale)
        max_size = args.max_size if args.skewed else None
        found = in_new_process(measure, folder, args.memory_limit, max_size, ranks=args.ranking)
        total = found["prepare"] + found["epoch"]
        first = first or total
        print(
            f"scale {scale:g}: {found['shards']} shards\n"
            f"  CPU time: prepare {found['prepare']:.1f} s, epoch {found['epoch']:.1f} s, "
            f"{total / first:.1f}x that of scale {args.scales[0]:g}\n"
            f"  peak memory: {found['peak'] / 1e9:.2f} GB, of which imports {found['idle'] / 1e9:.2f}; "
            f"{found['peak with files'] / 1e9:.2f} GB with mapped files\n"
            f"  bytes an event: store {found['store'] / events:.1f}, parsed sources {found['spill'] / events:.1f}"
        )


if __name__ == "__main__":
    main()
