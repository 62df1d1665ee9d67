"""Fit and find tuples of other fields' ids."""

from collections.abc import Sequence
from typing import cast

import numpy as np
import pyarrow as pa

from eventbatch.backend.columns import Codes
from eventbatch.backend.protocol import Array
from eventbatch.encodings.base import IdEncoder
from eventbatch.encodings.tuples import TupleEncoder, Tuples, Value
from eventbatch.encodings.vocabulary import given_values
from eventbatch.errors import EventbatchError, at
from eventbatch.fitting.encoding import Encoders
from eventbatch.pooling import pool
from eventbatch.special_ids import UNKNOWN
from eventbatch.store.fields import Field

ONE_OF_EACH = "and a tuple takes one id of each field. Use `vocabulary` or `hash` on single values."


class TupleKinds:
    """The members of each kind of tuple: of each table's events, or of the samples."""

    def __init__(self, kinds: dict[str | None, Sequence[Field]], encoders: Encoders) -> None:
        self._kinds, self._encoders = kinds, encoders
        self._width = max(map(len, kinds.values()))

    def member_ids(self, member: Field) -> Array:
        encoded = self._encoders.own(member, member.table)
        if encoded.edges is not None:
            raise EventbatchError(f"{member.place}: is a list, {ONE_OF_EACH}")
        return encoded.values

    def parts(self, table: str | None, ids: Sequence[Array]) -> list[Array]:
        xp, count = self._encoders.backend.xp, len(ids[0])
        kind = xp.full(count, list(self._kinds).index(table), np.int32)
        return [kind, *ids, *(xp.zeros(count, np.int32) for _ in range(self._width - len(ids)))]

    def fit(self, field: Field, seen: dict[str | None, Sequence[Array]]) -> TupleEncoder:
        """`seen` has each kind's member ids, for the rows that fitting sees."""
        backend, encoding, encoders = (
            self._encoders.backend,
            cast(Tuples, field.encoding),
            self._encoders.state.encoders,
        )
        if encoding.given is None:
            parts = zip(*(self.parts(table, ids) for table, ids in seen.items()), strict=True)
            tuples = pool().most_frequent(
                field.key, encoding, [backend.xp.concatenate(part) for part in parts], backend
            )
        else:
            with at(field.place):
                tuples = np.concatenate([self._given(table, rows) for table, rows in encoding.given.items()])
                if len(np.unique(tuples, axis=0)) < len(tuples):
                    raise EventbatchError("two of the given tuples have the same ids. Remove one.")
        kinds = [
            (table, tuple((member.name, cast(IdEncoder, encoders[member.key])) for member in members))
            for table, members in self._kinds.items()
        ]
        return TupleEncoder(pa.null(), tuples, tuple(kinds))

    def _given(self, table: str, rows: Sequence[Sequence[Value]]) -> np.ndarray:
        backend, ids = self._encoders.backend, []
        for number, member in enumerate(self._kinds[table]):
            encoder = self._encoders.state.encoders[member.key]
            values = given_values([row[number] for row in rows], Codes.missing(0, encoder.type, backend))
            ids.append(
                encoder.encode(encoder.convert(Codes(backend.xp.arange(len(rows)), values), backend), backend).values
            )
            if len(unknown := backend.xp.flatnonzero(ids[-1] == UNKNOWN)):
                raise EventbatchError(
                    f"the given {rows[int(unknown[0])][number]!r} is not in the vocabulary of {member.name!r}. "
                    "Give that field its `values` too."
                )
        return backend.download(backend.xp.stack(self.parts(table, ids), axis=1))
