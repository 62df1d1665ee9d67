"""Encode fields with a fitted state. Training and serving both come through here, and so get the same bits."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from eventbatch.backend.array_types import Array
from eventbatch.backend.columns import AnyColumn, Codes, Column, LinkedLists, Lists, Numbers, Versions
from eventbatch.backend.device_ragged import (
    distinct_codes,
    group_sums,
    owners_of,
    regroup,
    run_starts,
    spelled_out,
    with_missing_row,
)
from eventbatch.backend.protocol import Backend
from eventbatch.backend.special_ids import FIRST_ID, IGNORE, MISSING, UNKNOWN
from eventbatch.encode import conversion
from eventbatch.encode.encodings.base import Encoded, with_missing_ids
from eventbatch.encode.encodings.groups import GroupedEncoder
from eventbatch.encode.encodings.id_space import IdSpace
from eventbatch.encode.fields import Field, FieldSource
from eventbatch.encode.state import FittedState
from eventbatch.errors import EventbatchError, at
from eventbatch.join.database import Database


@dataclass(frozen=True)
class SharedEncoded:
    """An encoded column in which row `i` has what `distinct` has for the row `rows[i]`."""

    distinct: Encoded
    rows: Array

    def for_each_row(self, backend: Backend) -> Encoded:
        encoded, rows = self.distinct, self.rows
        if encoded.offsets is None:
            return Encoded(backend.xp.take(encoded.values, rows, axis=0), encoded.present[rows])
        assert encoded.filled is not None
        items, offsets = regroup(encoded.offsets, rows, backend)
        return Encoded(encoded.values[items], encoded.present[items], offsets, encoded.filled[rows])

    def count(self, flags: Array, backend: Backend) -> int:
        """Take a flag for each distinct value, and count those that are set over all rows."""
        if self.distinct.offsets is None:
            return backend.count_true(flags[self.rows])
        return int(group_sums(flags, self.distinct.offsets, backend)[self.rows].sum())


class Encoders:
    """Encodes the fields of one database. Each column is encoded once, however many features ask for it."""

    def __init__(self, database: Database, state: FittedState) -> None:
        self.database = database
        self.state = state
        self.backend = database.backend
        self._done: dict[tuple[str, str | None], Encoded] = {}
        self._shared: dict[tuple[str, str | None], SharedEncoded] = {}
        self._has_versions: dict[str, bool] = {}

    def space(self, field: Field) -> IdSpace:
        assert field.space
        return self.state.spaces[field.space.key]

    def ids(self, field: Field) -> range:
        return self.space(field).ranges[field.key]

    def fill(self, field: Field) -> int:
        """Return what stands for a value that is not there."""
        if not field.encoding.gives_ids:
            return 0
        return IGNORE if field.is_label else MISSING

    def versions(self, field: Field, table: str | None) -> Versions | None:
        """Return the field's column if its value depends on the sample's cut-off.

        What is encoded of such a column is its versions, and then one missing value.
        """
        source = field.field_source(table)
        if not source or not source.column:
            return None
        column = self.database.rows_of(source.table, source.lookup_name).columns[source.column]
        return column if isinstance(column, Versions) else None

    def has_versions(self, field: Field) -> bool:
        if field.place not in self._has_versions:
            found = [self.versions(field, field_source.table) for field_source in field.field_sources]
            self._has_versions[field.place] = any(versions is not None for versions in found)
        return self._has_versions[field.place]

    def depends_on_sample(self, field: Field) -> bool:
        return field.time_delta is not None or self.has_versions(field)

    def own(self, field: Field, table: str | None) -> Encoded:
        """Encode a table's rows. Ids count as if the field had a space of its own."""
        if (field.place, table) not in self._done:
            field_source, column = self._column(field, table)
            if isinstance(column, LinkedLists) and field_source.by is None:
                encoded = self._encode_once(field, field_source, column).for_each_row(self.backend)
            else:
                encoded = self._encode(field, field_source, spelled_out(column, self.backend))
            self._done[field.place, table] = encoded
        return self._done[field.place, table]

    def shared(self, field: Field, table: str | None) -> SharedEncoded | None:
        """Do as `final`, but hold each linked list, vector or text once. Return None for any other field."""
        field_source = field.field_source(table)
        if not field_source or not field_source.column or field_source.by is not None:
            return None
        _, column = self._column(field, table)
        if field.encoding.gives_pieces and isinstance(column, Numbers):
            column = column.as_codes(self.backend)
        if not (isinstance(column, LinkedLists) or (field.encoding.gives_pieces and isinstance(column, Codes))):
            return None
        shared = self._encode_once(field, field_source, column)
        return SharedEncoded(self._in_its_space(field, shared.distinct), shared.rows)

    def _column(self, field: Field, table: str | None) -> tuple[FieldSource, AnyColumn]:
        field_source = field.field_source(table)
        assert field_source
        column = conversion.column_of(field_source, self.database)
        return field_source, conversion.in_shape(field_source, column, self.state.shapes[field.place], self.backend)

    def _encode_once(self, field: Field, field_source: FieldSource, column: LinkedLists | Codes) -> SharedEncoded:
        if (field.place, field_source.table) not in self._shared:
            distinct: AnyColumn
            if isinstance(column, LinkedLists):
                distinct, rows = column.lists, column.rows
            else:
                used_codes, rows = distinct_codes(column.codes, len(column.dictionary), self.backend)
                distinct = replace(column, codes=used_codes.astype(column.codes.dtype))
            encoded = self._encode(field, field_source, distinct)
            self._shared[field.place, field_source.table] = SharedEncoded(encoded, rows)
        return self._shared[field.place, field_source.table]

    def count_unknown(self, fields: Iterable[Field]) -> dict[str, tuple[int, int]]:
        """Count the unknown values, and all values, in each column of ids that was encoded."""
        counts = {}
        for field in fields:
            if not field.encoding.gives_ids:
                continue
            for field_source in field.field_sources:
                encoded = self._done.get((field.place, field_source.table))
                shared = self._shared.get((field.place, field_source.table))
                if encoded:
                    unknown, seen = self.backend.count_true_in_each(encoded.values == UNKNOWN, encoded.present)
                    counts[field_source.place] = unknown, seen
                elif shared:
                    unknown = shared.count(shared.distinct.values == UNKNOWN, self.backend)
                    counts[field_source.place] = unknown, shared.count(shared.distinct.present, self.backend)
        return counts

    def final(self, field: Field, table: str | None) -> Encoded:
        """Encode a table's rows as a batch has them."""
        return self._in_its_space(field, self.own(field, table))

    def _in_its_space(self, field: Field, encoded: Encoded) -> Encoded:
        if not field.space:
            return encoded
        ids = self.shifted(field, encoded.values)
        if not field.is_label:
            return replace(encoded, values=ids)
        known = encoded.values >= FIRST_ID
        return replace(encoded, values=self.backend.xp.where(known, ids.astype(np.int64), IGNORE), present=known)

    def shifted(self, field: Field, ids: Array) -> Array:
        """Move ids to the field's block. The special ones stay."""
        shift = self.ids(field).start - FIRST_ID
        return ids + (ids >= FIRST_ID) * np.int32(shift) if shift else ids

    def _encode(self, field: Field, field_source: FieldSource, column: AnyColumn) -> Encoded:
        backend = self.backend
        encoder = self.state.encoders[field.key]
        values = conversion.values_of(column)
        groups = conversion.groups_of(field_source, self.database)
        if isinstance(column, Versions):
            values = conversion.values_of(with_missing_row(values, backend))
        values = conversion.for_encoder(field_source, values, encoder, backend)
        if isinstance(encoder, GroupedEncoder) and groups is not None:
            encoded = encoder.encode_by(values, self._groups(field_source, column, groups, encoder), backend)
        else:
            with at(field_source.place):
                encoded = encoder.encode(values, backend)
        if isinstance(column, Versions) and encoded.offsets is not None:
            raise EventbatchError(
                f"{field_source.place}: a value as of the cut-off must give one id. Read it as of the event."
            )
        if not isinstance(column, Lists):
            return encoded

        # The items of all lists were encoded as one column. Now they are put back into their rows.
        shape = self.state.shapes[field.place]
        if isinstance(shape, int):
            return self._vectors(encoded, column, shape)
        if encoded.offsets is None:
            return Encoded(encoded.values, encoded.present, column.offsets, column.present)
        ids, offsets = with_missing_ids(encoded, backend)
        return Encoded(ids, ids != MISSING, offsets[column.offsets], column.present)

    def _groups(self, field_source: FieldSource, column: AnyColumn, groups: Column, encoder: GroupedEncoder) -> Column:
        with at(f"{field_source.place}.by"):
            if isinstance(column, Versions):
                raise EventbatchError("does not go with a value as of the cut-off. Read it as of the event.")
            groups = encoder.groups.convert(groups, self.backend)
        return groups.select(owners_of(column.offsets, self.backend)) if isinstance(column, Lists) else groups

    def _vectors(self, items: Encoded, column: Lists, size: int) -> Encoded:
        """A vector that lacks any of its numbers is missing as a whole."""
        xp = self.backend.xp
        # A row that has a list has exactly `size` items, and any other row has none.
        rows = xp.flatnonzero(column.present)
        values: Array = xp.zeros((len(column), size), items.values.dtype)
        values[rows] = items.values.reshape(len(rows), size)
        present = xp.zeros(len(column), np.bool_)
        present[rows] = True

        incomplete_rows = rows[xp.flatnonzero(~items.present) // size]
        incomplete_rows = incomplete_rows[run_starts(incomplete_rows, backend=self.backend)]
        values[incomplete_rows] = 0
        present[incomplete_rows] = False
        return Encoded(values, present)
