"""How long the ranks of a step wait for the slowest, with bucketed batches of `bank`.

python -m benches.even_ranks [--scale 0.2]

A sample of L tokens is taken to cost L * L + 1536 * L, as in a transformer of width 256. Nothing is timed.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import eventbatch as eb
from benches.workload import write_workload

RANKS = 8
GOAL = 1.05


def slowest_over_mean(loader: eb.Loader, *, counts_padding: bool) -> float:
    costs = []
    for batch in loader:
        lengths = batch.inputs["history"]["lengths"].double()
        if counts_padding:
            lengths = lengths.max().expand(len(lengths))
        costs.append(float((lengths**2 + 1536 * lengths).sum()))
    steps = np.array(costs[: len(costs) // RANKS * RANKS]).reshape(-1, RANKS)
    return float(steps.max(axis=1).sum() / steps.mean(axis=1).sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=0.2)
    scale = parser.parse_args().scale

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_workload(folder, scale=scale)
        in_memory = eb.prepare(folder / "bank.yaml", device="cpu")
        limit = int(scale * 200e6)
        in_shards = eb.prepare(folder / "bank.yaml", device="cpu", cache=folder / "cache", memory_limit=limit)
        cases = {
            "32 samples": (in_memory, {"batch_size": 32}),
            "16,384 tokens": (in_memory, {"max_tokens": 16384}),
            "32 samples, in shards with 8 lanes": (in_shards, {"batch_size": 32, "lanes": RANKS}),
        }
        print(f"The slowest of {RANKS} ranks over their mean (goal with even_ranks: at most {GOAL}x)")
        for case, (data, options) in cases.items():
            for even_ranks in (1, RANKS):
                loader = data.loader(shuffle=True, bucket=True, even_ranks=even_ranks, **options)
                real, padded = (slowest_over_mean(loader, counts_padding=counts) for counts in (False, True))
                print(f"{case}, even_ranks={even_ranks}: {real:.3f}x, or {padded:.3f}x with the padding")


if __name__ == "__main__":
    main()
