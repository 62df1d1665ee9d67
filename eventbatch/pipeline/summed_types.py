"""Record the types of the columns that aggregates add up. A sum is always float64, so its encoder cannot."""

from collections.abc import Iterable, Iterator

import pyarrow as pa

from eventbatch.backend.columns import Codes, Column, is_plain
from eventbatch.encode.conversion import values_of
from eventbatch.encode.fields import FieldSource
from eventbatch.encode.state import FittedState
from eventbatch.errors import at
from eventbatch.join.database import Database
from eventbatch.join.lookup_tables import LookupKind
from eventbatch.join.precision import as_fitted
from eventbatch.read import types

_SUMS = ("sum", "mean", "deviation")

_ITEM_EVENTS: LookupKind = "events"


def summed_columns(sources: Iterable[FieldSource], database: Database) -> Iterator[tuple[str, str, Column]]:
    """Yield each such aggregate's place in the spec, and its column's name and values."""
    for field_source in sources:
        aggregate = field_source.aggregate
        if aggregate and aggregate.kind in _SUMS and aggregate.column:
            of_items = None if field_source.view is None else (aggregate.table, _ITEM_EVENTS)
            column = database.rows_of(aggregate.table, of_items).columns[aggregate.column]
            yield field_source.place, aggregate.column, values_of(column)


def _number_type(column: Column) -> pa.DataType:
    kind = column.type
    if isinstance(column, Codes) and column.untyped:
        kind = types.infer(column.dictionary, category=False)
    return kind if is_plain(kind) else pa.float64()


def settle_summed_types(sources: Iterable[FieldSource], database: Database, state: FittedState) -> None:
    """Record the types that the state lacks, and raise for values that do not convert exactly to one that it has.

    Sums are exact, so those that do convert need not be converted.
    """
    for place, name, column in summed_columns(sources, database):
        kind = state.summed.get(place)
        if kind is None:
            state.summed[place] = _number_type(column)
        elif column.type != kind:
            with at(place):
                as_fitted(column, name, kind, database.backend)
