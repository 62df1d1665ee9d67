"""Store the fields of events in the order of their timeline, as outputs of a `History`."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from eventbatch.backend.array_types import Array
from eventbatch.backend.event_ranges import NEVER
from eventbatch.backend.output_groups import Output
from eventbatch.backend.sources import Source, Stored, Versioned
from eventbatch.encode.encodings.base import Encoded
from eventbatch.encode.fields import Field
from eventbatch.encode.transform import Encoders
from eventbatch.errors import EventbatchError
from eventbatch.features.histories.compact_outputs import (
    TableOrder,
    is_in_few_tables,
    linked_lists,
    linked_vectors,
    shared_by_table,
)
from eventbatch.features.histories.item_order import ItemColumn, ItemOrder
from eventbatch.features.histories.output_layout import GroupLayout
from eventbatch.features.histories.outputs import INT64, OutputBuilder, source_rows_of
from eventbatch.features.histories.selection import Selection
from eventbatch.features.histories.time_deltas import history_time_delta
from eventbatch.features.histories.timeline import Timeline

CANNOT_ALIGN_WITH_TOKENS = "so it cannot be aligned with tokens. Use an input that `follows` these."
"""The end of an error about a field that has several values for an event."""

_EncodedByTable = Mapping[int, Encoded]
"""A field's values in each table that has the field, by the table's position in `Timeline.tables`."""


def event_outputs(
    builder: OutputBuilder, fields: Sequence[Field], selection: Selection
) -> tuple[list[Output], list[GroupLayout]]:
    """Return the outputs of the fields with one value for an event, and an output group for each field with several."""
    outputs: list[Output] = []
    list_groups: list[GroupLayout] = []
    table_order = TableOrder(selection.timeline)
    for field in fields:
        stored = _store_field(builder, field, selection, table_order)
        if isinstance(stored, GroupLayout):
            list_groups.append(stored)
        else:
            outputs += stored
    return outputs, list_groups


def token_aligned_outputs(builder: OutputBuilder, fields: Sequence[Field], selection: Selection) -> list[Output]:
    """Return the outputs of fields beside a flat stream of tokens, where each token gets the value of its event."""
    outputs: list[Output] = []
    table_order = TableOrder(selection.timeline)
    for field in fields:
        stored = _store_field(builder, field, selection, table_order)
        if isinstance(stored, GroupLayout):
            raise EventbatchError(f"{field.place}: is a list, {CANNOT_ALIGN_WITH_TOKENS}")
        outputs += stored
    return outputs


def _store_field(
    builder: OutputBuilder, field: Field, selection: Selection, table_order: TableOrder
) -> list[Output] | GroupLayout:
    encoders, timeline = builder.encoders, selection.timeline
    if field.time_delta:
        source, dtype = history_time_delta(field, selection, encoders)
        return builder.time_delta_outputs(field, source, dtype)

    shared = shared_by_table(field, timeline, encoders)
    if shared:
        has_lists = any(each.distinct.offsets is not None for each in shared.values())
        store = linked_lists if has_lists else linked_vectors
        return store(builder, field, shared, timeline)

    by_table = {}
    for number, events in enumerate(timeline.tables):
        if field.field_source(events.table):
            by_table[number] = encoders.final(field, events.table)
    if _has_several_values(field, by_table, timeline):
        return _list_group(builder, field, by_table, timeline)
    if is_in_few_tables(list(by_table), timeline) and not encoders.has_versions(field):
        values, present = table_order.sources(by_table, encoders.fill(field))
        dtype = builder.dtype(field, next(iter(by_table.values())).values)
        return builder.field_outputs(field, values, present, dtype)
    return _single_value_outputs(builder, field, by_table, timeline)


def event_extras(builder: OutputBuilder, extras: Collection[str], timeline: Timeline) -> list[Output]:
    """Return the outputs `table` and `source_rows`, as far as `extras` names them."""
    database = builder.encoders.database
    table_names = [events.table for events in timeline.tables]
    outputs = []
    if "table" in extras:
        # Among an entity's tokens, a table is in the timeline once for each of its fields.
        distinct_names = list(dict.fromkeys(table_names))
        numbers = timeline.tag_events([distinct_names.index(name) for name in table_names])
        outputs.append(Output((*builder.batch_key, "table"), Stored(numbers), np.dtype(builder.id_dtype)))
    if "source_rows" in extras:
        by_table = [source_rows_of(database.tables[name], database.backend) for name in table_names]
        source_rows = Stored(timeline.event_values(by_table))
        outputs.append(Output((*builder.batch_key, "source_rows"), source_rows, INT64, marker_fill=-1))
    return outputs


def versioned_source(
    field: Field, by_table: Sequence[Array], fill: int, timeline: Timeline, encoders: Encoders
) -> Versioned:
    """Return the source of a field that is read as of the cut-off in at least one table.

    In such a table, `by_table` has a value for each version and then a missing one. Any other table has a value for
    each row, which becomes that row's only version, and is always known.
    """
    if timeline.row_offsets is not None:
        raise EventbatchError(
            f"{field.place}: a value as of the cut-off does not go with `group`. Read it as of the event."
        )
    xp = timeline.backend.xp
    starts_by_table, stops_by_table, known_by_table = [], [], []
    first = 0  # Where the table's values start among those of all tables.
    for events, values in zip(timeline.tables, by_table, strict=True):
        known = xp.full(len(values), NEVER, np.int64)
        versions = encoders.versions(field, events.table)
        if versions is None:
            starts = xp.arange(events.row_count)
            stops = starts + 1
        else:
            starts, stops = versions.starts, versions.stops
            known[:-1] = versions.known
        starts_by_table.append(starts + first)
        stops_by_table.append(stops + first)
        known_by_table.append(known)
        first += len(values)

    # The last value is for an event with no version that its sample knows of.
    data = xp.concatenate([*by_table, xp.full(1, fill, by_table[0].dtype)])
    event_starts = timeline.row_values(starts_by_table)
    event_stops = timeline.row_values(stops_by_table)
    return Versioned(data, event_starts, event_stops, xp.concatenate(known_by_table))


def _has_several_values(field: Field, by_table: _EncodedByTable, timeline: Timeline) -> bool:
    """Say whether an event can have several values: the elements of a list, or one for each row of its group."""
    if any(encoded.offsets is not None for encoded in by_table.values()):
        if any(source.encoding.first_in_group for source in field.field_sources):
            raise EventbatchError(f"{field.place}.first_in_group: needs one value for each row. Remove it.")
        return True
    grouped_tables = {events.table for events in timeline.tables if events.groups is not None}
    # The rows of a group share their time, so a field that is made of the time has one value.
    by_row = [source for source in field.field_sources if not (source.encoding.time or source.encoding.first_in_group)]
    return any(source.table in grouped_tables for source in by_row)


def _list_group(builder: OutputBuilder, field: Field, by_table: _EncodedByTable, timeline: Timeline) -> GroupLayout:
    if builder.encoders.has_versions(field):
        raise EventbatchError(f"{field.place}: a value as of the cut-off cannot be a list. Read it as of the event.")
    columns = [ItemColumn(number, len(encoded.values), encoded.offsets) for number, encoded in by_table.items()]
    order = ItemOrder(timeline, columns)
    values = order.arrange([encoded.values for encoded in by_table.values()])
    present = order.arrange([encoded.present for encoded in by_table.values()])
    return builder.list_group(field, order.event_items, values, present)


def _single_value_outputs(
    builder: OutputBuilder, field: Field, by_table: _EncodedByTable, timeline: Timeline
) -> list[Output]:
    encoders = builder.encoders
    xp = timeline.backend.xp
    fill = encoders.fill(field)
    example = next(iter(by_table.values())).values

    values_by_table, present_by_table = [], []
    for number, events in enumerate(timeline.tables):
        if number in by_table:
            values_by_table.append(by_table[number].values)
            present_by_table.append(by_table[number].present)
        else:
            values_by_table.append(xp.full((events.row_count, *example.shape[1:]), fill, example.dtype))
            present_by_table.append(xp.zeros(events.row_count, np.bool_))

    values: Source
    present: Source
    if encoders.has_versions(field):
        values = versioned_source(field, values_by_table, fill, timeline, encoders)
        present = versioned_source(field, present_by_table, 0, timeline, encoders)
    else:
        values = Stored(timeline.event_values(values_by_table))
        present = Stored(timeline.event_values(present_by_table))
    return builder.field_outputs(field, values, present, builder.dtype(field, example))
