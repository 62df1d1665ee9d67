"""The items that each entity has met: each once, in the order in which they became known to it.

A sample has seen a prefix of its entity's list, so no sample's history is ever listed.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from eventbatch.backend.array_types import Array
from eventbatch.backend.device_ragged import run_starts
from eventbatch.backend.event_ranges import ALWAYS, EventRanges
from eventbatch.backend.output_groups import Output, OutputGroup
from eventbatch.backend.placement import BatchKey
from eventbatch.backend.sources import Counted, Stored
from eventbatch.encode.fields import Field
from eventbatch.features.histories.history import History
from eventbatch.features.histories.key_lists import KeyLists
from eventbatch.features.histories.output_layout import GroupLayout, HistorySizes
from eventbatch.features.histories.outputs import INT64
from eventbatch.features.layouts import Packed
from eventbatch.join.database import Database
from eventbatch.join.lookup_tables import LookupTable


@dataclass(frozen=True)
class FirstMeetings:
    """The distinct pairs of an entity and an item, sorted by both. The arrays have the shape [pairs]."""

    entities: Array
    items: Array
    known: Array
    """When the pair first became known."""
    tie_ranks: Array
    """The rank of its row, if a sample whose cut-off is `known` could see that as a tie. Otherwise ALWAYS."""

    def in_order_met(self, sample_entities: Array, database: Database) -> tuple[Array, Array, Array]:
        """Return the pairs' order by entity and time, and the start and the stop in it of each sample's."""
        backend = database.backend
        order = backend.argsort(self.entities, self.known, self.tie_ranks)
        starts = backend.xp.searchsorted(self.entities, sample_entities)
        ends = backend.xp.searchsorted(self.entities, sample_entities, "right")
        known = self.known[order]
        stops = backend.find_stops(known, starts, ends, database.visible_until)
        if database.visible_ties:
            cutoffs = database.visible_until + 1
            stops = database.visible_ties.extend(stops, ends, known, self.tie_ranks[order], cutoffs, backend)
        return order, starts, stops


def first_meetings(
    interactions: Sequence[Field], items: LookupTable, database: Database, *, among: Array | None = None
) -> FirstMeetings:
    """Find the pairs in some columns of items. With the flags `among` [items], leave out the other items."""
    backend, xp = database.backend, database.backend.xp
    ties = database.visible_ties
    by_table = []
    for field in interactions:
        table = database.tables[field.table]
        lists = KeyLists.of_field(field, database)
        item_rows = items.find(lists.keys, backend)  # [keys]
        usable = xp.flatnonzero((table.entities[lists.owners] >= 0) & (item_rows >= 0))
        if among is not None:
            usable = usable[among[item_rows[usable]]]
        rows, item_rows = lists.owners[usable], item_rows[usable]

        assert table.visible_from is not None
        known = table.visible_from[rows]
        ranks = ties.ranks[rows] if ties and ties.table == field.table else xp.full(len(rows), ALWAYS, np.int64)
        if items.visible_from is not None:
            # An item cannot be seen before it exists, and it is no tie.
            ranks = xp.where(items.visible_from[item_rows] >= known, ALWAYS, ranks)
            known = xp.maximum(known, items.visible_from[item_rows])
        by_table.append((table.entities[rows].astype(np.int64), item_rows, known, ranks))

    entities, item_rows, known, ranks = map(xp.concatenate, zip(*by_table, strict=True))
    pairs = entities << 32 | item_rows
    order = backend.argsort(pairs, known, ranks) if ties else backend.argsort(pairs, known)
    firsts = order[run_starts(pairs[order], backend=backend)]
    return FirstMeetings(entities[firsts], item_rows[firsts], known[firsts], ranks[firsts])


def store_seen(batch_key: BatchKey, interactions: Sequence[Field], items: LookupTable, database: Database) -> History:
    """Store each sample's seen items as a packed history."""
    meetings = first_meetings(interactions, items, database)
    sample_entities = database.sample_entities(interactions[0].table).astype(np.int64)
    order, starts, stops = meetings.in_order_met(sample_entities, database)
    event_ranges = EventRanges(starts, stops - starts)
    outputs = (
        Output((*batch_key, "index"), Stored(meetings.items[order].astype(np.int32)), INT64),
        Output((*batch_key, "sample"), Counted("sample"), INT64),
    )
    groups = (GroupLayout(OutputGroup(outputs=outputs), batch_key, layout_outputs=frozenset({"lengths", "offsets"})),)
    sizes = HistorySizes.measure(event_ranges, groups, database.backend)
    # It has no input's name, so no loader gives it another layout.
    return History("", Packed(), event_ranges, sizes, groups, describes_layout=False)
