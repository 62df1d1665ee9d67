"""Count the values in the samples' windows, for the aggregates that read lists or give them."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from eventbatch.backend.columns import Codes
from eventbatch.backend.event_ranges import ALWAYS, NEVER
from eventbatch.encode.encodings.aggregates import OF_LISTS, Aggregate
from eventbatch.features.memory_costs import WindowCounts
from eventbatch.features.windows.find_windows import Windows, gap_and_length, shifted
from eventbatch.features.windows.window_ranges import WindowRanges
from eventbatch.join.rows_by_key import RowsByKey, take_or_fill
from eventbatch.join.source_tables import WholeTable
from eventbatch.join.table_rows import TableRows


@dataclass(frozen=True)
class RowContents:
    """What each row of a table holds in the column of an aggregate."""

    sizes: np.ndarray
    """How many values each row has."""
    numbers: np.ndarray
    """Rows with one number have the same values. Others may share some."""
    distinct: int
    """How many different values all rows have, at the most."""


def numbered_values(column: Codes) -> np.ndarray:
    """Give the rows with equal values one number. A dictionary may have a value twice."""
    if pa.types.is_null(column.type):
        return np.zeros(len(column), np.int32)
    return np.asarray(column.dictionary.dictionary_encode(null_encoding="encode").indices.to_numpy()[column.codes])


def rows_in_windows(aggregate: Aggregate, table: WholeTable, entities: np.ndarray, windows: Windows) -> WindowRanges:
    """Find the windows that hold each row. `entities` has the entity of each of the table's rows."""
    is_wanted = table.kept
    if aggregate.where is not None:
        is_wanted = is_wanted & (table.wait_for_where(aggregate.where, table.place) != ALWAYS)
    rows = TableRows({}, np.where(is_wanted, entities, -1), table.times)
    gap, length = gap_and_length(aggregate, table.relations.clock)
    if not aggregate.is_future:
        return windows.past(rows, gap, length)
    ranges = windows.future(rows, gap, length)
    if aggregate.kind != "next_basket":
        return ranges

    # A row is next only for the windows that do not hold its entity's previous time.
    backend, owners, times = table.backend, rows.entities[ranges.rows], rows.event_times[ranges.rows]
    by_entity = RowsByKey.of(rows.entities, len(windows.offsets) - 1, rows.times, backend)
    previous_times = take_or_fill(rows.event_times, by_entity.last(owners, shifted(times, -1, backend)), NEVER, backend)
    too_early = shifted(previous_times, -gap - 1, backend)
    starts = backend.find_stops(windows.visible_until, ranges.starts, ranges.stops, too_early)
    return WindowRanges(backend, ranges.size, ranges.rows, starts, ranges.stops).select(starts < ranges.stops)


def count_in_windows(
    aggregate: Aggregate, windows: Windows, ranges: WindowRanges, contents: RowContents, weight: float
) -> WindowCounts:
    """Count for each entity. Each window stands for `weight` samples."""

    def by_entity(own_windows: np.ndarray | slice, counts: np.ndarray) -> np.ndarray:
        return np.bincount(windows.entities[own_windows], counts, len(windows.offsets))

    sizes = contents.sizes[ranges.rows]
    if aggregate.kind == "next_basket":
        # Each window gets its own copy of its basket's rows.
        reduced = weight * by_entity(slice(None), ranges.totals(sizes))
    else:
        reduced = by_entity(ranges.starts, sizes)
    if aggregate.kind not in OF_LISTS:
        return WindowCounts(reduced)
    different = ranges.once_each(contents.numbers[ranges.rows])
    lengths = np.minimum(different.totals(contents.sizes[different.rows]), contents.distinct)  # [windows]
    return WindowCounts(reduced, weight * by_entity(slice(None), lengths))
