"""Give each item of a catalogue an aggregate of its own events, as of any cut-off.

Such a value changes only when a row enters or leaves the window. So it is computed once for each of those times, and
stored as `Versions`, in which a batch looks up its samples' cut-offs. No pair of a sample and an item is ever listed.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from eventbatch.backend.array_types import Array
from eventbatch.backend.columns import Column, Versions
from eventbatch.backend.device_ragged import owners_of, run_starts, spelled_out, spread
from eventbatch.backend.event_ranges import NEVER
from eventbatch.backend.protocol import Backend
from eventbatch.encode.encodings.aggregates import Aggregate
from eventbatch.encode.fields import FieldSource
from eventbatch.errors import EventbatchError, at
from eventbatch.features.windows.find_windows import Windows, filtered, gap_and_length, shifted, usable_rows
from eventbatch.features.windows.reductions import reduce
from eventbatch.features.windows.window_rows import Reduction
from eventbatch.join.database import Database
from eventbatch.join.lookup_tables import LookupTable
from eventbatch.join.table_rows import TableRows


def with_item_aggregates(database: Database, field_sources: Iterable[FieldSource]) -> Database:
    """Return the database with a new column of the items for each of their aggregates."""
    lookup_tables = dict(database.lookup_tables)
    for source in field_sources:
        aggregate = source.aggregate
        if aggregate is None or source.lookup_name is None:
            continue
        items = lookup_tables[source.lookup_name]
        if str(aggregate) not in items.rows.columns:
            with at(f"{source.place}: {aggregate}"):
                columns = items.rows.columns | {str(aggregate): _versions(aggregate, items, database)}
            lookup_tables[source.lookup_name] = replace(items, rows=replace(items.rows, columns=columns))
    return replace(database, lookup_tables=lookup_tables)


def _versions(aggregate: Aggregate, items: LookupTable, database: Database) -> Versions:
    backend = database.backend
    events = database.lookup_tables[aggregate.table, "events"]
    table = filtered(events.rows, aggregate, backend)
    column = None if aggregate.column is None else spelled_out(table.columns[aggregate.column], database.backend)
    gap, length = gap_and_length(aggregate, database.clock)

    # The items that no row names share one more entity.
    entity_count = len(events.keys) + 1
    item_entities = backend.find_keys(events.keys, items.keys)
    item_entities = backend.xp.where(item_entities < 0, np.int32(entity_count - 1), item_entities)

    entities, times = _changes(table, column if isinstance(column, Versions) else None, gap, length, backend)
    # Every entity also has a first version, of an empty window.
    entities = backend.xp.concatenate([backend.xp.arange(entity_count, dtype=np.int32), entities])
    times = backend.xp.concatenate([backend.xp.full(entity_count, NEVER, np.int64), times])
    order = backend.argsort(entities, times)
    distinct = order[run_starts(entities[order], times[order], backend=backend)]
    windows = Windows(entities[distinct], times[distinct], entity_count, backend)

    source = Reduction(windows.past(table, gap, length), table, column, None, windows.visible_until, unit=1)
    values = reduce(aggregate, source, "", {}).column
    if not isinstance(values, Column):
        raise EventbatchError("an item's aggregate is one value, and the column holds lists. Name another.")
    return Versions(windows.offsets[item_entities], windows.offsets[item_entities + 1], windows.visible_until, values)


def _changes(
    table: TableRows, versions: Versions | None, gap: int, length: int | None, backend: Backend
) -> tuple[Array, Array]:
    """List an entity and a time for each row that enters a window, leaves it, or gets another linked value."""
    assert table.visible_from is not None
    xp = backend.xp
    rows = usable_rows(table, backend)
    row_entities, row_times = table.entities[rows], table.event_times[rows]

    entities = [row_entities]
    times = [xp.maximum(table.visible_from[rows], shifted(row_times, gap, backend))]
    if length is not None:
        entities.append(row_entities)
        times.append(shifted(row_times, gap + length, backend))
    if versions is not None:
        starts, stops = versions.starts[rows], versions.stops[rows]
        listed, offsets = spread(starts, stops - starts, backend)
        entities.append(row_entities[owners_of(offsets, backend)])
        times.append(versions.known[listed])
    return xp.concatenate(entities), xp.concatenate(times)
