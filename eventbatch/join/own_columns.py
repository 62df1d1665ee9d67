"""The part of a table that needs no other table: its stored columns, those derived from them alone, and its keys."""

from collections.abc import Iterable
from functools import cached_property

from eventbatch.backend.array_types import Array
from eventbatch.backend.columns import Codes, Column, Lists
from eventbatch.backend.protocol import Backend
from eventbatch.join.derived_columns import Derivation, RowsAtFault, typing_of
from eventbatch.join.expressions.inputs import Typing
from eventbatch.join.precision import Precisions
from eventbatch.join.readers import TableReader
from eventbatch.join.request_keys import with_requests
from eventbatch.join.sample_options import Samples
from eventbatch.read.keys import read_keys
from eventbatch.reducer import Reducer


class OwnColumns:
    """One declared table, or the samples. Arrays have an element for each row of the source, in its order."""

    def __init__(self, reader: TableReader, backend: Backend, compared: Precisions, reducer: Reducer) -> None:
        self.reader = reader
        self.name = reader.name
        self.place = reader.source.place
        self.options = reader.options
        self.backend = backend
        self._compared = compared
        self._reducer = reducer
        self._faults: list[RowsAtFault] = []
        """The faults of derived columns that are errors only in rows that pass the filters."""

    def __len__(self) -> int:
        return len(next(iter(self.stored.values()), ()))

    @cached_property
    def stored(self) -> dict[str, Column | Lists]:
        """The columns that were read from its own source."""
        return self.reader.source.read(self.backend)

    @cached_property
    def own(self) -> dict[str, Column | Lists]:
        """The stored columns, and those that are derived from them alone."""
        if not self.reader.derived:
            return self.stored
        derivation = Derivation(self.reader.schema, self.name, self._typing, self.stored.__getitem__, len(self))
        derived = {name: derivation.column(name, place) for name, place in self.reader.derived.items()}
        self._add_faults(derivation.faults)
        return self.stored | derived

    @cached_property
    def keys(self) -> list[Codes]:
        """The columns of its `key`."""
        return [self.read_key_column(name, f"{self.place}.key") for name in self.reader.key]

    def read_key_column(self, name: str, place: str) -> Codes:
        """Read one of its own columns as keys. `place` is the part of the spec that an error blames."""
        with self.reader.source.at(name, place):
            keys = read_keys(self.own[name], self.backend)
        return with_requests(keys, self.reader.source.requests, self.backend)

    @property
    def _typing(self) -> Typing:
        return typing_of(self.name, self._compared, self._reducer, self.backend)

    @property
    def _filtered_by(self) -> list[str | None]:
        """The tables whose `where` drops rows of this one: itself, and the table that samples are made from."""
        made_from = self.options.table if isinstance(self.options, Samples) else None
        names = [self.name] if made_from is None else [self.name, made_from]
        return [name for name in names if self.reader.schema.options[name].where is not None]

    def _add_faults(self, faults: Iterable[RowsAtFault]) -> None:
        """A fault is an error at once, unless a filter that does not depend on it may yet drop its row."""
        where = self.options.where
        tested = [self.reader.schema.lineage(self.name, column) for column in where.columns] if where else []
        for fault in faults:
            if not self._filtered_by or any(fault.name in names for names in tested):
                fault.check(None, self.backend)
            else:
                self._faults.append(fault)

    def _all_rows(self) -> Array:
        return self.backend.xp.full(len(self), True, bool)
