"""Random payments, and specs that read them by user, by shop and by both."""

import duckdb
import numpy as np
import pyarrow as pa

CLOCK = {"time": "time", "time_unit": "ticks"}
KEYS = {"by_user": ["user"], "by_shop": ["shop"], "by_pair": ["user", "shop"], "by_three": ["shop", "code", "user"]}
CODES = ["a", "b", "c"]


def some_null(values, rng, share):
    return pa.array(values, mask=rng.random(len(values)) < share)


def random_payments(rng, count, users=5):
    times = rng.integers(-5, 30, count)
    return pa.table(
        {
            "user": some_null(rng.integers(users, size=count), rng, 0.05),
            "shop": some_null(rng.choice(["tea", "jam", "é", "007"], count, p=[0.5, 0.2, 0.2, 0.1]), rng, 0.05),
            "time": some_null(times, rng, 0.05),
            "recorded": some_null(times + rng.integers(-2, 12, count), rng, 0.6),
            "x": some_null(rng.choice(rng.normal(0, 100, 6), count), rng, 0.15),
            "code": some_null(rng.choice([*CODES, "d"], count), rng, 0.1),
            "row": np.arange(count),
        }
    )


def random_samples(rng, count, users=6):
    return pa.table(
        {
            "user": rng.integers(users, size=count),
            "shop": some_null(rng.choice(["tea", "jam", "é", "new"], count), rng, 0.1),
            "code": rng.choice(CODES, count),
            "time": rng.integers(-6, 32, count),
        }
    )


def payment_tables(*names, **options):
    """Declare the payments once for each of these keys."""
    tables = {}
    for name in names:
        second_key = {} if name == "by_user" else {"sample_key": KEYS[name]}
        tables[name] = {"entity": KEYS[name], "recorded": "recorded", **CLOCK, **second_key, **options}
    return tables


def connect(**tables):
    sql = duckdb.connect(config={"threads": 1})
    for name, table in tables.items():
        sql.register(name, table.append_column("n", pa.array(range(len(table)))))
    return sql


def matrix(tensors):
    """Return a label of any shape as lists, with None where it is absent."""
    return np.where(tensors["present"].cpu().numpy(), tensors["values"].cpu().numpy().astype(object), None).tolist()
