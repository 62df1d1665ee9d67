"""Aggregates by a second key, against the same aggregates by the entity.

python -m benches.second_keys [--rows 1000000]
"""

import argparse
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from rich.console import Console
from rich.table import Table

import eventbatch as eb
from benches.timing import median_seconds
from benches.workload import START_US, YEAR_US

ROWS_A_USER, ROWS_A_SHOP = 100, 1000
AGGREGATES = {
    "n": {"kind": "zscore", "aggregate": "count", "window": "7d"},
    "mean": {"kind": "zscore", "aggregate": "mean", "column": "amount", "window": "30d"},
    "max": {"kind": "zscore", "aggregate": "max", "column": "amount", "window": "30d"},
    "kinds": {"kind": "zscore", "aggregate": "distinct", "column": "category", "window": "30d"},
    "usual": {"kind": "vocabulary", "aggregate": "mode", "column": "category", "window": "30d"},
    "idle": {"kind": "zscore", "aggregate": "time_since_last"},
}
KEYS: dict[str, dict[str, Any]] = {
    "user": {"entity": "user"},
    "shop": {"entity": "shop", "sample_key": "shop"},
    "pair": {"entity": ["user", "shop"], "sample_key": ["user", "shop"]},
}


def make_payments(rows: int, *, share_of_one_shop: float = 0) -> pa.Table:
    rng = np.random.default_rng(0)
    shops = rng.integers(max(rows // ROWS_A_SHOP, 2), size=rows)
    return pa.table(
        {
            "user": rng.integers(max(rows // ROWS_A_USER, 1), size=rows),
            "shop": np.where(rng.random(rows) < share_of_one_shop, 0, shops),
            "ts": pa.array(START_US + rng.integers(YEAR_US, size=rows), pa.timestamp("us")),
            "amount": rng.lognormal(3, 1.5, rows).round(2),
            "category": rng.integers(300, size=rows),
        }
    )


def prepare(payments: pa.Table, key: str) -> eb.Dataset:
    """Make every payment a sample, with aggregates of the earlier payments that share its key."""
    spec = {
        "tables": {"payments": {"time": "ts", **KEYS[key]}},
        "samples": {"entity": "user", "time": "ts"},
        "inputs": {"past": {"kind": "columns", "entity": {"payments": AGGREGATES}}},
    }
    return eb.prepare(spec, tables={"payments": payments}, samples=payments, device="cpu")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    rows = parser.parse_args().rows
    torch.set_num_threads(1)

    even, few = make_payments(rows), make_payments(rows // 4)
    skewed, few_skewed = (make_payments(count, share_of_one_shop=0.5) for count in (rows, rows // 4))
    cases = {
        "user": (even, "user"),
        "shop": (even, "shop"),
        "pair": (even, "pair"),
        "skewed": (skewed, "shop"),
        "few by user": (few, "user"),
        "few skewed": (few_skewed, "shop"),
    }
    seconds = median_seconds({name: partial(prepare, *case) for name, case in cases.items()}, rounds=3)

    table = Table(f"prepare, {rows:,} payments, in CPU time", "result", "goal")
    for title, name, baseline, goal in (
        ("by shop, over by user", "shop", "user", "at most 2x"),
        ("by user and shop, over by user", "pair", "user", "at most 2x"),
        ("by shop, one shop with half of the rows, over by user", "skewed", "user", "at most 2x"),
        ("the same, over a quarter of its rows", "skewed", "few skewed", "near 4x, and far from 16x"),
        ("by user, over a quarter of its rows", "user", "few by user", ""),
    ):
        ratio = seconds[name] / seconds[baseline]
        table.add_row(title, f"{ratio:.2f}x ({seconds[name]:.2f} s over {seconds[baseline]:.2f} s)", goal)
    Console(width=120).print(table)


if __name__ == "__main__":
    main()
