"""What every input kind offers, and the options for a history of events."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal

import pydantic

from eventbatch.backend.stores import Objective
from eventbatch.encodings import AnyEncoding
from eventbatch.layouts import AnyLayout, Padded
from eventbatch.options import Count, Options
from eventbatch.store.built import Built
from eventbatch.store.database import Database
from eventbatch.store.fields import Field, FittedField
from eventbatch.store.timeline import Timeline

Encodings = dict[str, AnyEncoding]
EncodingsByTable = dict[str, Annotated[Encodings, pydantic.Field(min_length=1)]]


class Input(Options):
    kind: str
    events: EncodingsByTable = pydantic.Field(default_factory=dict)
    """Fields by table. At equal times, an earlier table's events come first."""
    max_events: Count | None = None
    keep: Literal["last", "first"] = "last"
    order: Literal["ascending", "descending"] = "ascending"
    layout: AnyLayout = Padded()
    extras: tuple[Literal["position_ids"], ...] = ()
    id_dtype: Literal["int64", "int32"] = "int64"

    takes_objective: ClassVar[bool] = False

    @abstractmethod
    def fields(self, name: str) -> list[Field]:
        """List the fields of the input called `name`."""

    @abstractmethod
    def build(self, name: str, fields: Sequence[FittedField], objective: Objective | None, database: Database) -> Built:
        """Encode the fields, and store them as the batch kernels read them."""

    def keyed_tables(self) -> list[str]:
        return []

    def _table_fields(self, name: str, section: str, tables: EncodingsByTable) -> list[Field]:
        return [
            Field.of(f"inputs.{name}.{section}.{table}.{field}", field, encoding, table)
            for table, fields in tables.items()
            for field, encoding in fields.items()
        ]

    def _timeline(self, database: Database) -> Timeline:
        timeline = database.timeline(list(self.events))
        if self.max_events:
            timeline = timeline.limited(self.max_events, database.backend, keep_last=self.keep == "last")
        return timeline.reversed() if self.order == "descending" else timeline
