"""A small RelBench dataset, whose manifests and labels `relbench` itself writes."""

import numpy as np
import pandas as pd
import relbench
from relbench.manifest import DatasetManifest, TableSpec, TaskManifest

START, VAL, TEST = pd.Timestamp("2024-01-01"), pd.Timestamp("2024-04-01"), pd.Timestamp("2024-05-01")
USERS, ITEMS, ORDERS = 60, 12, 900

_IN_WINDOW = "o.placed > t.timestamp AND o.placed <= t.timestamp + INTERVAL '{timedelta}'"
_OF_USERS = f"FROM timestamps t CROSS JOIN users u LEFT JOIN orders o ON o.user_id = u.user_id AND {_IN_WINDOW}"
_FORECAST = {"kind": "forecast", "time_col": "timestamp", "timedelta": "14 days"}
_OF_A_USER = _FORECAST | {"entity_table": "users", "entity_col": "user_id"}
TASKS = [
    TaskManifest(
        name="churn",
        task_type="binary_classification",
        target_col="churn",
        sql=f"SELECT t.timestamp, u.user_id, (count(o.order_id) = 0)::INT AS churn {_OF_USERS} GROUP BY ALL",
        # The second test time lies after the rows that inputs may see.
        num_eval_timestamps=2,
        remove_columns=[["users", "left"], ["orders", "refunded"], ["items", "recalled"]],
        **_OF_A_USER,
    ),
    TaskManifest(
        name="spend",
        task_type="regression",
        target_col="spend",
        sql=f"SELECT t.timestamp, u.user_id, coalesce(sum(o.price), 0) AS spend {_OF_USERS} GROUP BY ALL",
        **_OF_A_USER,
    ),
    TaskManifest(
        name="buy",
        task_type="recommendation",
        src_entity_table="users",
        src_entity_col="user_id",
        dst_entity_table="items",
        dst_entity_col="item_id",
        eval_k=3,
        sql="SELECT t.timestamp, o.user_id, list(DISTINCT o.item_id) AS item_id FROM timestamps t JOIN orders o "
        f"ON {_IN_WINDOW} WHERE o.user_id IS NOT NULL GROUP BY ALL",
        **_FORECAST,
    ),
    TaskManifest(name="price", kind="autocomplete", task_type="regression", entity_table="orders", target_col="price"),
]
TABLES = {
    "users": TableSpec("user_id", None, {"invited_by": "users"}),
    "items": TableSpec("item_id", "listed"),
    "orders": TableSpec("order_id", "placed", {"user_id": "users", "item_id": "items"}),
    "reviews": TableSpec(None, "written", {"order_id": "orders"}),
    "gifts": TableSpec(None, "sent", {"giver": "users", "taker": "users"}),
}


def _frames():
    """Users with even ids order often, and by app. Each user keeps to one item."""
    random = np.random.default_rng(0)

    def days(count):
        return START + pd.to_timedelta(np.sort(random.integers(0, 160, count)), "D")

    user_ids = np.arange(USERS)
    shares = np.where(user_ids % 2, 1, 12)
    buyers = random.choice(USERS, ORDERS, p=shares / shares.sum())
    users = {
        "user_id": user_ids,
        "invited_by": pd.array([None, *user_ids[:-1] // 2], "Int64"),
        "age": random.integers(18, 90, USERS),
        "handle": [f"user{number}" for number in user_ids],
        "left": user_ids % 2 == 1,
    }
    items = {
        "item_id": range(ITEMS),
        "listed": START - pd.to_timedelta(range(ITEMS, 0, -1), "D"),
        "colour": np.resize(["red", "blue"], ITEMS),
        "tags": [["new", "sale"][: number % 3] for number in range(ITEMS)],
        "recalled": random.random(ITEMS) < 0.5,
    }
    orders = {
        "order_id": range(ORDERS),
        "placed": days(ORDERS),
        "user_id": pd.Series(buyers, dtype="Int64").mask(random.random(ORDERS) < 0.02),
        "item_id": buyers % ITEMS,
        "channel": np.where(buyers % 2, "post", "app"),
        "price": random.lognormal(2, 1, ORDERS),
        "refunded": random.random(ORDERS) < 0.1,
    }
    reviewed = np.arange(0, ORDERS, 9)
    reviews = {
        "order_id": reviewed,
        "written": orders["placed"][reviewed] + pd.Timedelta(days=2),
        "text": [f"order {number} was fine" for number in reviewed],
    }
    gifts = {"giver": random.integers(0, USERS, 40), "taker": random.integers(0, USERS, 40), "sent": days(40)}
    return {
        name: pd.DataFrame(columns)
        for name, columns in zip(TABLES, (users, items, orders, reviews, gifts), strict=True)
    }


def write_shop(root):
    (root / "db").mkdir(parents=True)
    for name, frame in _frames().items():
        frame.to_parquet(root / "db" / f"{name}.parquet")
    DatasetManifest("shop", str(VAL.date()), str(TEST.date()), tables=TABLES).save(root / "manifest.yaml")
    for manifest in TASKS:
        folder = root / "tasks" / manifest.name
        manifest.save(folder / "manifest.yaml")
        task = relbench.load_dataset(root).load_task(manifest.name)
        for split in ("train", "val", "test"):
            task.get_table(split, mask_input_cols=False).df.to_parquet(folder / f"{split}.parquet")
    return root
