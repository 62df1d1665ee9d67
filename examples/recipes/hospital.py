"""Make up hospital stays as a MEDS dataset, with labels for death in hospital.

A severe illness raises a patient's lactate and lowers their bicarbonate. The old and the severely ill die more often.
"""

from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

PATIENTS = 1000
START = datetime(2024, 1, 1)
LAB_HOURS = (2, 14, 30)
LABS = {"LAB//LACTATE": (3.0, 0.6), "LAB//BICARBONATE": (24.0, -3.0)}
"""Each test's usual result, and how far one step of severity moves it."""

_SUBJECT, _TIME = ("subject_id", pa.int64()), pa.timestamp("us")
_SCHEMAS = {
    "meds/data/0.parquet": [_SUBJECT, ("time", _TIME), ("code", pa.string()), ("numeric_value", pa.float32())],
    "meds/metadata/subject_splits.parquet": [_SUBJECT, ("split", pa.string())],
    "mortality/0.parquet": [_SUBJECT, ("prediction_time", _TIME), ("boolean_value", pa.bool_())],
}


def write_meds(folder: Path) -> None:
    """Write the dataset into `meds`, and the labels into `mortality`."""
    rng = np.random.default_rng(0)
    rows: list[tuple[Any, ...]] = []
    splits, labels = [], []
    for subject in range(PATIENTS):
        admitted = START + timedelta(days=int(rng.integers(365)))
        age, severity = int(rng.integers(30, 90)), rng.normal()
        dies = bool(rng.logistic() < 2.5 * severity + (age - 60) / 20 - 2)

        rows.append((subject, None, rng.choice(["GENDER//F", "GENDER//M"]), None))
        rows.append((subject, admitted - timedelta(days=365.25 * age), "MEDS_BIRTH", None))
        rows.append((subject, admitted, "ADMISSION", None))
        for hours in LAB_HOURS:
            for code, (usual, step) in LABS.items():
                result = round(usual + step * rng.normal(severity, 0.5), 1)
                rows.append((subject, admitted + timedelta(hours=hours), code, result))
        rows.append((subject, admitted + timedelta(days=3), "MEDS_DEATH" if dies else "DISCHARGE", None))

        splits.append((subject, "held_out" if subject % 4 == 0 else "train"))
        labels.append((subject, admitted + timedelta(hours=24), dies))

    for (file, fields), records in zip(_SCHEMAS.items(), (rows, splits, labels), strict=True):
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        columns = [list(column) for column in zip(*records, strict=True)]
        pyarrow.parquet.write_table(pa.table(columns, schema=pa.schema(fields)), folder / file)
