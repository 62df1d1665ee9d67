"""Record in the state how each column of training was read, and apply that. `read/as_trained.py` says why."""

from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa

from eventbatch.backend.columns import Codes
from eventbatch.encode.conversion import values_of
from eventbatch.encode.state import FittedState
from eventbatch.join.database import SAMPLES
from eventbatch.join.readers import Readers
from eventbatch.join.source_tables import Relations, WholeTable
from eventbatch.join.table_options import Table
from eventbatch.read.arrow import BYTES, TEXT
from eventbatch.read.as_trained import ReadAs, example_cell, example_date, how_read
from eventbatch.read.declared import Declared
from eventbatch.reducer import Reducer
from eventbatch.spec.resolved import ResolvedSpec

ColumnName = tuple[str | None, str]
"""A table, or None for the samples, and one of its own columns."""


def read_as_trained(readers: Readers, state: FittedState) -> None:
    """Have each column read as the state's record says, if it has one."""
    for reader in readers.values():
        reader.source.trained = state.read.get(reader.source.place, {})


def record_how_read(spec: ResolvedSpec, relations: Relations, state: FittedState) -> None:
    """Add each table to the state, unless it has a record already."""
    if state.read:
        return
    keys = key_columns(spec, relations.readers)
    compared = _without_links(spec, _compared_columns(spec, relations.readers))
    for name, table in relations.tables.items():
        state.read[table.place] = {}
        for column in table.reader.source.wanted:
            own = _described(table, column, is_key=(name, column) in keys, is_compared=(name, column) in compared)
            state.read[table.place][column] = _of_all_partitions(own, f"{table.place}.{column}", relations.reducer)


def _of_all_partitions(own: ReadAs, place: str, reducer: Reducer) -> ReadAs:
    """The partitions of a table agree on its types. What only some rows show, they take from each other."""
    if own.type == BYTES:
        return replace(own, is_uuid=not reducer.largest(f"{place} has other bytes", not own.is_uuid))
    if own.type != TEXT:
        return own
    if reducer.largest(f"{place} has empty text", own.empty_text == "value"):
        own = replace(own, empty_text="value")
    own = replace(own, has_outer_spaces=reducer.largest(f"{place} has outer spaces", own.has_outer_spaces))
    examples = reducer.union(f"{place} example", [own.example] if own.example else [])
    dates = reducer.union(f"{place} example date", [own.example_date] if own.example_date else [])
    return replace(own, example=max(examples, default=None), example_date=max(dates, default=None))


def key_columns(spec: ResolvedSpec, readers: Readers) -> set[ColumnName]:
    """Return the columns that are matched with others."""
    return _without_links(spec, _named_keys(spec, readers))


def _described(table: WholeTable, name: str, *, is_key: bool, is_compared: bool) -> ReadAs:
    options, column = table.options, table.own[name]
    read_as = replace(how_read(column, is_declared=Declared.of(name, options).type is not None), is_key=is_key)
    values = values_of(column)
    if not (isinstance(values, Codes) and values.type == TEXT):
        return replace(read_as, example="0") if is_key and pa.types.is_integer(values.type) else read_as

    # An encoder keeps the type of its own column, so most columns are spared the inference.
    if values.untyped and (is_key or is_compared):
        read_as = replace(read_as, example=example_cell(values.dictionary))
    is_time = name in (options.time, getattr(options, "recorded", None))
    has_other_use = name in table.reader.named or name in table.reader.source.read_by_expressions
    if is_time and not (options.time_format or options.time_unit or has_other_use):
        read_as = replace(read_as, example_date=example_date(values.dictionary))
    return read_as


def _without_links(spec: ResolvedSpec, columns: Iterator[ColumnName]) -> set[ColumnName]:
    routes = [spec.schema.route(table, name) for table, name in columns]
    return {(route.table, route.column) for route in routes}


def _named_keys(spec: ResolvedSpec, readers: Readers) -> Iterator[ColumnName]:
    schema = spec.schema
    for table, reader in readers.items():
        yield from ((table, name) for name in reader.key)
        yield from ((table, name) for key, name in schema.structure(table) if key == "entity")
        if reader.is_joined and isinstance(reader.options, Table):
            yield from ((SAMPLES, name) for name in reader.options.sample_key or ())
        for link in reader.followed:
            hop = schema.hop(table, link)
            own_columns, target_columns = schema.ends(hop)
            yield from ((table, name) for name in own_columns)
            yield from ((hop.link.table, name) for name in target_columns)
    for source in spec.field_sources:
        if source.encoding.kind == "keys" and source.column:
            yield source.table, source.column


def _compared_columns(spec: ResolvedSpec, readers: Readers) -> Iterator[ColumnName]:
    """Yield the columns whose values are compared with each other: to order, group or aggregate rows."""
    for table, reader in readers.items():
        if isinstance(reader.options, Table):
            yield from ((table, name) for name in (reader.options.ties.column, reader.options.group) if name)
    for _, aggregate in spec.aggregates:
        if aggregate.column:
            yield aggregate.table, aggregate.column
