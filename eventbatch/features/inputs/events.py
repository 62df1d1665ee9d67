"""`EventInput`: the base of the inputs that can hold a history of their sample's entity."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import ClassVar, Self, cast

import numpy as np

from eventbatch.backend.array_types import Array
from eventbatch.encode.encodings.base import Encoded
from eventbatch.encode.encodings.time_fields import Gap
from eventbatch.encode.fields import Field
from eventbatch.errors import choices
from eventbatch.features.base import FeatureStore
from eventbatch.features.histories.event_dropout import EventDropout
from eventbatch.features.histories.history import InputHistory
from eventbatch.features.histories.output_layout import GroupLayout, HistorySizes
from eventbatch.features.histories.selection import Selection
from eventbatch.features.histories.timeline import Timeline
from eventbatch.features.inputs.base import BuildContext, CheckContext, Input
from eventbatch.features.inputs.event_choice import EventChoice
from eventbatch.features.inputs.fields import used_as
from eventbatch.features.layouts import AnyLayout, Padded
from eventbatch.features.memory_costs import Cost, Sizes, cost_of_fields
from eventbatch.options import option_error

_BYTES_OF_A_TILE = 90
_BYTES_OF_A_TILE_IN_EACH_INPUT = 25
_BYTES_OF_A_TIME_DELTA = 40


class EventInput(Input, EventChoice):
    layout: AnyLayout = Padded()
    """This says how the histories of a batch share a tensor."""

    possible_extras: ClassVar[tuple[str, ...]] = ("position_ids", *Input.possible_extras)

    @property
    def has_history(self) -> bool:
        return bool(self.events)

    @property
    def event_tables(self) -> list[str]:
        return list(self.events)

    @property
    def _timeline_tables(self) -> list[str]:
        return list(self.events)

    @property
    def _layout_extras(self) -> frozenset[str]:
        """Those of the `extras` that describe slots, and so come with the layout's own tensors."""
        return frozenset(self.extras) & {"position_ids"}

    def chooser(self, inputs: Mapping[str, Input]) -> "EventInput":
        """Return the input whose keys choose its events: its leader, or itself."""
        return self if self.leader is None else cast(EventInput, inputs[self.leader])

    def for_inference(self) -> Self:
        return self.model_copy(update={"keep": "last" if self._has_random_window else self.keep, "dropout": 0})

    def check(self, name: str, context: CheckContext) -> None:
        place = f"inputs.{name}"
        context.check_tables(f"{place}.events", self.events, timed=True)
        context.check_one_key(f"{place}.events", self.events)
        timed = [table for table in self._timeline_tables if context.tables[table].has_events]
        for table in self.limits:
            if table not in timed:
                raise option_error(f"{place}.limits.{table}", f"this input has no such events {choices(table, timed)}")
        if self.window and not context.has_cutoffs:
            raise option_error(
                f"{place}.window", "counts back from the cut-off, and the samples have no `time`. Add one."
            )
        table_count = len(self.chooser(context.inputs).events)
        for field in used_as("values", context.fields[name]):
            if isinstance(field.time_delta, Gap) and len(field.field_sources) < table_count:
                raise option_error(field.place, "a gap runs across tables. List it under each table of the history.")

    def memory_cost(self, fields: Sequence[Field], inputs: Mapping[str, Input], sizes: Sizes) -> Cost:
        chooser = self.chooser(inputs)
        has_groups = any(map(sizes.has_groups, chooser.events))
        cost = cost_of_fields(used_as("values", fields), sizes, stays_shared=bool(self.events) and not has_groups)
        cost += cost_of_fields([field for field in fields if field.use != "values"], sizes)
        if self.stride:
            tiles = sizes.over_samples(self.event_tables, self.window, self._tiles_beyond_first)
            cost += Cost(held=tiles * (_BYTES_OF_A_TILE + _BYTES_OF_A_TILE_IN_EACH_INPUT * len(inputs)))
        if any(field.time_delta and field.encoding.learns for field in fields):
            # Ages and gaps are fitted on every kept event of every sample.
            events = sizes.over_samples(chooser.event_tables, chooser.window, chooser.count_kept_events)
            cost += Cost(working=events * _BYTES_OF_A_TIME_DELTA)
        return cost

    def count_kept_events(self, lengths: np.ndarray) -> np.ndarray:
        """Return the most events that samples keep, over all their tiles, of histories with these lengths."""
        caps = [self.max_events, self._caps().max_tokens]
        if self.limits.keys() >= self.events.keys():
            caps.append(sum(self.limits.values()))
        kept = lengths
        for cap in filter(None, caps):
            kept = np.minimum(kept, cap)
        return np.asarray(kept * (1 + self._tiles_beyond_first(lengths)))

    def _tiles_beyond_first(self, lengths: np.ndarray) -> np.ndarray:
        if not self.stride or not self.max_events:
            return np.zeros_like(lengths)
        return np.asarray(-(-np.maximum(lengths - self.max_events, 0) // self.stride))

    def select(self, name: str, context: BuildContext) -> Selection | None:
        if self.leader is not None:
            return context.selections[self.leader]
        if not self.has_history:
            return None
        selection = self._located(name, context)
        selection = self._add_tokens(name, selection, context)
        if self.dropout:
            selection = replace(selection, dropout=EventDropout(self.dropout, name))
        return self._clip(selection, context.database)

    def count_tiles(self, name: str, context: BuildContext) -> Array:
        """For each sample, count the tiles that `stride` cuts its history into. Each tile becomes a sample."""
        assert self.stride
        assert self.max_events
        backend = context.database.backend
        event_counts = backend.as_working(self._located(name, context).event_ranges.counts)
        beyond_first_tile = backend.xp.maximum(event_counts - self.max_events, 0)
        tile_counts: Array = 1 + (beyond_first_tile + self.stride - 1) // self.stride
        return tile_counts

    def encoded(self, name: str, context: BuildContext, field: Field, table: str | None) -> Encoded:
        """Encode one of its fields in a table. Ids count as if the field had a space of its own."""
        return context.encoders.own(field, table)

    def _located(self, name: str, context: BuildContext) -> Selection:
        return self._locate(self._timeline(name, context), self._owners(context), context.database)

    def _timeline(self, name: str, context: BuildContext) -> Timeline:
        return context.timeline(tuple(self.events))

    def _owners(self, context: BuildContext) -> Array:
        return context.database.sample_entities(self._timeline_tables[0])

    def _add_tokens(self, name: str, selection: Selection, context: BuildContext) -> Selection:
        """Add what `max_tokens` goes by, if the input has tokens."""
        return selection

    def _store_history(self, name: str, context: BuildContext, groups: Sequence[GroupLayout]) -> FeatureStore:
        selection = context.selections[name]
        is_redrawn = selection.draws or selection.dropout or selection.caps_beside_mask
        history = InputHistory(
            name,
            self.layout,
            selection.event_ranges,
            HistorySizes.measure(selection.event_ranges, groups, context.database.backend),
            tuple(groups),
            selection.draws,
            sample_keys=context.database.sample_keys if is_redrawn else None,
            dropout=selection.dropout,
            caps_beside_mask=selection.caps_beside_mask,
            is_leading=bool(self.events) and self.leader is None,
        )
        return FeatureStore({name: history})


def event_inputs(inputs: Mapping[str, Input]) -> dict[str, EventInput]:
    """Leave out the graphs, candidates and catalogues."""
    return {name: part for name, part in inputs.items() if isinstance(part, EventInput)}
