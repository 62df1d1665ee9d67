"""Make up a file of payments with two kinds of fraud, neither of which shows in a payment by itself.

A stolen card pays far more than its owner usually does. A breached shop has ordinary amounts, for two weeks.
"""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

PAYMENTS, USERS, SHOPS, DAYS = 12_000, 300, 20, 120
DAY_S = 86_400
START = np.datetime64("2025-01-01", "s")


def write_payments(folder: Path, seed: int = 0) -> None:
    rng = np.random.default_rng(seed)
    users = rng.integers(USERS, size=PAYMENTS)
    shops = rng.integers(SHOPS, size=PAYMENTS)
    seconds = rng.integers(DAYS * DAY_S, size=PAYMENTS)

    is_stolen = rng.random(PAYMENTS) < 0.03
    usual_amounts = rng.lognormal(3, 1.5, USERS)
    amounts = usual_amounts[users] * rng.lognormal(0, 0.2, PAYMENTS) * np.where(is_stolen, 4, 1)

    breach_days = rng.permutation(np.linspace(0, DAYS, SHOPS, endpoint=False))
    days_since_breach = seconds / DAY_S - breach_days[shops]
    is_breached = (days_since_breach >= 0) & (days_since_breach < 14) & (rng.random(PAYMENTS) < 0.6)

    payments = {
        "user_id": users,
        "shop_id": shops,
        "ts": START + seconds,
        "amount": amounts.round(2),
        "is_fraud": (is_stolen | is_breached).astype(np.int64),
        "reviewed_at": START + seconds + rng.integers(DAY_S // 4, DAY_S, size=PAYMENTS),
    }
    pyarrow.csv.write_csv(pa.table(payments), folder / "payments.csv")
