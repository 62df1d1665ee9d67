"""`prepare` from a clean CSV file, against `prepare` from Parquet plus Arrow's own reading of the CSV file.

python -m benches.text_files [--rows 500000] [--profile]
"""

import argparse
import cProfile
import pstats
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

import eventbatch as eb
from benches.timing import median_seconds
from benches.workload import START_US, YEAR_US

GOAL = 1.5
FIELDS = {"shop": "vocabulary", "channel": "vocabulary", "amount": {"kind": "buckets", "bins": 32}}
SPEC = {
    "tables": {"payments": {"entity": "user_id", "time": "ts"}},
    "inputs": {"history": {"kind": "tokens", "events": {"payments": FIELDS}, "max_events": 256}},
}


def payments(rows: int) -> pa.Table:
    """Make payments in the order of their times, with 50 for each user on average."""
    random = np.random.default_rng(0)
    seconds = np.sort(random.integers(START_US, START_US + YEAR_US, rows)) // 10**6
    return pa.table(
        {
            "user_id": random.integers(0, rows // 50, rows),
            "ts": pa.array(seconds, pa.timestamp("s")),
            "shop": np.char.add("shop_", (random.zipf(1.3, rows) % 20_000).astype(str)),
            "channel": random.choice(["card", "online", "transfer", "cash"], rows),
            "amount": random.lognormal(3, 1.2, rows).round(2),
        }
    )


def prepare(path: Path) -> eb.Dataset:
    return eb.prepare(SPEC, tables={"payments": path}, device="cpu")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=500_000)
    parser.add_argument("--profile", action="store_true")
    arguments = parser.parse_args()

    table = payments(arguments.rows)
    with tempfile.TemporaryDirectory() as folder:
        parquet_path = Path(folder, "payments.parquet")
        csv_path = Path(folder, "payments.csv")
        pq.write_table(table, parquet_path)
        for name, style in (("no quotes", "none"), ("text in quotes", "needed")):
            pyarrow.csv.write_csv(table, csv_path, pyarrow.csv.WriteOptions(quoting_style=style, quoting_header=style))
            contenders = {
                "CSV": partial(prepare, csv_path),
                "Parquet": partial(prepare, parquet_path),
                "read_csv": partial(pyarrow.csv.read_csv, csv_path),
            }
            seconds = median_seconds(contenders, rounds=7)
            ratio = seconds["CSV"] / (seconds["Parquet"] + seconds["read_csv"])
            each = ", ".join(f"{contender} {time:.3f} s" for contender, time in seconds.items())
            print(f"{name}: {ratio:.2f}x the sum of the other two (goal: at most {GOAL}x). {each}")

        if arguments.profile:
            with cProfile.Profile() as profile:
                prepare(csv_path)
            pstats.Stats(profile).sort_stats("cumulative").print_stats("eventbatch", 50)


if __name__ == "__main__":
    main()
