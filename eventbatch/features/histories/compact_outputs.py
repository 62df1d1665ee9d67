"""Store a field of events in less than a value for each event.

- What a linked table holds for many events, such as an embedding, a text or a list, is stored once (`Linked`).
- A field that few of an input's tables have is stored for the events of those tables (`ByTable`).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from eventbatch.backend.array_types import Array
from eventbatch.backend.device_ragged import appended, as_indices, offsets_of
from eventbatch.backend.output_groups import EventItems, Output
from eventbatch.backend.sources import ByTable, Linked
from eventbatch.encode.encodings.base import Encoded
from eventbatch.encode.fields import Field
from eventbatch.encode.transform import Encoders, SharedEncoded
from eventbatch.features.histories.output_layout import GroupLayout
from eventbatch.features.histories.outputs import OutputBuilder
from eventbatch.features.histories.timeline import Timeline

_TABLES_FOR_EACH_WITH_THE_FIELD = 4
"""With fewer, a value for every event takes little more memory, and is quicker to gather."""


def shared_by_table(field: Field, timeline: Timeline, encoders: Encoders) -> dict[int, SharedEncoded] | None:
    """Encode a field in each table that has it, by the table's position, if events share its values in all of those."""
    if timeline.row_offsets is not None:
        return None
    by_table = {}
    for number, events in enumerate(timeline.tables):
        if field.field_source(events.table):
            shared = encoders.shared(field, events.table)
            if shared is None:
                return None
            by_table[number] = shared
    return by_table


def linked_vectors(
    builder: OutputBuilder, field: Field, by_table: Mapping[int, SharedEncoded], timeline: Timeline
) -> list[Output]:
    """Return the outputs of a field whose events share vectors."""
    backend = timeline.backend
    distinct = [shared.distinct for shared in by_table.values()]
    # The last row is for the events of tables that lack the field.
    values = appended(backend.xp.concatenate([each.values for each in distinct]), 0, backend)
    present = appended(backend.xp.concatenate([each.present for each in distinct]), False, backend)

    rows_by_table, first = {}, 0
    for number, shared in by_table.items():
        rows_by_table[number] = shared.rows.astype(np.int64) + first
        first += len(shared.distinct.present)
    rows = as_indices(_of_events(rows_by_table, first, timeline), len(values))
    return builder.field_outputs(field, Linked(values, rows), Linked(present, rows), builder.dtype(field, values))


def linked_lists(
    builder: OutputBuilder, field: Field, by_table: Mapping[int, SharedEncoded], timeline: Timeline
) -> GroupLayout:
    """Return the output group of a field whose events share lists."""
    backend = timeline.backend
    starts_by_table, sizes_by_table, first = {}, {}, 0
    for number, shared in by_table.items():
        offsets = shared.distinct.offsets
        assert offsets is not None
        starts_by_table[number] = (offsets[:-1] + first)[shared.rows]
        sizes_by_table[number] = (offsets[1:] - offsets[:-1])[shared.rows]
        first += len(shared.distinct.values)
    starts = as_indices(_of_events(starts_by_table, 0, timeline), first + 1)
    sizes = _of_events(sizes_by_table, 0, timeline)
    widest = max(int(sizes.max()), 1) if len(sizes) else 1
    items = EventItems(offsets_of(sizes, backend), widest)

    values = backend.xp.concatenate([shared.distinct.values for shared in by_table.values()])
    present = backend.xp.concatenate([shared.distinct.present for shared in by_table.values()])
    sources = Linked(values, starts, "piece"), Linked(present, starts, "piece")
    return builder.list_group_of_sources(field, items, *sources, builder.dtype(field, values))


def _of_events(by_table: Mapping[int, Array], fill: int, timeline: Timeline) -> Array:
    """Take an int64 for each row of some tables, and return one for each event. Those of other tables get `fill`."""
    xp = timeline.backend.xp
    tables = enumerate(timeline.tables)
    return timeline.event_values(
        [by_table[number] if number in by_table else xp.full(own.row_count, fill, np.int64) for number, own in tables]
    )


def is_in_few_tables(table_numbers: Sequence[int], timeline: Timeline) -> bool:
    """Say whether `TableOrder` should store a field that these tables have."""
    span = table_numbers[-1] - table_numbers[0] + 1
    return span * _TABLES_FOR_EACH_WITH_THE_FIELD <= len(timeline.tables)


@dataclass(frozen=True)
class TableOrder:
    """A timeline's events, sorted by table. All fields that are stored `ByTable` share this."""

    timeline: Timeline

    @cached_property
    def _sorted(self) -> tuple[Array, Array, np.ndarray]:
        """Each event's position, the timeline's row of the event at each position, and the tables' offsets."""
        timeline, backend = self.timeline, self.timeline.backend
        tables = timeline.tag_events(range(len(timeline.tables))).astype(np.int32)
        order = backend.argsort(tables)
        positions = backend.xp.empty(len(order), np.int64)
        positions[order] = backend.xp.arange(len(order))
        rows = timeline.rows if timeline.row_offsets is None else timeline.rows[timeline.row_offsets[:-1]]
        table_offsets = backend.download(backend.find_offsets(tables, len(timeline.tables)))
        return as_indices(positions, len(order) + 1), rows[order], table_offsets

    def sources(self, by_table: Mapping[int, Encoded], fill: int) -> tuple[ByTable, ByTable]:
        """Return the sources of a field's `values` and `present`."""
        values = self._source({number: encoded.values for number, encoded in by_table.items()}, fill)
        present = self._source({number: encoded.present for number, encoded in by_table.items()}, 0)
        return values, present

    def _source(self, by_table: Mapping[int, Array], fill: int) -> ByTable:
        backend = self.timeline.backend
        positions, rows, table_offsets = self._sorted
        example = next(iter(by_table.values()))
        tables = range(min(by_table), max(by_table) + 1)
        pieces = []
        for number in tables:
            own_rows = rows[int(table_offsets[number]) : int(table_offsets[number + 1])]
            if number in by_table:
                own_rows = own_rows - self.timeline.table_offsets[number]
                pieces.append(backend.xp.take(by_table[number], own_rows, axis=0))
            else:
                pieces.append(backend.xp.full((len(own_rows), *example.shape[1:]), fill, example.dtype))
        return ByTable(appended(backend.xp.concatenate(pieces), fill, backend), positions, table_offsets, tables)
