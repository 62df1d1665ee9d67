"""`tokens`: one stream of ids for each sample, with a token for each field of each event."""

from collections.abc import Sequence
from typing import ClassVar, Literal, Self, cast

import numpy as np
import pydantic

from eventbatch.backend.protocol import Array, Backend
from eventbatch.backend.stores import Objective, TokenStore
from eventbatch.encodings.base import IdEncoder
from eventbatch.encodings.id_space import IdSpace
from eventbatch.errors import at
from eventbatch.inputs.base import Input
from eventbatch.options import refusal
from eventbatch.store.built import Built
from eventbatch.store.database import Database
from eventbatch.store.fields import Field, FittedField
from eventbatch.store.timeline import edges_of

_MOST_FIELDS = 2**16


class _Interleaver:
    """Puts tables' tokens in the order of a timeline. A table's tokens come as a matrix [rows, fields]."""

    def __init__(self, shapes: Sequence[tuple[int, int]], rows: Array, backend: Backend) -> None:
        xp = self._xp = backend.xp
        self._rows, self._width = rows, shapes[0][1]
        self._edges = self._sources = None
        if any(width != self._width for _, width in shapes):
            widths = xp.concatenate([xp.full(count, width, np.int64) for count, width in shapes])
            self._edges = edges_of(widths[rows], backend)
            shifts = edges_of(widths, backend)[rows] - self._edges[:-1]
            self._sources = xp.repeat(shifts, widths[rows]) + xp.arange(int(self._edges[-1]))

    def first_tokens(self, events: Array) -> Array:
        return events * self._width if self._edges is None else self._edges[events]

    def __call__(self, matrices: Sequence[Array]) -> Array:
        if self._sources is None:
            return self._xp.take(self._xp.concatenate(matrices), self._rows, axis=0).ravel()
        return self._xp.concatenate([matrix.ravel() for matrix in matrices])[self._sources]


class Tokens(Input):
    """All fields share one id space, with a block for each (table, field)."""

    kind: Literal["tokens"] = "tokens"

    takes_objective: ClassVar[bool] = True

    @pydantic.model_validator(mode="after")
    def _check_fields(self) -> Self:
        if not 0 < sum(map(len, self.events.values())) <= _MOST_FIELDS:
            raise refusal("events", f"name at least one table, and at most {_MOST_FIELDS:,} fields.")
        for table, fields in self.events.items():
            for field, encoding in fields.items():
                if not encoding.gives_ids:
                    raise refusal(
                        f"events.{table}.{field}",
                        f"`{encoding.kind}` gives numbers, and tokens are ids. "
                        "Use `buckets` or `vocabulary`, or an input of kind `columns`.",
                    )
        return self

    def fields(self, name: str) -> list[Field]:
        return self._table_fields(name, "events", self.events)

    def build(self, name: str, fields: Sequence[FittedField], objective: Objective | None, database: Database) -> Built:
        backend, timeline = database.backend, self._timeline(database)
        xp = backend.xp
        encoders = [cast(IdEncoder, fitted.encoder) for fitted in fields]
        with at(f"inputs.{name}"):
            space = IdSpace([(f.field.table, f.field.name, e) for f, e in zip(fields, encoders, strict=True)])
        numbers = {table: [n for n, f in enumerate(fields) if f.field.table == table] for table in self.events}
        counts = {table: len(database.tables[table].entities) for table in self.events}
        interleave = _Interleaver([(counts[t], len(numbers[t])) for t in self.events], timeline.rows, backend)

        def encoded(table: str) -> Array:
            ids = [encoders[n].ids(fields[n].columns[table], space.firsts[n], backend) for n in numbers[table]]
            return xp.stack(ids, axis=1)

        def tags(by_table: dict[str, Sequence[int]]) -> Array:
            columns = [[xp.full(counts[table], tag, np.uint16) for tag in row] for table, row in by_table.items()]
            return backend.keep(interleave([xp.stack(table, axis=1) for table in columns]))

        starts = interleave.first_tokens(timeline.starts)
        lengths = interleave.first_tokens(timeline.stops) - starts
        masking = objective.masking if objective else None
        if objective and not masking:
            lengths = xp.maximum(lengths - 1, 0)
        places = {table: range(len(row)) for table, row in numbers.items()}
        store = TokenStore(
            address=("inputs", name),
            starts=backend.keep(starts),
            lengths=backend.download(lengths),
            ids=backend.keep(interleave([encoded(table) for table in self.events])),
            dtype=np.dtype(self.id_dtype),
            objective=objective,
            sample_keys=backend.keep(database.sample_keys) if masking else None,
            places=tags({**places}) if masking and masking.event_threshold else None,
            fields=tags({**numbers}) if masking and masking.field_threshold else None,
        )
        return Built(histories=store, id_spaces={None: space})
