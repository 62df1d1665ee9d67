"""Partition a table by an entity that it derives from its own columns.

Each chunk of a file computes its rows' keys, before the types of all rows are known. A key seldom depends on
those. Each partition checks that, once it has computed the keys again with the types of the whole.
"""

from collections.abc import Callable, Mapping

from eventbatch.backend.columns import Column, Lists
from eventbatch.devices import open_backend
from eventbatch.errors import EventbatchError
from eventbatch.join.database import SAMPLES
from eventbatch.join.derived_columns import Derivation, typing_of
from eventbatch.join.sample_options import Samples
from eventbatch.join.schema import Schema
from eventbatch.join.source_tables import Relations
from eventbatch.join.table_options import Table
from eventbatch.read.options import FileOptions
from eventbatch.reducer import Reducer


class DerivedKey:
    """A table's derived column that reads no other table."""

    def __init__(self, name: str, options: Table | Samples, place: str) -> None:
        self._name = name
        self._place = place
        self._table = SAMPLES if isinstance(options, Samples) else place.removeprefix("tables.")
        if isinstance(options, Samples):
            self._schema = Schema({}, options)
        else:
            self._schema = Schema({place.removeprefix("tables."): options}, None)

    @classmethod
    def of(cls, name: str | None, options: FileOptions, place: str) -> "DerivedKey | None":
        """Return None unless the table at `place` derives this column."""
        if name is not None and isinstance(options, Table | Samples) and name in options.derive:
            return cls(name, options, place)
        return None

    @property
    def expressions(self) -> dict[str, str]:
        """All that decides the keys, beside the rows."""
        derive = self._schema.options[self._table].derive
        return {name: str(derive[name]) for name in self._schema.lineage(self._table, self._name) if name in derive}

    def compute(self, stored: Callable[[str], Column | Lists], count: int) -> Column | Lists:
        """Compute the keys of some rows on the host. A row at fault has none here, and its partition reports it."""
        typing = typing_of(self._table, {}, Reducer(), open_backend("cpu"))
        return Derivation(self._schema, self._table, typing, stored, count).column(self._name, self._place)


def check_derived_keys(relations: Relations, partition_columns: Mapping[str | None, str | None]) -> None:
    """Raise an error if a partition has a row whose derived key belongs to another partition."""
    for name, column in partition_columns.items():
        table = relations[name]
        if column is None or column not in table.options.derive:
            continue
        keys, _ = table.read_key_column(column, table.place).value_counts(table.backend)
        if len(relations.reducer.own_entities(keys)) < len(keys):
            raise EventbatchError(
                f"{table.place}.derive.{column}: gives other keys for a part of the rows than for all of them, as its "
                "columns' types differ from part to part. Declare those under `types`."
            )
