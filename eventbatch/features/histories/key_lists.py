"""A column of keys that name rows of a lookup table: candidates, the items of a target, or the roots of a graph."""

from dataclasses import dataclass

import numpy as np

from eventbatch.backend.array_types import Array
from eventbatch.backend.columns import Codes, Lists, Versions
from eventbatch.backend.device_ragged import owners_of, spelled_out
from eventbatch.backend.protocol import Backend
from eventbatch.encode.conversion import column_of
from eventbatch.encode.fields import Field
from eventbatch.errors import EventbatchError, at
from eventbatch.join.database import Database
from eventbatch.join.lookup_tables import LookupTable
from eventbatch.read.keys import read_keys
from eventbatch.reducer import Reducer


@dataclass(frozen=True)
class KeyLists:
    """A list of keys for each row of a column. In a column of single keys, each list has one element."""

    place: str
    """Where the spec names the column."""
    keys: Codes  # [keys]
    owners: Array
    """The row that holds each key, of shape [keys]."""
    offsets: Array  # [rows + 1]
    is_list: bool = False
    """Whether the column itself holds lists."""

    @classmethod
    def of_field(cls, field: Field, database: Database) -> "KeyLists":
        """Read the keys in a field's column."""
        backend = database.backend
        column = spelled_out(column_of(field.field_sources[0], database), backend)
        with at(field.place):
            if isinstance(column, Versions):
                raise EventbatchError("needs a fixed key for each row. Read it as of the event.")
            if not isinstance(column, Lists):
                return cls.of_single_keys(field.place, read_keys(column, backend), backend)
            keys = read_keys(column.items, backend)
            offsets = column.offsets.astype(np.int64)
            return cls(field.place, keys, owners_of(offsets, backend), offsets, is_list=True)

    @classmethod
    def of_entities(cls, place: str, database: Database) -> "KeyLists":
        """Give each sample the key of its entity."""
        return cls.of_single_keys(place, Codes(database.samples.entities, database.entity_keys), database.backend)

    @classmethod
    def of_single_keys(cls, place: str, keys: Codes, backend: Backend) -> "KeyLists":
        offsets = backend.xp.arange(len(keys) + 1)
        return cls(place, keys, offsets[:-1], offsets)

    @property
    def sizes(self) -> Array:
        """The number of keys in each row."""
        sizes: Array = self.offsets[1:] - self.offsets[:-1]
        return sizes

    def check_any_match(self, table: LookupTable, backend: Backend, reducer: Reducer) -> None:
        """Raise an error if there are keys but none is in the table. When fitting, that means a mistake in the spec."""
        has_match = reducer.largest(
            f"{self.place} matches", backend.count_true(table.find(self.keys, backend) >= 0) > 0
        )
        if has_match or not self.keys.has_values(backend):
            return
        own_examples = self.keys.dictionary.drop_null()[:3].to_pylist()
        table_examples = table.keys.drop_null()[:3].to_pylist()
        raise EventbatchError(
            f"{self.place}: no key is in the table {table.table!r}. These are like {own_examples}, and its keys like "
            f"{table_examples}. Check the columns and their spelling."
        )
