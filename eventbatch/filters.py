"""The built-in filters of prepared datasets. Each says which samples to keep."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pydantic

from eventbatch._dataset_state import DatasetState, HasDatasetState, dataset_state_of, store_of
from eventbatch.backend.columns import Codes
from eventbatch.backend.randomness import mix64
from eventbatch.devices import open_backend
from eventbatch.errors import EventbatchError, at
from eventbatch.options import plain_errors
from eventbatch.read import types
from eventbatch.read.arrow import TEXT
from eventbatch.read.clock import on_clock
from eventbatch.read.options import SourceOptions
from eventbatch.read.times import read_times
from eventbatch.storage import FilterRecord, Filters

FILTERS = Filters()

_RECORDS = pydantic.TypeAdapter(list[FilterRecord])
_Moment = str | int | None


def records_of(given: object) -> tuple[FilterRecord, ...]:
    """Check records before any long work."""
    with at("filters"), plain_errors():
        return FILTERS.check(_RECORDS.validate_python(given))


def _check_number(name: str, value: object, low: float, high: float = np.inf, *, whole: bool = False) -> None:
    kind = numbers.Integral if whole else numbers.Real
    if isinstance(value, kind) and not isinstance(value, bool) and low <= value <= high:  # type: ignore[operator]
        return
    noun = "a whole number" if whole else "a number"
    limits = f"from {low} to {high}" if high < np.inf else f"from {low}"
    raise EventbatchError(f"`{name}` is {noun} {limits}, not {value!r:.60}.")


@FILTERS.register
def length(dataset: HasDatasetState, input: str | None = None, min: int = 0, max: int | None = None) -> np.ndarray:
    """Keep the samples whose `lengths` in an input are from `min` to `max`."""
    _check_number("min", min, 0)
    if max is not None:
        _check_number("max", max, min)
    lengths = dataset_state_of(dataset).locator.lengths(input)
    return (lengths >= min) & (lengths <= (np.inf if max is None else max))


@FILTERS.register
def length_percentile(
    dataset: HasDatasetState, input: str | None = None, min: float = 0, max: float = 100
) -> np.ndarray:
    """Keep the samples whose lengths are from one percentile of the dataset's lengths to another."""
    _check_number("min", min, 0, 100)
    _check_number("max", max, min, 100)
    lengths = dataset_state_of(dataset).locator.lengths(input)
    low, high = np.percentile(lengths, [min, max]) if len(lengths) else (0, 0)
    return np.asarray((lengths >= low) & (lengths <= high))


def _on_clock(moment: object, data: DatasetState) -> int:
    """Read a user's time as a number on the dataset's clock, in the samples' time zone."""
    clock = data.fitted.clock
    if clock == "ticks":
        if isinstance(moment, bool) or not isinstance(moment, int):
            raise EventbatchError(f"expected a whole number of ticks, got {moment!r:.60}.")
        return moment
    if not isinstance(moment, str):
        raise EventbatchError(f"expected a date or a time, such as '2025-01-31', got {moment!r:.60}.")

    options = SourceOptions(time="cutoff", timezone=getattr(data.spec.samples, "timezone", None))
    text = Codes(np.zeros(1, np.int32), pa.array([moment], TEXT))
    times = read_times(text, options, open_backend("cpu"))
    if not times.present[0]:
        raise EventbatchError(f"{moment!r} is no time. Write one like '2025-01-31 09:30'.")
    return int(on_clock(times, clock)[0])


@FILTERS.register
def cutoff(dataset: HasDatasetState, start: _Moment = None, end: _Moment = None) -> np.ndarray:
    """Keep the samples whose cut-offs are at or after `start`, and before `end`."""
    data = dataset_state_of(dataset)
    cutoffs = data.locator.cutoffs()
    kept = np.ones(len(cutoffs), bool)
    if start is not None:
        kept &= cutoffs >= _on_clock(start, data)
    if end is not None:
        kept &= cutoffs < _on_clock(end, data)
    return kept


