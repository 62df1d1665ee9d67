"""`Selection`: the events that an input keeps for each sample."""

from collections.abc import Sequence
from dataclasses import dataclass

from eventbatch.backend.array_types import Array
from eventbatch.backend.event_ranges import UNDATED, EventRanges
from eventbatch.encode.fields import Field
from eventbatch.features.histories.clipping import Caps, Draw
from eventbatch.features.histories.event_dropout import EventDropout
from eventbatch.features.histories.item_order import ItemOrder
from eventbatch.features.histories.timeline import Timeline


@dataclass(frozen=True)
class SelectedTokens:
    """The tokens of a timeline's events. `fields` and `ids` have an element for each of the order's columns."""

    order: ItemOrder
    fields: Sequence[Field]
    ids: Sequence[Array]
    """Each field's ids, as if it had an id space of its own. The shared space is laid out only later."""

    @property
    def gap_field(self) -> Field | None:
        """The field of the gap tokens, if the input has them."""
        return self.fields[-1] if self.order.event_items.gap_rule else None


@dataclass(frozen=True)
class Selection:
    """A timeline, and each sample's events in it. An input's followers and targets are built on the same selection."""

    timeline: Timeline
    event_ranges: EventRanges
    draws: tuple[Draw, ...] = ()
    """What shortens the ranges further in each epoch."""
    tokens: SelectedTokens | None = None
    dropout: EventDropout | None = None
    caps_beside_mask: Caps | None = None
    """With `append_mask`, the caps of evaluation."""

    def times_of(self, field: Field) -> Array:
        """Return the events' times, with UNDATED for the events of tables that lack the field."""
        timeline = self.timeline
        has_field = [int(field.field_source(events.table) is not None) for events in timeline.tables]
        if all(has_field):
            return timeline.times
        return timeline.backend.xp.where(timeline.tag_events(has_field) > 0, timeline.times, UNDATED)
