"""The options that say which of its visible events a sample keeps, and the two steps that apply them.

`_locate` applies the cut-off, `window` and `limits`. `_clip` then applies `max_events`, `max_tokens` and `stride`. An
input of tokens counts its events' tokens between the two.
"""

from dataclasses import replace
from typing import Annotated, Literal, Self

import pydantic

from eventbatch.backend.array_types import Array
from eventbatch.backend.event_ranges import EventRanges
from eventbatch.features.histories.clipping import Caps, EvenWindow, RandomWindow
from eventbatch.features.histories.locator import Locator, reverse_ranges, with_ties
from eventbatch.features.histories.selection import Selection
from eventbatch.features.histories.slices import Slices, narrow_ranges
from eventbatch.features.histories.timeline import Timeline
from eventbatch.features.inputs.fields import EncodingsByTable
from eventbatch.join.database import Database
from eventbatch.join.own_rows import ranks_of
from eventbatch.options import Count, Options, option_error
from eventbatch.read.durations import Duration, on_clock

CHOICE_KEYS = ("window", "limits", "max_events", "keep", "stride", "order", "dropout")

DropoutRate = Annotated[float, pydantic.Field(ge=0, lt=1)]

_RANDOM_WINDOWS: dict[str, type[RandomWindow | EvenWindow]] = {"random": RandomWindow, "even": EvenWindow}


class EventChoice(Options):
    events: EncodingsByTable = pydantic.Field(default_factory=dict)
    """For each table of events, this maps the names of fields to their encodings.

    At equal times, an earlier table's events come first.
    """
    window: Duration | None = None
    """Only the events of this much time before the cut-off are kept. By default the whole history is."""
    limits: dict[str, Count] = pydantic.Field(default_factory=dict)
    """At most this many events of each named table are kept, so that a busy table does not crowd out the others."""
    max_events: Count | None = None
    """At most this many events are kept. By default all are."""
    keep: Literal["last", "first", "random", "even"] = "last"
    """A history that is too long keeps its `last` or `first` events, or a run that is drawn anew in each epoch.

    A `random` run is always full. An `even` run may be shorter at the ends, so that all events are equally likely.
    """
    stride: Count | None = None
    """Each sample becomes several, with runs of `max_events` that start this many events apart and cover its history.
    """
    order: Literal["ascending", "descending", "fields"] = "ascending"
    """The oldest event comes first under `ascending`, and the newest under `descending`.

    With `fields`, the tokens of an `entity` go by field and then by time.
    """
    dropout: DropoutRate = 0
    """Each epoch leaves out each kept event with this chance. At least one event stays."""

    @property
    def _has_random_window(self) -> bool:
        return self.keep in _RANDOM_WINDOWS

    @pydantic.model_validator(mode="after")
    def _check_choice(self) -> Self:
        if self.stride and (self._has_random_window or self.stride > (self.max_events or 0)):
            raise option_error("stride", "needs a `max_events` of at least itself, and `keep` last or first.")
        if self._has_random_window and not self._caps().max_events and not self._caps().max_tokens:
            raise option_error("keep", "a random window needs a size. Add `max_events`.")
        if self.order == "fields" and self.events:
            raise option_error("order", "`fields` is for the tokens of an `entity`. Use `ascending` or `descending`.")
        return self

    def _caps(self) -> Caps:
        return Caps(self.max_events, is_descending=self.order == "descending")

    def _locate(self, timeline: Timeline, owners: Array, database: Database) -> Selection:
        """Apply the cut-off, `window` and `limits`. `owners` has each sample's owner in the timeline."""
        window = None if self.window is None else on_clock(self.window, database.clock)
        source_of_table, limits = self._sources(timeline, database)
        visible_ties, ties = database.visible_ties, None
        if visible_ties and any(events.table == visible_ties.table for events in timeline.tables):
            ranks = ranks_of(database.tables[visible_ties.table], database.backend)
            timeline, ties = with_ties(timeline, visible_ties, ranks, source_of_table)
        locator = Locator(timeline, owners, database.visible_until, window, self.keep != "first", ties)
        event_ranges = locator.locate(source_of_table, limits)
        if self.order == "descending":
            timeline = timeline.reversed()
            event_ranges = reverse_ranges(event_ranges, timeline)
        return Selection(timeline, event_ranges)

    def _sources(self, timeline: Timeline, database: Database) -> tuple[list[int], list[int | None]]:
        """Group the timeline's tables into sources. Return each table's source, and each source's limit.

        A table with a limit is a source of its own. With `order: fields` the timeline is not sorted by time across
        tables, so each table with a time is one too. So is a table whose ties the samples see, as its range ends later
        than the others'. All other tables share one source.
        """
        overall_limit = self.max_events if not self._has_random_window and not self.stride else None
        source_of_table = []
        limits: dict[int | None, int | None] = {}  # By the number of the source's table, or None for the shared one.
        for number, events in enumerate(timeline.tables):
            own_limit = self.limits.get(events.table or "")
            is_dated = events.table is not None and database.tables[events.table].times is not None
            shows_ties = database.visible_ties is not None and database.visible_ties.table == events.table
            stands_alone = own_limit or shows_ties or (self.order == "fields" and is_dated)
            key = number if stands_alone else None
            limits[key] = min((limit for limit in (own_limit, overall_limit) if limit), default=None)
            source_of_table.append(list(limits).index(key))
        return source_of_table, list(limits.values())

    def _has_too_many_events(self, event_ranges: EventRanges, database: Database) -> bool:
        if not self.max_events:
            return False
        if event_ranges.merged_ranges is None and not self.stride:
            # There is one source, and `max_events` was its limit.
            return False
        return database.backend.count_true(database.backend.as_working(event_ranges.counts) > self.max_events) > 0

    def _caps_of(self, selection: Selection) -> Caps:
        """Return the caps, with the sizes of the selection's events if they have tokens."""
        if selection.tokens:
            return replace(self._caps(), event_tokens=selection.tokens.order.event_items)
        return self._caps()

    def _clip(self, selection: Selection, database: Database) -> Selection:
        """Apply the caps now, or leave them to each epoch if the window is random."""
        caps = self._caps_of(selection)
        if self._has_random_window:
            return replace(selection, draws=(_RANDOM_WINDOWS[self.keep](caps),))
        # Clipping merged ranges lists all of their events, which is wasted where the limits have done the work.
        if not caps.max_tokens and not self._has_too_many_events(selection.event_ranges, database):
            return selection

        keeps_newest = self.keep == "last"

        def clip(slices: Slices) -> Slices:
            if self.stride and database.tiles is not None:
                skipped = database.tiles[slices.samples] * self.stride
                slices = slices.shortened(skipped, at_end=keeps_newest != caps.is_descending)
            return caps.clip(slices, keeps_newest=keeps_newest)

        return replace(selection, event_ranges=narrow_ranges(selection.event_ranges, clip, database.backend))
