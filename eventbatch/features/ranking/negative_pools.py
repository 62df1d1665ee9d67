"""Work out which items each sample may draw as negatives, and so how long its list of candidates is.

A sample may draw the items that exist at its cut-off, less those with no weight, less those that its entity has seen
by then, less its own targets. All of these are counted by binary searches, so no sample's history is ever listed.
"""

from collections.abc import Sequence

import numpy as np

from eventbatch.backend.array_types import Array
from eventbatch.backend.candidates import NegativePool, SeenItems
from eventbatch.backend.columns import Codes
from eventbatch.backend.device_ragged import appended, group_sums, offsets_of, run_starts
from eventbatch.backend.event_ranges import ALWAYS
from eventbatch.backend.protocol import Backend
from eventbatch.encode.fields import Field
from eventbatch.encode.transform import Encoders
from eventbatch.features.histories.key_lists import KeyLists
from eventbatch.features.ranking.items import count_existing, find_existing
from eventbatch.features.ranking.seen_items import first_meetings
from eventbatch.join.database import Database
from eventbatch.join.lookup_tables import LookupTable

_LOW_HALF = 2**32 - 1
"""A pair is one integer: an entity or a sample in its high half, and an item in its low one."""


def popularity(interactions: Sequence[Field], items: LookupTable, encoders: Encoders) -> Array:
    """Give each item the number of rows that named it when the state was fitted."""
    backend = encoders.backend
    keys = Codes(backend.xp.arange(len(items.keys)), items.keys)
    by_table = [encoders.state.encoders[field.key].encode(keys, backend).values for field in interactions]
    return sum(by_table[1:], start=by_table[0])


def make_pool(
    items: LookupTable,
    weights: Array | None,
    history: Sequence[Field],
    targets: KeyLists | None,
    count: int,
    database: Database,
) -> tuple[NegativePool, np.ndarray]:
    """Return the pool, and the length of each sample's list of targets and up to `count` negatives."""
    backend, xp = database.backend, database.backend.xp
    entities = database.samples.entities.astype(np.int64)  # [samples]
    existing = count_existing(items, database)  # [samples]
    is_drawable = xp.full(len(items.rows), True, np.bool_) if weights is None else weights > 0  # [items]
    available = offsets_of(is_drawable, backend)[existing]  # [samples]

    target_samples, target_items = _distinct_targets(targets, items, database)
    target_offsets = xp.searchsorted(target_samples, xp.arange(len(entities) + 1))
    is_still_counted = is_drawable[target_items]  # [targets]

    seen = None
    if history:
        meetings = first_meetings(history, items, database, among=is_drawable)
        order, starts, seen_stops = meetings.in_order_met(entities, database)
        known, visible_until = meetings.known, database.visible_until
        if database.visible_ties:
            # A time cannot say which ties a sample sees, so the pairs' places in the order take the place of times.
            known, visible_until = backend.argsort(order), seen_stops - 1
        stops = xp.searchsorted(meetings.entities, entities, "right")
        seen = SeenItems(starts, stops, meetings.items, known, visible_until)

        available = available - (seen_stops - starts)
        pairs = meetings.entities << 32 | meetings.items
        # A target that its entity has seen was subtracted just now, and must not be subtracted twice.
        target_pairs = entities[target_samples] << 32 | target_items
        was_seen = _were_seen(target_pairs, visible_until[target_samples], pairs, known, backend)
        is_still_counted = is_still_counted & ~was_seen

    available = available - group_sums(is_still_counted, target_offsets, backend)
    lengths = xp.minimum(available, count) + target_offsets[1:] - target_offsets[:-1]
    cumulative_weights = None if weights is None else offsets_of(weights, backend)
    pool = NegativePool(existing, database.sample_keys, target_offsets, target_items, cumulative_weights, seen)
    return pool, backend.download(lengths)


def _distinct_targets(targets: KeyLists | None, items: LookupTable, database: Database) -> tuple[Array, Array]:
    """Return the samples and the items of the targets that exist, sorted and with no repeats."""
    backend = database.backend
    pairs = backend.xp.zeros(0, np.int64)
    if targets is not None:
        item_rows = find_existing(targets, items, database)
        pairs = backend.xp.sort((targets.owners << 32 | item_rows)[item_rows >= 0])
        pairs = pairs[run_starts(pairs, backend=backend)]
    return pairs >> 32, pairs & _LOW_HALF


def _were_seen(asked: Array, visible_until: Array, pairs: Array, known: Array, backend: Backend) -> Array:
    """Flag each `asked[i]` that is among the sorted `pairs`, and was known by `visible_until[i]`."""
    positions = backend.xp.searchsorted(pairs, asked)
    is_found = appended(pairs, ALWAYS, backend)[positions] == asked
    is_known = appended(known, ALWAYS, backend)[positions] <= visible_until
    is_seen: Array = is_found & is_known
    return is_seen
