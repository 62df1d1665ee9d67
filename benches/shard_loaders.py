"""Time an epoch of `bank` over shards and in memory, for each way of ordering the samples.

    python -m benches.shard_loaders DIR [--scale 1] [--memory-limit 100MB]

DIR keeps the workload and the shards between runs.
"""

import argparse
import time
from pathlib import Path

import numpy as np

import eventbatch as eb
from benches.workload import write_workload

ROUNDS = 3


def epoch_seconds(data: eb.Dataset, options: dict) -> float:
    """Return the CPU time of all threads, with that of making the loader."""
    began = time.process_time()
    for _ in data.loader(batch_size=256, **options):
        pass
    return time.process_time() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--memory-limit", default="100MB")
    args = parser.parse_args()
    folder = args.folder / f"scale-{args.scale:g}"
    if not (folder / "bank.yaml").exists():
        write_workload(folder, scale=args.scale)
    cache = folder / f"cache-{args.memory_limit}"
    sharded = eb.prepare(folder / "bank.yaml", device="cpu", cache=cache, memory_limit=args.memory_limit)
    whole = eb.prepare(folder / "bank.yaml", device="cpu")

    weights = np.random.default_rng(0).random(len(whole))
    orders = {
        "shuffle": {"shuffle": True},
        "in_order=False": {"in_order": False},
        "the table's order": {},
        "shuffle, weights": {"shuffle": True, "weights": weights},
    }
    print(f"{len(whole):,} samples in {len(list(cache.glob('shard-*')))} shards")
    for name, options in orders.items():
        rounds = [[epoch_seconds(data, options) for data in (sharded, whole)] for _ in range(ROUNDS)]
        over_shards, in_memory = np.min(rounds, axis=0)
        print(f"{name:20} {over_shards:.2f} s, {over_shards / in_memory:.1f}x that in memory", flush=True)


if __name__ == "__main__":
    main()
