"""`catalogue`: every item of a keyed table, for a model that scores them all."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Literal, Self

import numpy as np
import pydantic

from eventbatch.backend.array_types import Array
from eventbatch.backend.columns import Codes
from eventbatch.backend.event_ranges import NEVER
from eventbatch.encode.fields import Field
from eventbatch.features.base import FeatureStore
from eventbatch.features.histories.key_lists import KeyLists
from eventbatch.features.histories.lookup_outputs import store_lookup_fields
from eventbatch.features.histories.outputs import OutputBuilder
from eventbatch.features.histories.sample_outputs import store_sample_arrays
from eventbatch.features.inputs.base import BuildContext, CheckContext
from eventbatch.features.inputs.fields import check_distinct_names, in_spaces, table_fields, used_as
from eventbatch.features.inputs.whole_tables import (
    FieldsByTable,
    WholeTableInput,
    check_keyed,
    key_field,
    lookup_fields,
)
from eventbatch.features.ranking.items import Items, count_existing
from eventbatch.features.ranking.seen_items import store_seen
from eventbatch.join.database import Database
from eventbatch.join.lookup_tables import LookupName, LookupRequest, LookupTable
from eventbatch.join.table_options import Table
from eventbatch.options import option_error

NAME_THE_ITEMS = "name the table of items, as in `items: {products: {price: zscore}}`."

_NOT_OF_ITEMS = ("set", "count_each", "time_since_last")


class ItemInput(WholeTableInput):
    items: FieldsByTable = pydantic.Field(default_factory=dict)
    """This names one keyed table of items, with its fields.

    Tables of the items' events may follow, with aggregates such as last week's count.
    """

    @pydantic.model_validator(mode="after")
    def _check_one_table(self) -> Self:
        for table in self._item_events:
            if not self.items[table] or not all(encoding.aggregate for encoding in self.items[table].values()):
                raise option_error(
                    "items", "name one table, and after it only aggregates. Reach other tables through its `links`."
                )
        for table, fields in self.items.items():
            for name, encoding in fields.items():
                place = f"items.{table}.{name}.aggregate"
                if encoding.aggregate and table not in self._item_events:
                    raise option_error(place, "list the table of items first, and then their events with this field.")
                if encoding.aggregate in _NOT_OF_ITEMS:
                    raise option_error(place, f"items cannot have a `{encoding.aggregate}`. Use another aggregate.")
        check_distinct_names(table_fields("items", self.items))
        return self

    @property
    def _keyed_items(self) -> FieldsByTable:
        """The table of items with its fields, if there is one."""
        return dict(list(self.items.items())[:1])

    @property
    def _item_events(self) -> list[str]:
        return list(self.items)[1:]

    def lookup_tables(self, tables: Mapping[str, Table]) -> list[LookupRequest]:
        requests = [LookupRequest(table, "items") for table in self._keyed_items]
        return requests + [LookupRequest(table, "events") for table in self._item_events]

    def items_table(self, database: Database) -> LookupTable:
        (table,) = self._keyed_items
        return database.lookup_tables[table, "items"]

    def fields(self, name: str) -> list[Field]:
        fields = lookup_fields(f"inputs.{name}.items", self.items, "items")
        for table in self._keyed_items:
            # An aggregate becomes one more column of the items.
            sources = [replace(field.field_sources[0], table=table) for field in fields]
            fields = [replace(f, table=table, field_sources=(s,)) for f, s in zip(fields, sources, strict=True)]
        return in_spaces(fields, self.id_space)

    def check(self, name: str, context: CheckContext) -> None:
        self._check_lookup_fields(f"inputs.{name}.items", self.items, name, context)
        for table in self._keyed_items:
            check_keyed(f"inputs.{name}.items.{table}", table, context)
        for table in self._item_events:
            if len(context.tables[table].entity_columns) > 1:
                raise option_error(f"inputs.{name}.items.{table}", "needs the item alone as its `entity`.")

    def check_before_fitting(self, name: str, context: BuildContext, fit_rows: Array) -> None:
        database = context.database
        for table in self._item_events if len(fit_rows) else ():
            keys = database.lookup_tables[table, "events"].keys
            column = Codes(database.backend.xp.arange(len(keys)), keys)
            entities = KeyLists.of_single_keys(f"inputs.{name}.items.{table}", column, database.backend)
            entities.check_any_match(self.items_table(database), database.backend, context.reducer)

    def reachable_until(self, name: str, context: BuildContext, sample_rows: Array) -> dict[LookupName, Array]:
        """Any sample may be given any item that exists, so the latest sample decides for all rows."""
        if not self.items:
            return {}
        database, backend = context.database, context.database.backend
        items = self.items_table(database)
        own_latest = int(database.latest_visible_until[sample_rows].max()) if len(sample_rows) else NEVER
        latest = context.reducer.largest("latest cut-off of fitting", own_latest)
        if not context.reducer.fits_on_whole_tables:
            latest = NEVER
        visible_until = backend.xp.full(len(items.rows), latest, np.int64)
        return {(items.table, "items"): items.seen_at(visible_until, backend)}

    def _store_items(self, name: str, context: BuildContext) -> Items:
        table = self.items_table(context.database)
        builder = OutputBuilder(("inputs", name), context.encoders, self.id_dtype)
        fields = used_as("items", context.fields[name])
        stored = store_lookup_fields(builder, fields, table.rows, with_source_rows="source_rows" in self.extras)
        return Items(table.keys, stored, table.visible_from, context.database.cutoff_margin)


class Catalogue(ItemInput):
    """This input stands for all items, so that a model can rank every one.

    A batch says only how many items exist at each sample's cut-off. `Dataset.catalogue` has their fields.
    """

    kind: Literal["catalogue"] = "catalogue"
    seen: dict[str, str] = pydantic.Field(default_factory=dict)
    """This names tables of events, each with its column of items.

    A batch then lists the items that each sample has seen in them.
    """

    @pydantic.model_validator(mode="after")
    def _check_items(self) -> Self:
        if not self.items:
            raise option_error("items", NAME_THE_ITEMS)
        return self

    def fields(self, name: str) -> list[Field]:
        place = f"inputs.{name}.seen"
        seen = [key_field(f"{place}.{table}", column, table, use="seen") for table, column in self.seen.items()]
        return super().fields(name) + seen

    def check(self, name: str, context: CheckContext) -> None:
        super().check(name, context)
        context.check_tables(f"inputs.{name}.seen", self.seen, timed=True)
        context.check_one_key(f"inputs.{name}.seen", self.seen)

    def check_before_fitting(self, name: str, context: BuildContext, fit_rows: Array) -> None:
        super().check_before_fitting(name, context, fit_rows)
        database = context.database
        for field in used_as("seen", context.fields[name]) if len(fit_rows) else ():
            KeyLists.of_field(field, database).check_any_match(
                self.items_table(database), database.backend, context.reducer
            )

    def build(self, name: str, context: BuildContext) -> FeatureStore:
        database, table = context.database, self.items_table(context.database)
        store = FeatureStore({name: self._store_items(name, context)})
        if self.seen:
            seen = store_seen(("inputs", name, "seen"), used_as("seen", context.fields[name]), table, database)
            store |= FeatureStore({f"{name}.seen": seen})
        return store | store_sample_arrays(("inputs", name), lengths=count_existing(table, database))