def _like(values: Sequence[object], column: pa.ChunkedArray) -> pa.Array:
    """Read given values in a column's type. Numbers for an integer column stay as they are, so 2.5 can bound it."""
    given = pa.array(values)
    is_number = pa.types.is_integer(given.type) or pa.types.is_floating(given.type)
    if is_number and pa.types.is_integer(column.type):
        return given
    return given.cast(column.type)


@FILTERS.register
def column(
    dataset: HasDatasetState,
    name: str,
    equals: Any = None,
    isin: list[Any] | None = None,
    min: Any = None,
    max: Any = None,
) -> np.ndarray:
    """Keep the samples whose value in a column of the samples table meets every condition. A missing one meets none."""
    if all(condition is None for condition in (equals, isin, min, max)):
        raise EventbatchError("give `equals`, `isin`, `min` or `max`.")
    if not isinstance(isin, list | None):
        raise EventbatchError(f"`isin` is a list, not {isin!r:.60}.")
    values = dataset_state_of(dataset).locator.column(name)
    kept = values.is_valid()
    try:
        for test, given in ((pc.equal, equals), (pc.greater_equal, min), (pc.less_equal, max)):
            if given is not None:
                kept = pc.and_kleene(kept, test(values, _like([given], values)[0]))
        if isin is not None:
            kept = pc.and_(kept, pc.is_in(values, _like(isin, values)))
    except (*types.ARROW_ERRORS, OverflowError) as error:
        kind = types.type_name(values.type)
        has_zone = getattr(values.type, "tz", None)
        why = ". Give a time with its zone, such as '2025-01-31T00:00Z'." if has_zone else f" ({error})."
        raise EventbatchError(f"column {name!r} holds {kind}, and cannot be compared with that{why}") from error
    return np.asarray(kept.to_numpy(), bool)


@FILTERS.register
def labelled(dataset: HasDatasetState, name: str) -> np.ndarray:
    """Keep the samples for which a target has a label."""
    return dataset_state_of(dataset).locator.labelled(name)


@FILTERS.register
def first(dataset: HasDatasetState, n: int) -> np.ndarray:
    """Keep the first `n` samples."""
    _check_number("n", n, 0, whole=True)
    return np.arange(len(store_of(dataset))) < n


@FILTERS.register
def random_share(dataset: HasDatasetState, share: float, seed: int = 0) -> np.ndarray:
    """Keep a share of the samples, by a hash of their keys. With one seed, a larger share holds each smaller one."""
    _check_number("share", share, 0, 1)
    _check_number("seed", seed, 0, 2**63 - 1, whole=True)
    words = mix64(mix64(dataset_state_of(dataset).locator.keys()) ^ mix64(np.array([seed], np.uint64)))
    return np.argsort(words, kind="stable")[: round(share * len(store_of(dataset)))]


@FILTERS.register
def duplicates(dataset: HasDatasetState, columns: list[str] | str | None = None) -> np.ndarray:
    """Keep the first of the samples that agree in `columns`, or by default in their entity and cut-off."""
    if columns is None:
        columns = ["entity_id", "cutoff"]
    names = [columns] if isinstance(columns, str) else columns
    if not isinstance(names, list) or not names:
        raise EventbatchError(f"`columns` is a list of names, not {columns!r:.60}.")
    # The tiles of one sample are no copies of each other.
    locator = dataset_state_of(dataset).locator
    keys = {str(number): locator.column(name) for number, name in enumerate([*names, "tile"])}
    try:
        groups = pa.table({**keys, "position": np.arange(len(store_of(dataset)))}).group_by(list(keys))
        return np.asarray(groups.aggregate([("position", "min")])["position_min"].to_numpy())
    except types.ARROW_ERRORS as error:
        raise EventbatchError(f"{names} cannot be compared ({error}). Name columns of plain values.") from error
