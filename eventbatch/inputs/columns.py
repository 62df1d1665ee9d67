"""`columns`: one tensor for each field, of a sample's events, of its entity, or of its own row."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, Self

import numpy as np
import pydantic

from eventbatch.backend.stores import EventStore, Objective, StoredColumn
from eventbatch.encodings.base import IdEncoder
from eventbatch.encodings.id_space import IdSpace
from eventbatch.inputs.base import Encodings, EncodingsByTable, Input
from eventbatch.options import refusal
from eventbatch.store.built import Built, store_field
from eventbatch.store.database import SAMPLES, Database
from eventbatch.store.fields import Field, FittedField

_HISTORY_KEYS = ("max_events", "keep", "order", "layout", "extras")


class Columns(Input):
    """Each field that gives ids has an id space of its own."""

    kind: Literal["columns"] = "columns"
    entity: EncodingsByTable = pydantic.Field(default_factory=dict)
    """Fields by keyed table."""
    sample: Encodings = pydantic.Field(default_factory=dict)
    """Fields of the samples table."""

    @pydantic.model_validator(mode="after")
    def _check_fields(self) -> Self:
        if bool(self.events) == bool(self.entity or self.sample):
            raise ValueError("give either `events` (a value for each event), or `entity` or `sample` (one a sample).")
        for key in () if self.events else _HISTORY_KEYS:
            if getattr(self, key) != Columns.model_fields[key].default:
                raise refusal(key, "applies only to `events`. Remove it.")
        seen: Encodings = {}
        sections = {f"events.{table}": fields for table, fields in self.events.items()}
        sections |= {f"entity.{table}": fields for table, fields in self.entity.items()} | {"sample": self.sample}
        for section, fields in sections.items():
            for field, encoding in fields.items():
                if field in seen and not (self.events and seen[field].settings() == encoding.settings()):
                    raise refusal(
                        f"{section}.{field}",
                        "this name is used above. Only event tables can share a field, and with equal encodings. "
                        "To keep the two apart, rename one and give it a `column`.",
                    )
                seen[field] = encoding
        return self

    def keyed_tables(self) -> list[str]:
        return list(self.entity)

    def fields(self, name: str) -> list[Field]:
        merged: dict[str, Field] = {}
        for field in self._table_fields(name, "events", self.events) + self._table_fields(name, "entity", self.entity):
            first = merged.get(field.name)
            merged[field.name] = replace(first, origins=first.origins + field.origins) if first else field
        own = [Field.of(f"inputs.{name}.sample.{key}", key, encoding, SAMPLES) for key, encoding in self.sample.items()]
        return [*merged.values(), *own]

    def build(self, name: str, fields: Sequence[FittedField], objective: Objective | None, database: Database) -> Built:
        backend, address = database.backend, ("inputs", name)
        spaces: dict[str | None, IdSpace] = {
            fitted.field.name: IdSpace([(fitted.field.table, fitted.field.name, fitted.encoder)])
            for fitted in fields
            if isinstance(fitted.encoder, IdEncoder)
        }
        stored = []
        if not self.events:
            for fitted in fields:
                ((table, column),) = fitted.columns.items()
                rows = None if table is None else database.rows_of_samples(table)
                parts = [column] if table is None else [column, fitted.missing(1, backend)]
                stored += store_field(address, fitted, parts, rows, self.id_dtype, backend)
            return Built(sample_columns=stored, id_spaces=spaces)

        timeline = self._timeline(database)
        counts = {table: len(database.tables[table].entities) for table in self.events}
        for fitted in fields:
            parts = [
                fitted.columns[t] if t in fitted.columns else fitted.missing(n, backend) for t, n in counts.items()
            ]
            stored += store_field(address, fitted, parts, timeline.rows, self.id_dtype, backend)
        narrow = np.min_scalar_type(len(counts))
        tables = backend.xp.concatenate([backend.xp.full(n, index, narrow) for index, n in enumerate(counts.values())])
        stored.append(StoredColumn((*address, "table"), backend.keep(tables[timeline.rows]), np.dtype(self.id_dtype)))
        lengths = backend.download(timeline.stops - timeline.starts)
        return Built(EventStore(address, backend.keep(timeline.starts), lengths, tuple(stored)), id_spaces=spaces)
