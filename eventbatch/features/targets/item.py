"""`item`: which of an input's candidates, or which row of its catalogue, is the right one."""

from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar, Literal, Self, cast

import pydantic

from eventbatch.backend.array_types import Array
from eventbatch.backend.output_groups import Output
from eventbatch.backend.sources import Stored
from eventbatch.backend.special_ids import IGNORE
from eventbatch.encode.encodings.base import Encoded
from eventbatch.encode.fields import Field
from eventbatch.features.base import FeatureStore, StoredFeature
from eventbatch.features.histories.key_lists import KeyLists
from eventbatch.features.histories.outputs import BOOL, OutputBuilder
from eventbatch.features.histories.sample_outputs import store_encoded_rows, store_sample_arrays
from eventbatch.features.inputs.base import BuildContext, CheckContext
from eventbatch.features.inputs.candidates import Candidates
from eventbatch.features.inputs.catalogue import ItemInput
from eventbatch.features.inputs.whole_tables import key_field
from eventbatch.features.ranking.given import find_hits
from eventbatch.features.ranking.items import find_existing
from eventbatch.features.ranking.lists import GivenLists
from eventbatch.features.targets.future import SampleTarget
from eventbatch.join.database import SAMPLES
from eventbatch.options import option_error

_OF_KEYS = ("first", "last", "mode", "set", "next_basket")


class Item(SampleTarget):
    """This target gives the right item's place among a sample's candidates, or its row of a catalogue.

    An item that is missing, unknown or not there yet at the cut-off is -100, and not `present`.
    """

    kind: Literal["item"] = "item"
    input: str
    """This names the input of kind `candidates` or `catalogue` that holds the items."""
    column: str
    """This column of the samples, or of the `table`, holds the right item's key, or a list of keys."""

    changes_input: ClassVar[bool] = True

    @pydantic.model_validator(mode="after")
    def _check_keys(self) -> Self:
        self._check_source()
        if self.aggregate not in (None, *_OF_KEYS):
            raise option_error("aggregate", f"`{self.aggregate}` gives no key. Use one of {', '.join(_OF_KEYS)}.")
        aggregate = self._aggregate(self.column)
        if aggregate:
            aggregate.check()
        return self

    def fields(self, name: str) -> list[Field]:
        field = replace(key_field(f"targets.{name}.column", self.column, SAMPLES, use="values"), is_label=True)
        return [self._sourced(field, self._aggregate(self.column))]

    def check(self, name: str, context: CheckContext) -> None:
        place = f"targets.{name}.input"
        context.named_input(place, self.input, ItemInput, lambda _: True, "of candidates or a catalogue")
        super().check(name, context)

    def check_before_fitting(self, name: str, context: BuildContext, fit_rows: Array) -> None:
        database = context.database
        item_input = cast(ItemInput, context.inputs[self.input])
        if item_input.items and len(fit_rows):
            targets = KeyLists.of_field(context.fields[name][0], database)
            targets.check_any_match(item_input.items_table(database), database.backend, context.reducer)

    def build(self, name: str, context: BuildContext, built: Mapping[str, StoredFeature]) -> FeatureStore:
        item_input = context.inputs[self.input]
        targets = KeyLists.of_field(context.fields[name][0], context.database)
        builder = OutputBuilder(("targets", name), context.encoders, by_name=False)
        if not isinstance(item_input, Candidates):
            store = self._in_catalogue(name, context, targets, builder)
        elif item_input.negatives:
            store = self._among_drawn(name, context, targets, item_input)
        else:
            store = self._among_given(name, context, targets, item_input, cast(GivenLists, built[self.input]))
        return store | self._has_label(builder, context.fields[name])

    def _in_catalogue(
        self, name: str, context: BuildContext, targets: KeyLists, builder: OutputBuilder
    ) -> FeatureStore:
        database, xp = context.database, context.database.backend.xp
        items = cast(ItemInput, context.inputs[self.input]).items_table(database)
        rows = find_existing(targets, items, database)  # [keys]
        offsets = targets.offsets if targets.is_list else None
        labels = Encoded(xp.where(rows < 0, IGNORE, rows), rows >= 0, offsets)
        return store_encoded_rows(builder, context.fields[name][0], labels, xp.arange(len(database.samples)))

    def _among_drawn(self, name: str, context: BuildContext, targets: KeyLists, candidates: Candidates) -> FeatureStore:
        """Store only `present`. The kernel that shuffles a list makes `values` and `hits`."""
        drawn = replace(candidates.store_drawn(self.input, context, targets), target=name)
        offsets = context.database.backend.as_working(drawn.pool.target_offsets)  # [samples + 1]
        has_target = offsets[1:] > offsets[:-1]
        return FeatureStore({self.input: drawn}) | store_sample_arrays(("targets", name), present=has_target)

    def _among_given(
        self, name: str, context: BuildContext, targets: KeyLists, candidates: Candidates, lists: GivenLists
    ) -> FeatureStore:
        database = context.database
        batch_key = ("targets", name)
        items = candidates.items_table(database) if candidates.items else None
        hits, first_hits = find_hits(candidates.given_keys(self.input, context), targets, items, database)
        lists = lists.with_outputs([Output((*batch_key, "hits"), Stored(hits), BOOL)])
        values = database.backend.xp.where(first_hits < 0, IGNORE, first_hits)
        labels = store_sample_arrays(batch_key, values=values, present=first_hits >= 0)
        return FeatureStore({self.input: lists}) | labels
