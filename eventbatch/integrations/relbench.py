"""RelBench: a spec for a task on one of its datasets, and its files for a submission."""

import csv
import json
import os
from pathlib import Path
from typing import Any, Literal

import pyarrow as pa
import pyarrow.compute as pc

from eventbatch.errors import EventbatchError, choices
from eventbatch.integrations import parquet_files, predicted
from eventbatch.integrations.relbench_folder import SPLITS, Task
from eventbatch.integrations.relbench_inputs import ITEM_ENCODER, Tables
from eventbatch.spec import Spec

__all__ = ["save_submission", "spec"]

_ID_SPACE = "ids"


def spec(
    folder: str | os.PathLike[str], task: str | os.PathLike[str], *, input: Literal["history", "graph"] = "history"
) -> Spec:
    """Return an ordinary spec for a RelBench task.

    Args:
        folder: The dataset's root, which holds `manifest.yaml` and `db`.
        task: The name of a folder under its `tasks`, or the path of a task's folder.
        input: Whether a sample has its entity's events and own row, or the rows around it.
    """
    if input not in ("history", "graph"):
        raise EventbatchError(f"input: there is no kind {input!r} {choices(input, ['history', 'graph'])}")
    loaded = Task.load(folder, task)
    loaded.check_tables()
    tables = Tables(loaded)
    inputs = tables.history_inputs() if input == "history" else tables.graph_inputs()
    if not inputs:
        raise EventbatchError(f"{loaded.entity_table!r} has no fields, and no table with a time links to it.")

    paths = {split: loaded.label_path(split) for split in SPLITS}
    content: dict[str, Any] = {
        "tables": tables.options,
        "samples": {"path": paths, "entity": loaded.entity_column, "time": loaded.time_column},
        "include_cutoff": True,
        "fit_split": "train",
        "inputs": inputs,
        "targets": {"label": {"kind": "label", "column": loaded.target_column}},
    }
    # An autocomplete task's test rows all lie after the test time, and each must see itself.
    if loaded.manifest.kind != "autocomplete":
        content["inputs_until"] = loaded.dataset.test_timestamp
    if loaded.item_table is not None:
        content["encoders"] = {ITEM_ENCODER: "vocabulary"}
        content["targets"] = {"label": {"kind": "item", "input": "items", "column": loaded.target_column}}
        inputs["items"] = {"kind": "catalogue", "items": {loaded.item_table: tables.fields(loaded.item_table)}}
        # One embedding table then serves the items of a history, or of a graph, and those of the catalogue.
        content["id_spaces"] = {_ID_SPACE: {}}
        for options in inputs.values():
            options["id_space"] = _ID_SPACE
    return Spec.load(content)


def save_submission(
    predictions: predicted.Predictions,
    folder: str | os.PathLike[str],
    task: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    column: str = "prediction",
) -> Path:
    """Write the test split's predictions as `DATASET__TASK.csv` in the folder `output`, and return that file's path.

    Args:
        predictions: The table that `predict` returned, or the file that it wrote.
        folder: The dataset's root.
        task: The task, as `spec` took it.
        output: The submission's folder.
        column: The result that holds a probability, a number, or the keys of the best items.
    """
    loaded = Task.load(folder, task)
    table = predicted.read_predictions(predictions, column)
    table = table.filter(pc.equal(table["split"], "test"))
    keys = _test_keys(loaded, table)
    cells = _cells(loaded, table, column)
    path = parquet_files.as_path(output, "output") / f"{loaded.dataset.name}__{loaded.manifest.name}.csv"
    if path.parent != parquet_files.as_path(output, "output"):
        raise EventbatchError(f"the manifests' names must make a file's name, and they make {path}.")
    with predicted.new_file(path) as temporary, temporary.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow([loaded.entity_column, loaded.time_column, loaded.target_column])
        writer.writerows(zip(*keys, cells, strict=True))
    return path


def _test_keys(task: Task, table: pa.Table) -> tuple[list[Any], list[Any]]:
    """Return the entities and times of the test file, once the predictions are known to be for just those."""
    path = task.label_path("test")
    labels = parquet_files.read_whole(path)
    if len(table) != len(labels):
        raise EventbatchError(
            f"the predictions have {len(table):,} rows of the split 'test', and {path} has {len(labels):,}. "
            "Predict on a loader of that whole split."
        )
    entities, times = labels[task.entity_column], labels[task.time_column]
    cutoffs = table["cutoff"]
    has_same_times = pa.types.is_timestamp(cutoffs.type) and times.cast(cutoffs.type, safe=False).equals(cutoffs)
    if entities.to_pylist() != table["entity_id"].to_pylist() or not has_same_times:
        raise EventbatchError(f"the predictions are for other entities or times than {path} has. Check the task.")
    return entities.to_pylist(), _as_pandas_prints(times)


def _as_pandas_prints(times: pa.ChunkedArray) -> list[str]:
    """RelBench compares the keys as text, and pandas prints a column's times as briefly as all of them allow."""
    values = times.cast(pa.timestamp("ns")).to_numpy()
    unit = next(unit for unit in ("D", "s", "ms", "us", "ns") if (values == values.astype(f"M8[{unit}]")).all())
    return [str(value).replace("T", " ") for value in values.astype(f"M8[{unit}]")]


def _cells(task: Task, table: pa.Table, column: str) -> list[Any]:
    task_type = task.manifest.task_type
    if task_type == "binary_classification":
        return list(predicted.probabilities_of(table, column).tolist())
    if task_type == "regression":
        return list(predicted.numbers_of(table, column).tolist())
    if task_type != "recommendation":
        raise EventbatchError(f"RelBench takes no submissions for a task of {task_type}.")

    kind, most = table[column].type, task.manifest.eval_k
    is_ranking = pa.types.is_fixed_size_list(kind) and pa.types.is_integer(kind.value_type)
    if not is_ranking or kind.list_size > (most or kind.list_size):
        raise EventbatchError(f"column {column!r} must hold at most {most} keys of items, and it holds {kind}.")
    return [json.dumps([key for key in keys if key is not None]) for keys in table[column].to_pylist()]
