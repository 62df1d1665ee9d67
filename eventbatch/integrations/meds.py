"""MEDS, the Medical Event Data Standard: a spec for its folders, and its files of predictions."""

import os
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from eventbatch.errors import EventbatchError
from eventbatch.integrations import meds_folder, predicted
from eventbatch.integrations.parquet_files import as_path
from eventbatch.spec import Spec

__all__ = ["save_predictions", "spec"]

_SECONDS_IN_A_YEAR = 31_557_600
_MOST_TOKENS = 2048


def spec(folder: str | os.PathLike[str], *, labels: str | os.PathLike[str] | None = None) -> Spec:
    """Return an ordinary spec for a MEDS dataset.

    Args:
        folder: The dataset's root, which holds `data` and `metadata`.
        labels: A file or a folder of MEDS labels. With none, each subject is one sample, for next-token training.
    """
    root = as_path(folder, "folder")
    meds_folder.check_version(root)
    has_numeric_values = meds_folder.has_numeric_values(root)
    meds_folder.check_splits(root)
    content = {
        "tables": _tables(root),
        "include_cutoff": True,
        "fit_split": meds_folder.TRAIN,
        "id_spaces": {"codes": {}},
        "inputs": _inputs(has_numeric_values=has_numeric_values),
    }
    if labels is None:
        content["samples"] = {"table": "splits", "split": "split"}
        content["targets"] = {"next": {"kind": "next_token", "input": "history"}}
    else:
        content |= _labelled(as_path(labels, "labels"))
    return Spec.load(content)


def _tables(root: Path) -> dict[str, Any]:
    data = root / meds_folder.DATA
    measurements = {
        "path": data,
        "entity": "subject_id",
        "time": "time",
        "static_rows": True,
        "group": "time",
        "links": {"birth": {"table": "births", "columns": "subject_id", "as_of": "event"}},
        "derive": {"age": f"epoch(time - birth.time) / {_SECONDS_IN_A_YEAR}"},
    }
    return {
        "measurements": measurements,
        "births": {"path": data, "key": "subject_id", "time": "time", "where": "code LIKE 'MEDS_BIRTH%'"},
        "splits": {"path": root / meds_folder.SPLITS, "key": "subject_id"},
    }


def _inputs(*, has_numeric_values: bool) -> dict[str, Any]:
    code = {"code": "vocabulary"}
    # Codes have units of their own, so even a rare one is better off alone than in the buckets of all values.
    buckets = {"kind": "buckets", "bins": 10, "by": "code", "min_group_rows": 1}
    value = {"numeric_value": buckets} if has_numeric_values else {}
    history = {
        "kind": "tokens",
        "id_space": "codes",
        "events": {"measurements": code | value},
        "missing": "omit",
        "columns": {"measurements": {"age": {"kind": "raw", "first_in_group": True}}},
        "extras": ["event_index"],
        "max_tokens": _MOST_TOKENS,
    }
    static: dict[str, Any] = {"kind": "tokens", "id_space": "codes", "entity": {"measurements": code}}
    if value:
        static["columns"] = {"measurements": value}
    return {"history": history, "static": static}


def _labelled(labels: Path) -> dict[str, Any]:
    columns = meds_folder.label_columns(labels)
    samples = {
        "path": labels,
        "entity": "subject_id",
        "time": "prediction_time",
        "links": {"subject_id": "splits"},
        "split": "subject_id.split",
        "passthrough": columns,
    }
    targets = {}
    for name in columns:
        encoding = "vocabulary" if name == "categorical_value" else "raw"
        targets[name] = {"kind": "label", "column": name, "encoding": encoding}
    return {"samples": samples, "targets": targets}


def save_predictions(
    predictions: predicted.Predictions,
    path: str | os.PathLike[str],
    *,
    column: str = "prediction",
    threshold: float = 0.5,
) -> None:
    """Write the Parquet file that `meds-evaluation` scores.

    Args:
        predictions: The table that `predict` returned, or the file that it wrote.
        path: The file to write.
        column: The result that holds the probability of a true label.
        threshold: The least probability that counts as a prediction of true.
    """
    if not (isinstance(threshold, int | float) and 0 <= threshold <= 1):
        raise EventbatchError(f"threshold: expected a number from 0 to 1, got {threshold!r:.60}.")
    table = predicted.read_predictions(predictions, column)
    if not pa.types.is_timestamp(table["cutoff"].type) or table["cutoff"].null_count:
        raise EventbatchError("the predictions have no prediction times. Make the spec with `labels`.")
    if not pa.types.is_integer(table["entity_id"].type):
        raise EventbatchError(f"MEDS subjects are integers, and the predictions' are {table['entity_id'].type}.")
    probabilities = predicted.probabilities_of(table, column)

    columns = {
        "subject_id": table["entity_id"].cast(pa.int64()),
        "prediction_time": table["cutoff"].cast(pa.timestamp("us"), safe=False),
    }
    if "boolean_value" in table.column_names:
        columns["boolean_value"] = table["boolean_value"]
    columns["predicted_boolean_value"] = pa.array(probabilities >= threshold)
    columns["predicted_boolean_probability"] = pa.array(probabilities).cast(pa.float32())
    with predicted.new_file(as_path(path, "path")) as temporary:
        pq.write_table(pa.table(columns), temporary)
