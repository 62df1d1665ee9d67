"""Aggregates with a value for each id of a column: a count for each category, or a time to each of many codes.

They need the column's fitted encoder, so they are computed last, and are not encoded again. Each id gets a copy of all
windows (`WindowRanges.apart`), after which the work is that of any other aggregate.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from eventbatch.backend.array_types import Array
from eventbatch.backend.columns import AnyColumn, Lists, Numbers, Versions
from eventbatch.backend.device_ragged import owners_of
from eventbatch.backend.event_ranges import ALWAYS, NEVER
from eventbatch.backend.protocol import Backend
from eventbatch.encode.encodings.aggregates import Aggregate
from eventbatch.encode.fields import Field
from eventbatch.encode.transform import Encoders
from eventbatch.features.windows.find_windows import Windows, usable_rows
from eventbatch.features.windows.follow_up import FollowUp, bounds_of, observed_rows
from eventbatch.features.windows.labels import known_labels
from eventbatch.features.windows.reductions import Reduced
from eventbatch.features.windows.sample_windows import SampleWindows
from eventbatch.features.windows.values import as_seen, compared
from eventbatch.features.windows.window_ranges import WindowRanges
from eventbatch.features.windows.window_rows import Reduction
from eventbatch.join.database import Database
from eventbatch.read.memory import check_room

BYTES_PER_CELL = 120
"""What computing one id's value for one window takes, at the peak."""


@dataclass(frozen=True)
class Cells:
    """One window for each id and sample, by id first."""

    windows: Windows
    id_count: int
    backend: Backend

    @classmethod
    def of(cls, field: Field, windows: Windows, encoders: Encoders) -> "Cells":
        id_count = encoders.space(field).size
        task = f"{field.place}: a value for each of {id_count:,} ids in {len(windows):,} windows"
        remedy = "Keep fewer ids, as with `max_size`, or set a `memory_limit`."
        check_room(id_count * len(windows) * BYTES_PER_CELL, task, remedy, encoders.backend)
        return cls(windows, id_count, encoders.backend)

    def ranges(self, source: Reduction) -> WindowRanges:
        """Put each of the column's ids in the cells of that id. The entries' `rows` index the flattened column."""
        ranges, ids = source.flattened()
        assert isinstance(ids, Numbers)
        ranges = ranges.select(ids.present[ranges.rows])
        return ranges.apart(ids.values[ranges.rows], self.id_count)

    def follow_up(self, of_windows: FollowUp) -> FollowUp:
        cells = self.backend.xp.arange(self.id_count * len(self.windows))
        return of_windows.select(cells % max(len(self.windows), 1))

    def as_matrices(self, **arrays: Array) -> dict[str, Array]:
        """Turn arrays of the shape [cells] into [samples, ids]."""
        sample_count, width = len(self.windows), max(self.id_count, 1)
        positions = self.backend.xp.arange(sample_count * self.id_count)
        cells = positions % width * sample_count + self.windows.of_samples[positions // width]
        return {name: values[cells].reshape(sample_count, self.id_count) for name, values in arrays.items()}


def ids_of_rows(field: Field, encoders: Encoders) -> AnyColumn:
    """Encode the field's column. A label's unseen classes are missing, and its linked rows count even if late."""
    backend = encoders.backend
    encoded = encoders.final(field, field.table)
    ids = Numbers(encoded.values.astype(np.int64), encoded.values >= 0, pa.int64())
    if encoded.offsets is not None:
        assert encoded.filled is not None
        return Lists(encoded.offsets, encoded.filled, ids)
    versions = encoders.versions(field, field.table)
    if versions is None:
        return ids
    versions = Versions(versions.starts, versions.stops, versions.known, ids.select(slice(len(versions.known))))
    if field.is_label:
        return as_seen(versions, backend.xp.full(len(versions), ALWAYS - 1, np.int64), backend)
    return versions


def of_samples(field: Field, encoders: Encoders) -> dict[str, Array]:
    """Return the tensors of a field with a value for each id, by their keys. All have a row for each sample."""
    aggregate, database, xp = field.per_id, encoders.database, encoders.backend.xp
    assert aggregate is not None
    sample_windows = SampleWindows(database)
    cells = Cells.of(field, sample_windows.of(aggregate), encoders)
    source = sample_windows.reduction(aggregate, ids_of_rows(field, encoders))
    if aggregate.kind == "time_to_event":
        return times_to_each_id(source, sample_windows.follow_up(aggregate), cells)

    counts = cells.ranges(source).counts()
    if not aggregate.is_future:
        return cells.as_matrices(values=counts) | {"present": xp.full(len(database.samples), True, np.bool_)}
    column = Numbers(counts, xp.full(len(counts), True, np.bool_), pa.int64())
    follow_up = cells.follow_up(sample_windows.follow_up(aggregate))
    is_known = known_labels(aggregate, Reduced(column, counts == 0), follow_up, database, field.place)
    if aggregate.tests:
        column = compared(column, aggregate.tests, database.backend)
    return cells.as_matrices(values=xp.where(is_known, column.values, 0), present=is_known)


def times_to_each_id(source: Reduction, follow_up: FollowUp, cells: Cells) -> dict[str, Array]:
    """Return `values`, `observed` and `present` of a `time_to_event` whose column holds ids."""
    backend = source.backend
    times = source.table.event_times
    if isinstance(source.column, Lists):
        times = times[owners_of(source.column.offsets, backend)]
    ranges = cells.ranges(source)
    first_rows = ranges.select(backend.argsort(times[ranges.rows])).firsts(len(times))
    durations, is_observed = cells.follow_up(follow_up).time_to_event(first_rows, times)
    return cells.as_matrices(values=durations.values, observed=is_observed, present=durations.present)


def rows_to_fit(aggregate: Aggregate, database: Database, fit_rows: Array, *, of_events: bool) -> Array:
    """Give each row of a label's table a `visible_until` that sees all if a fit sample's label reads it, or NEVER.

    With `of_events`, the labels are those of a history's events, which also read the rows before the cut-off.
    """
    backend, xp = database.backend, database.backend.xp
    count = database.entity_count_of(aggregate.table)
    entities = database.sample_entities(aggregate.table)[fit_rows]
    windows = Windows(entities, database.visible_until[fit_rows], count, backend)
    limits = bounds_of(database).limits[fit_rows][windows.samples]
    follow_up = FollowUp.of(aggregate, windows, windows.visible_until, limits, database)

    # Here the roles are swapped: the rows are sorted by entity and time, and each sample covers a run of them.
    table = observed_rows(aggregate, database)
    rows = usable_rows(table, backend)
    by_time = Windows(table.entities[rows], table.event_times[rows], count, backend)
    after = None if of_events else follow_up.starts_after
    is_read = by_time.holding(windows.samples, windows.entities, after, follow_up.followed_until).counts() > 0

    visible_until = xp.full(len(table), NEVER, np.int64)
    visible_until[rows[by_time.samples]] = xp.where(is_read, ALWAYS - 1, NEVER)
    return visible_until
