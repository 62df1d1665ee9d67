"""Make up a year of an online shop, as CSV files or as a RelBench dataset.

Each customer orders at a pace of their own, until they leave. Most of those who leave do so after a complaint.
"""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import yaml

CUSTOMERS, DAYS = 400, 365
DAY_S = 86_400
START = np.datetime64("2025-01-01", "s")
LABEL_DAYS = 30
LABEL_TIMES = {
    "train": ["2025-03-01", "2025-04-01", "2025-05-01", "2025-06-01", "2025-07-01", "2025-08-01"],
    "val": ["2025-09-01"],
    "test": ["2025-10-01"],
}


def _make_tables() -> dict[str, pa.Table]:
    rng = np.random.default_rng(0)
    ticket_owners = rng.integers(CUSTOMERS, size=3 * CUSTOMERS)
    ticket_seconds = np.sort(rng.integers(DAYS * DAY_S, size=len(ticket_owners)))
    topics = rng.choice(["question", "complaint"], len(ticket_owners), p=[0.65, 0.35])

    leaves_at = rng.integers(10 * DAYS * DAY_S, size=CUSTOMERS)
    is_last_straw = (topics == "complaint") & (rng.random(len(topics)) < 0.8)
    np.minimum.at(leaves_at, ticket_owners[is_last_straw], ticket_seconds[is_last_straw])

    paces = rng.lognormal(0, 0.5, CUSTOMERS)
    buyers = rng.choice(CUSTOMERS, 40 * CUSTOMERS, p=paces / paces.sum())
    order_seconds = np.sort(rng.integers(DAYS * DAY_S, size=len(buyers)))
    totals = rng.lognormal(3, 0.6, CUSTOMERS)[buyers] * rng.lognormal(0, 0.2, len(buyers))

    customers = {"customer_id": np.arange(CUSTOMERS), "region": rng.choice(["north", "south"], CUSTOMERS)}
    orders = {"customer_id": buyers, "placed_at": START + order_seconds, "total": totals.round(2)}
    tickets = {"customer_id": ticket_owners, "opened_at": START + ticket_seconds, "topic": topics}
    return {
        "customers": pa.table(customers),
        "orders": pa.table(orders).filter(order_seconds < leaves_at[buyers]),
        "tickets": pa.table(tickets).filter(ticket_seconds <= leaves_at[ticket_owners]),
    }


def write_shop(folder: Path) -> None:
    for name, table in _make_tables().items():
        pyarrow.csv.write_csv(table, folder / f"{name}.csv")


def _spending_after(orders: pa.Table, day: str) -> pa.Table:
    """Label each customer who ordered in the last 30 days with what they spend in the next 30."""
    time, window = np.datetime64(day, "s"), np.timedelta64(LABEL_DAYS, "D")
    buyers, placed_at, totals = (column.to_numpy() for column in orders.columns)
    active = np.unique(buyers[(placed_at > time - window) & (placed_at <= time)])
    is_in_window = (placed_at > time) & (placed_at <= time + window)
    spent = np.bincount(buyers, totals * is_in_window, CUSTOMERS)
    return pa.table({"customer_id": active, "timestamp": np.full(len(active), time), "spent": spent[active].round(2)})


def write_relbench(folder: Path) -> None:
    """Write the shop as a RelBench dataset with the one task `customer-spend`."""
    task_folder = folder / "tasks" / "customer-spend"
    task_folder.mkdir(parents=True, exist_ok=True)
    (folder / "db").mkdir(exist_ok=True)
    tables = _make_tables()
    for name, table in tables.items():
        pyarrow.parquet.write_table(table, folder / "db" / f"{name}.parquet")
    for split, days in LABEL_TIMES.items():
        labels = pa.concat_tables(_spending_after(tables["orders"], day) for day in days)
        pyarrow.parquet.write_table(labels, task_folder / f"{split}.parquet")

    dataset = {
        "name": "shop",
        "val_timestamp": LABEL_TIMES["val"][0],
        "test_timestamp": LABEL_TIMES["test"][0],
        "tables": {
            "customers": {"pkey": "customer_id"},
            "orders": {"time_col": "placed_at", "fkeys": {"customer_id": "customers"}},
            "tickets": {"time_col": "opened_at", "fkeys": {"customer_id": "customers"}},
        },
    }
    task = {
        "name": task_folder.name,
        "kind": "external",
        "task_type": "regression",
        "entity_table": "customers",
        "entity_col": "customer_id",
        "time_col": "timestamp",
        "target_col": "spent",
    }
    (folder / "manifest.yaml").write_text(yaml.dump(dataset))
    (task_folder / "manifest.yaml").write_text(yaml.dump(task))
