"""`candidates`: a list of items to rank for each sample, given in the samples or drawn by the loader.

`ranking/` builds the store. Negatives are drawn in `cpu_fallback/candidates.py` and `gpu/kernels/candidates.cu`.
"""

from collections.abc import Mapping
from typing import Literal, Self

import pydantic

from eventbatch.backend.array_types import Array
from eventbatch.encode.fields import Field
from eventbatch.errors import EventbatchError
from eventbatch.features.base import FeatureStore
from eventbatch.features.histories.key_lists import KeyLists
from eventbatch.features.histories.outputs import OutputBuilder
from eventbatch.features.inputs.base import BuildContext, CheckContext
from eventbatch.features.inputs.catalogue import NAME_THE_ITEMS, ItemInput
from eventbatch.features.inputs.fields import (
    Encodings,
    check_distinct_names,
    in_spaces,
    sample_fields,
    table_fields,
    used_as,
)
from eventbatch.features.inputs.whole_tables import key_field
from eventbatch.features.layouts import AnyLayout, Padded, Rows
from eventbatch.features.ranking.given import candidate_outputs, store_given_lists
from eventbatch.features.ranking.lists import ROWS_LAYOUT_ERROR, DrawnLists
from eventbatch.features.ranking.negative_pools import make_pool, popularity
from eventbatch.join.database import SAMPLES
from eventbatch.options import Count, Options, option_error


class Negatives(Options):
    """This says how to draw the wrong items in a list of candidates. A bare number stands for `{count: number}`."""

    count: Count
    """Each sample gets this many distinct negatives, or as many as exist at its cut-off."""
    by: Literal["uniform", "popularity"] = "uniform"
    """Items are drawn with equal chances, or in proportion to the `interactions` that the fit split can see."""
    exclude: Literal["target", "history"] = "target"
    """The sample's target is never drawn. With `history`, neither is an item that its entity met before the cut-off."""
    interactions: dict[str, str] = pydantic.Field(default_factory=dict)
    """This names tables of events, each with its column of items.

    They give an item's popularity, and an entity's history.
    """

    @pydantic.model_validator(mode="before")
    @classmethod
    def _spell_out(cls, negatives: object) -> object:
        return negatives if isinstance(negatives, Mapping | Negatives) else {"count": negatives}

    @pydantic.model_validator(mode="after")
    def _check_interactions(self) -> Self:
        is_needed = self.by == "popularity" or self.exclude == "history"
        if is_needed and not self.interactions:
            raise option_error(
                "interactions", "say which events name items, as in `interactions: {orders: product_id}`."
            )
        if self.interactions and not is_needed:
            raise option_error(
                "interactions", "applies only with `by: popularity` or `exclude: history`. Add one of them."
            )
        return self


class Candidates(ItemInput):
    """This input gives each sample a list of items to rank: a `given` one, or its targets among drawn `negatives`."""

    kind: Literal["candidates"] = "candidates"
    given: str | None = None
    """This column of the samples lists each one's candidates by key. Their order and repeats are kept."""
    sample: Encodings = pydantic.Field(default_factory=dict)
    """These fields read columns of the samples that hold a value for each `given` candidate."""
    negatives: Negatives | None = None
    """These wrong items are drawn anew in each epoch, and shuffled with the sample's targets."""
    layout: AnyLayout = Padded()
    """This says how the lists of a batch share a tensor: `padded` or `packed`."""

    @pydantic.model_validator(mode="after")
    def _check_source(self) -> Self:
        if (self.given is None) == (self.negatives is None):
            raise ValueError("give either `given` (a column of lists) or `negatives` (how many to draw).")
        if self.negatives:
            self._forbid(["sample"], "applies only to `given` lists. Put the items' fields under `items`.")
        if not self.items and (self.negatives or self.extras):
            raise option_error("items", NAME_THE_ITEMS)
        if isinstance(self.layout, Rows):
            raise option_error("layout", ROWS_LAYOUT_ERROR)
        check_distinct_names(table_fields("items", self.items) + sample_fields("sample", self.sample))
        return self

    def fields(self, name: str) -> list[Field]:
        place = f"inputs.{name}"
        fields = super().fields(name)
        fields += in_spaces(sample_fields(f"{place}.sample", self.sample), self.id_space)
        if self.negatives is None:
            assert self.given is not None
            return [*fields, key_field(f"{place}.given", self.given, SAMPLES, use="given")]
        counted = self.negatives.by == "popularity"
        for table, column in self.negatives.interactions.items():
            table_place = f"{place}.negatives.interactions.{table}"
            fields.append(key_field(table_place, column, table, use="interactions", counted=counted))
        return fields

    def check(self, name: str, context: CheckContext) -> None:
        super().check(name, context)
        if self.negatives:
            context.check_tables(f"inputs.{name}.negatives.interactions", self.negatives.interactions, timed=True)
            for table in self.negatives.interactions:
                if context.tables[table].sample_key:
                    raise option_error(
                        f"inputs.{name}.negatives.interactions.{table}",
                        "has a `sample_key`. Name a table of the events of the samples' own entity.",
                    )

    def check_before_fitting(self, name: str, context: BuildContext, fit_rows: Array) -> None:
        super().check_before_fitting(name, context, fit_rows)
        if not self.items or not len(fit_rows):
            return
        database = context.database
        for field in context.fields[name]:
            if field.use in ("given", "interactions"):
                keys = KeyLists.of_field(field, database)
                keys.check_any_match(self.items_table(database), database.backend, context.reducer)

    def given_keys(self, name: str, context: BuildContext) -> KeyLists:
        """Read each sample's list of candidates."""
        (field,) = used_as("given", context.fields[name])
        candidates = KeyLists.of_field(field, context.database)
        if not candidates.is_list:
            raise EventbatchError(f"{field.place}: {self.given!r} has one value a sample. Give each a list of keys.")
        return candidates

    def store_drawn(self, name: str, context: BuildContext, targets: KeyLists | None) -> DrawnLists:
        """Store what the negatives are drawn from. An `item` target calls this again, with its `targets`."""
        assert self.negatives
        database = context.database
        items = self.items_table(database)
        interactions = used_as("interactions", context.fields[name])
        excluded_history = interactions if self.negatives.exclude == "history" else []
        weights = popularity(interactions, items, context.encoders) if self.negatives.by == "popularity" else None
        pool, sizes = make_pool(items, weights, excluded_history, targets, self.negatives.count, database)
        return DrawnLists(name, self.layout, self._store_items(name, context), pool, sizes)

    def build(self, name: str, context: BuildContext) -> FeatureStore:
        if self.negatives:
            return FeatureStore({name: self.store_drawn(name, context, targets=None)})
        database = context.database
        candidates = self.given_keys(name, context)
        builder = OutputBuilder(("inputs", name), context.encoders, self.id_dtype)
        outputs = candidate_outputs(builder, used_as("values", context.fields[name]), candidates)
        items_table = self.items_table(database) if self.items else None
        items = self._store_items(name, context) if self.items else None
        lists = store_given_lists(name, self.layout, candidates, outputs, items_table, items, database)
        return FeatureStore({name: lists})
