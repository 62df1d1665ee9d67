"""Number the rows of the tables that belong to something other than the samples' entity: a second key, or an item."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from eventbatch.backend.array_types import Array
from eventbatch.backend.columns import Codes, LinkedLists, Numbers, Versions
from eventbatch.errors import at
from eventbatch.join import entities as by_entity
from eventbatch.join.database import SAMPLES
from eventbatch.join.lookup_tables import LookupTable
from eventbatch.join.request_keys import with_requests
from eventbatch.join.second_keys import KeyNumbers
from eventbatch.join.source_tables import Relations, WholeTable
from eventbatch.join.table_rows import SecondKey
from eventbatch.join.ties import settle_ties
from eventbatch.pipeline.inputs_until import end_of_inputs
from eventbatch.pipeline.windows import with_filters
from eventbatch.read.keys import read_keys
from eventbatch.spec.resolved import ResolvedSpec


@dataclass(frozen=True)
class NumberedKey:
    """One `sample_key`."""

    second_key: SecondKey
    numbers: KeyNumbers
    of_samples: Numbers
    """For each row of the samples' source."""

    def entities_of(self, table: WholeTable) -> Array:
        """Return the number of each row's key, or -1 if no sample has it or the row does not count."""
        numbers = self.numbers.find([part.keys for part in table.entity_parts])
        return table.backend.xp.where(table.kept, numbers, np.int32(-1))


def number_second_keys(
    spec: ResolvedSpec, relations: Relations, tables: Iterable[str], sample_rows: Array
) -> Mapping[str, NumberedKey]:
    """Return the key of each of these tables that has a `sample_key`. `sample_rows` are the rows that give samples."""
    by_columns: dict[tuple[str, ...], NumberedKey] = {}
    by_table = {}
    for name in tables:
        names = spec.tables[name].sample_key
        if names is None:
            continue
        if names not in by_columns:
            columns = [_key_column(spec, relations[SAMPLES], each, f"tables.{name}.sample_key") for each in names]
            numbers = KeyNumbers.of([column.select(sample_rows) for column in columns], relations.backend)
            second_key = SecondKey(f"sample_key({', '.join(names)})", len(numbers) + 1)
            by_columns[names] = NumberedKey(second_key, numbers, numbers.as_column(columns))
        by_table[name] = by_columns[names]
    return by_table


def _key_column(spec: ResolvedSpec, samples: WholeTable, name: str, place: str) -> Codes:
    if name == samples.options.entity:
        return samples.entity.keys
    until = end_of_inputs(spec, samples.relations.clock, samples.backend)
    column = samples.columns[name] if until is None else samples.column_until(name, until)
    # A sample has one cut-off, so whatever it reads is fixed.
    assert not isinstance(column, LinkedLists | Versions)
    with at(f"{place}: the samples' column {name!r}"):
        keys = read_keys(column, samples.backend)
    return with_requests(keys, samples.reader.source.requests, samples.backend)


def events_of_items(spec: ResolvedSpec, name: str, table: WholeTable) -> LookupTable:
    """Number a table's events by its own entities, which are items. No sample has a say in which rows are kept."""
    backend = table.backend
    keys = KeyNumbers.of([by_entity.kept_entities(table)], backend).first_values
    rows = by_entity.join(table, by_entity.entities_of(table, keys), len(keys))
    # An aggregate takes each row by itself.
    options = spec.tables[name].model_copy(update={"group": None})
    with at(table.place):
        rows = settle_ties(rows, options, spec.shown_columns(name), keys, table.relations.clock, backend)
    return LookupTable(name, with_filters(spec, name, table, rows), keys)
