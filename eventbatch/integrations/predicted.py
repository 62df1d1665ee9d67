"""Read what `predict` made, for a standard's own file of predictions."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eventbatch.errors import EventbatchError, choices
from eventbatch.integrations.parquet_files import as_path, read_whole
from eventbatch.storage.atomic import atomic_file

Predictions: TypeAlias = pa.Table | str | os.PathLike[str]
"""The table that `predict` returned, or the file that it wrote."""


def read_predictions(predictions: Predictions, column: str) -> pa.Table:
    """Return one row for each sample, in the samples' order."""
    table = predictions if isinstance(predictions, pa.Table) else read_whole(as_path(predictions, "predictions"))
    for name in ("sample_index", "entity_id", "cutoff", "split", column):
        if name not in table.column_names:
            raise EventbatchError(f"the predictions have no column {name!r} {choices(name, table.column_names)}")
    if not len(table):
        raise EventbatchError("the predictions have no rows. Check the loader's split.")
    if pc.count_distinct(table["sample_index"]).as_py() < len(table):
        raise EventbatchError("the predictions have several rows for a sample, as a `stride` gives. Combine them.")
    return table.sort_by("sample_index")


def numbers_of(table: pa.Table, column: str) -> np.ndarray:
    """Return a finite number for each sample. A model's last layer often leaves an axis of size 1, which is dropped."""
    values = table[column].combine_chunks()
    if pa.types.is_fixed_size_list(values.type) and values.type.list_size == 1:
        values = values.flatten()
    if not (pa.types.is_floating(values.type) or pa.types.is_integer(values.type) or pa.types.is_boolean(values.type)):
        raise EventbatchError(f"column {column!r} must hold one number for each sample, and it holds {values.type}.")
    numbers: np.ndarray = values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    if not np.isfinite(numbers).all():
        raise EventbatchError(f"column {column!r} holds {numbers[~np.isfinite(numbers)][0]}. Check the model.")
    return numbers


def probabilities_of(table: pa.Table, column: str) -> np.ndarray:
    numbers = numbers_of(table, column)
    outside = numbers[(numbers < 0) | (numbers > 1)]
    if len(outside):
        raise EventbatchError(f"column {column!r} must hold probabilities, and it holds {outside[0]:g}. Add a sigmoid.")
    return numbers


@contextmanager
def new_file(path: Path) -> Iterator[Path]:
    """Yield a path to write, whose file becomes `path` if the block ends well."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_file(path) as temporary:
            yield temporary
    except OSError as error:
        raise EventbatchError(f"cannot write {path} ({error.strerror or error}). Check the path and disk.") from error
