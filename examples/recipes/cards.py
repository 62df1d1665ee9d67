"""Make up card payments of many customers, with labels for a few of them.

Each customer shops at the merchants of one lifestyle, and two of the four lifestyles tend to churn. There are too many
merchants for a few labels to show which of them belong together.
"""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

CUSTOMERS, PAYMENTS_EACH = 1200, 16
LIFESTYLES, MERCHANTS_EACH = 4, 40
LABELLED = {"train": 16, "valid": 300}
START, CUTOFF = np.datetime64("2025-01-01", "s"), np.datetime64("2025-07-01", "s")


def write_cards(folder: Path) -> None:
    rng = np.random.default_rng(0)
    lifestyles = np.arange(CUSTOMERS) % LIFESTYLES
    merchants = rng.permutation(LIFESTYLES * MERCHANTS_EACH).reshape(LIFESTYLES, MERCHANTS_EACH)
    payers = rng.integers(CUSTOMERS, size=CUSTOMERS * PAYMENTS_EACH)
    seconds = rng.integers((CUTOFF - START).astype(int), size=len(payers))
    chosen = merchants[lifestyles[payers], rng.integers(MERCHANTS_EACH, size=len(payers))]
    payments = {"user_id": payers, "ts": START + seconds, "merchant": [f"shop {number}" for number in chosen]}
    pyarrow.csv.write_csv(pa.table(payments), folder / "payments.csv")

    splits = np.repeat(list(LABELLED), list(LABELLED.values()))
    users = np.arange(len(splits))
    churned = rng.random(len(users)) < np.where(lifestyles[users] < 2, 0.9, 0.1)
    labels = {"user_id": users, "cutoff": np.full(len(users), CUTOFF), "split": splits, "churned": churned.astype(int)}
    pyarrow.csv.write_csv(pa.table(labels), folder / "labels.csv")
