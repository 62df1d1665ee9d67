"""Turn a batch's samples, and the function's results for them, into the rows of a table."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import torch

from eventbatch.errors import EventbatchError
from eventbatch.join.sample_index import SampleIndex
from eventbatch.load.store import Store

DEFAULT_NAME = "prediction"


def _splits(samples: SampleIndex, rows: np.ndarray) -> pa.Array:
    names = np.full(len(rows), None, object)
    for name, own_rows in (samples.splits or {}).items():
        is_in_split = own_rows.searchsorted(rows, "right") > own_rows.searchsorted(rows)
        names[is_in_split] = name
    return pa.array(names, pa.string())


def _plain(values: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    return values.cast(values.type.value_type) if pa.types.is_dictionary(values.type) else values


def sample_rows(samples: SampleIndex, rows: np.ndarray) -> pa.Table:
    """Return the columns that say who these samples are. They are named and typed as in `Dataset.column`."""
    table_rows = samples.in_table(rows)
    numbers = pa.array(samples.numbered(rows), pa.int64())
    time_type = pa.int64() if samples.clock == "ticks" else pa.timestamp(samples.clock, "UTC")
    columns = {
        "sample_index": numbers,
        "sample_id": numbers if samples.ids is None else samples.ids.take(table_rows),
        "entity_id": samples.entity_keys.take(samples.entities[rows]),
        "cutoff": pa.nulls(len(rows), time_type),
        "split": _splits(samples, rows),
    }
    if samples.cutoffs is not None:
        columns["cutoff"] = pa.array(samples.cutoffs[rows]).cast(time_type)
    if samples.tiles is not None:
        columns["tile"] = pa.array(samples.tiles[rows], pa.int64())
    for name, values in samples.passthrough.items():
        columns[f"passthrough.{name}" if name in columns else name] = values.take(table_rows)
    return pa.table({name: _plain(values) for name, values in columns.items()})


def sample_schema(store: Store) -> pa.Schema:
    """Return types that hold the `sample_rows` of every shard."""
    schemas = [sample_rows(member.samples, np.zeros(0, np.int64)).schema for member in store.members]
    return pa.unify_schemas(schemas, promote_options="permissive")


def _on_host(name: str, result: object) -> np.ndarray:
    """Copy a result, since the function may overwrite its buffer in the next step."""
    if isinstance(result, np.ndarray) and result.dtype.kind in "biuf":
        return result.copy()
    if not isinstance(result, torch.Tensor) or result.is_complex() or result.is_nested or result.is_sparse:
        raise EventbatchError(f"the result {name!r} is no dense tensor of real numbers, but {result!r:.60}.")
    if result.is_floating_point() and result.element_size() < 4:
        result = result.float()
    return result.detach().cpu().numpy().copy()


def checked_results(returned: object, sample_count: int) -> dict[str, np.ndarray]:
    """Return what the function gave for a batch, as arrays of the shape [samples, ...] by name."""
    named = returned if isinstance(returned, Mapping) else {DEFAULT_NAME: returned}
    if not named:
        raise EventbatchError("the function returned an empty dict. Return a tensor, or a dict of tensors.")
    results = {}
    for name, result in named.items():
        values = results[str(name)] = _on_host(str(name), result)
        if values.shape[:1] != (sample_count,):
            raise EventbatchError(
                f"the result {name!r} has the shape {list(values.shape)}, and its first axis must be the batch's "
                f"{sample_count} samples. Return one row for each sample."
            )
        if not values.size:
            raise EventbatchError(f"the result {name!r} has the shape {list(values.shape)}, and so no values.")
    return results


def as_column(flat: pa.Array, shape: tuple[int, ...]) -> pa.Array:
    """Give flat values a row for each sample, with a list of fixed size for each further axis.

    >>> as_column(pa.array(range(4)), (2, 2)).to_pylist()
    [[0, 1], [2, 3]]
    """
    for size in reversed(shape[1:]):
        flat = pa.FixedSizeListArray.from_arrays(flat, size)
    return flat


def check_same_results(first: pa.Schema, later: pa.Schema) -> None:
    if first.names != later.names:
        differing = sorted({*first.names} ^ {*later.names}) or later.names
        raise EventbatchError(f"the result {differing[0]!r} differs between batches. Return the same names each time.")
    for one, other in zip(first, later, strict=True):
        if one.type != other.type:
            raise EventbatchError(
                f"the result {one.name!r} was {one.type} in one batch, and {other.type} in another. "
                "Only its first axis may vary."
            )
