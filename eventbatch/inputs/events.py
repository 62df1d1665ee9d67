"""What all inputs share: the options that say which events a sample keeps, and finding those."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import ClassVar, Literal, Self

import numpy as np
import pydantic

from eventbatch.backend.picks import Picks
from eventbatch.backend.protocol import Array
from eventbatch.backend.sources import Stored
from eventbatch.backend.stores import Address
from eventbatch.backend.tracks import Output
from eventbatch.durations import Duration, on_clock
from eventbatch.encodings.time_fields import Gap
from eventbatch.errors import choices
from eventbatch.histories.clipping import Caps, Keep, RandomWindow
from eventbatch.histories.history import InputHistory, Laid, Sizes
from eventbatch.histories.listing import Slices, narrowed
from eventbatch.histories.locating import Locator, mirrored
from eventbatch.histories.selection import Selection, Site
from eventbatch.histories.timeline import Strand, Timeline, merge
from eventbatch.inputs.base import Component, EncodingsByTable, Surroundings, used_as
from eventbatch.layouts import AnyLayout, Padded
from eventbatch.options import Count, refusal
from eventbatch.relations.tables import Table
from eventbatch.store.parts import Built
from eventbatch.store.views import ViewName, Wanted

SELECTION_KEYS = ("window", "limits", "max_events", "keep", "stride", "order")


class Input(Component):
    events: EncodingsByTable = pydantic.Field(default_factory=dict)
    """Fields by table. At equal times, an earlier table's events come first."""
    window: Duration | None = None
    """How far back from the cut-off to look."""
    limits: dict[str, Count] = pydantic.Field(default_factory=dict)
    """The most events of each table."""
    max_events: Count | None = None
    keep: Keep = "last"
    stride: Count | None = None
    """Make a sample of each run of `max_events`, this many events apart."""
    order: Literal["ascending", "descending", "fields"] = "ascending"
    layout: AnyLayout = Padded()
    extras: tuple[str, ...] = ()
    id_dtype: Literal["int64", "int32"] = "int64"
    id_space: str | None = None

    possible_extras: ClassVar[tuple[str, ...]] = ("position_ids", "source_rows")

    @pydantic.model_validator(mode="after")
    def _check_selection(self) -> Self:
        for extra in self.extras:
            if extra not in self.possible_extras:
                raise refusal("extras", f"`{self.kind}` has no extra {extra!r} {choices(extra, self.possible_extras)}")
        if self.stride and (self.keep == "random" or self.stride > (self.max_events or 0)):
            raise refusal("stride", "needs a `max_events` of at least itself, and `keep` last or first.")
        if self.keep == "random" and not self._caps().max_events and not self._caps().max_tokens:
            raise refusal("keep", "a random window needs a size. Add `max_events`.")
        if self.order == "fields" and self.events:
            raise refusal("order", "`fields` is for the tokens of an `entity`. Use `ascending` or `descending`.")
        return self

    @property
    def leader(self) -> str | None:
        """The input whose events it takes in place of choosing its own."""
        return None

    @property
    def has_history(self) -> bool:
        return bool(self.events)

    @property
    def timeline_tables(self) -> list[str]:
        return list(self.events)

    def views(self, tables: Mapping[str, Table]) -> list[Wanted]:
        """List the tables that it reads whole."""
        return []

    def sights(self, name: str, site: Site, sample_rows: Array) -> dict[ViewName, Array]:
        """Give each row of its views the latest horizon at which one of these samples can reach it, or NEVER."""
        return {}

    def check(self, name: str, around: Surroundings) -> None:
        place = f"inputs.{name}"
        around.check_tables(f"{place}.events", self.events, timed=True)
        timed = [table for table in self.timeline_tables if around.tables[table].has_events]
        for table in self.limits:
            if table not in timed:
                raise refusal(f"{place}.limits.{table}", f"this input has no such events {choices(table, timed)}")
        if self.window and not around.has_cutoffs:
            raise refusal(f"{place}.window", "counts back from the cut-off, and the samples have no `time`. Add one.")
        leader = around.inputs.get(self.leader or "", self)
        for field in used_as("values", around.fields[name]):
            if isinstance(field.lapse, Gap) and len(field.origins) < len(leader.events):
                raise refusal(field.place, "a gap runs across tables. List it under each table of the history.")

    def select(self, name: str, site: Site) -> Selection | None:
        """Choose each sample's events, if the input has any."""
        if self.leader:
            return site.selections[self.leader]
        return self._clipped(self._located(name, site), site) if self.has_history else None

    @abstractmethod
    def build(self, name: str, site: Site) -> Built:
        """Store the fields as the batch kernels read them."""

    def count_tiles(self, name: str, site: Site) -> Array:
        """Count the samples that the stride makes of each."""
        beyond = site.encoders.backend.xp.maximum(self._located(name, site).picks.counts - (self.max_events or 0), 0)
        return 1 + (beyond + (self.stride or 1) - 1) // (self.stride or 1)

    def _caps(self) -> Caps:
        return Caps(self.max_events, is_descending=self.order == "descending")

    def _located(self, name: str, site: Site) -> Selection:
        return self._locate(self._whole_timeline(site), site)

    def _whole_timeline(self, site: Site) -> Timeline:
        database, tables = site.encoders.database, tuple(self.events)
        if tables not in site.timelines:
            strands = [Strand.of(table, database) for table in tables]
            site.timelines[tables] = merge(strands, database.entity_count, database.backend)
        return site.timelines[tables]

    def _locate(self, timeline: Timeline, site: Site, owners: Array | None = None) -> Selection:
        """A strand with a limit has a lane of its own. So has each dated one, where events are not in time order."""
        database, limits = site.encoders.database, dict[int | None, int | None]()
        overall = self.max_events if self.keep != "random" and not self.stride else None
        lanes = []
        for number, strand in enumerate(timeline.strands):
            limit = self.limits.get(strand.table or "")
            is_dated = strand.table is not None and database.tables[strand.table].times is not None
            lane = number if limit or (self.order == "fields" and is_dated) else None
            limits[lane] = min(filter(None, (limit, overall)), default=None)
            lanes.append(list(limits).index(lane))
        window = None if self.window is None else on_clock(self.window, database.clock)
        owners = database.samples.entities if owners is None else owners
        picks = Locator(timeline, owners, database.horizons, window, self.keep != "first").locate(
            lanes, list(limits.values())
        )
        if self.order == "descending":
            timeline = timeline.reversed()
            picks = mirrored(picks, timeline)
        return Selection(timeline, picks)

    def _clipped(self, selection: Selection, site: Site) -> Selection:
        caps, database, newest = self._caps(), site.encoders.database, self.keep == "last"
        caps = replace(caps, pieces=selection.tokens.pieces) if selection.tokens else caps
        if self.keep == "random":
            return replace(selection, draws=(RandomWindow(caps),))

        def clip(slices: Slices) -> Slices:
            if self.stride and database.tiles is not None:
                slices = slices.shortened(
                    database.tiles[slices.samples] * self.stride, at_end=newest != caps.is_descending
                )
            return caps.kept(slices, newest=newest)

        picks: Picks = selection.picks
        return (
            replace(selection, picks=narrowed(picks, clip, database.backend))
            if caps.max_events or caps.max_tokens
            else selection
        )

    def _event_extras(self, address: Address, wanted: Sequence[str], site: Site, timeline: Timeline) -> list[Output]:
        """Make `table` and `source_rows`, which are -1 for a marker and for an entity's row that is not there."""
        database, outputs = site.encoders.database, []
        if "table" in wanted:
            tables = list(dict.fromkeys(strand.table for strand in timeline.strands))
            numbers = timeline.tagged([tables.index(strand.table) for strand in timeline.strands])
            outputs.append(Output((*address, "table"), Stored(numbers), np.dtype(self.id_dtype)))
        if "source_rows" in wanted:
            tables_rows = [database.tables[strand.table] for strand in timeline.strands]
            rows = [database.backend.xp.arange(len(t)) if t.sources is None else t.sources for t in tables_rows]
            outputs.append(
                Output((*address, "source_rows"), Stored(timeline.of_events(rows)), np.dtype(np.int64), 0, -1)
            )
        return outputs

    def _history(self, name: str, site: Site, laid: Sequence[Laid]) -> Built:
        selection, database = site.selections[name], site.encoders.database
        sizes = Sizes.of(selection.picks, [each.track for each in laid], database.backend)
        keys = database.sample_keys if selection.draws else None
        leads = bool(self.events) and not self.leader
        history = InputHistory(
            name, self.layout, selection.picks, sizes, tuple(laid), selection.draws, keys, is_leading=leads
        )
        return Built({name: history})
