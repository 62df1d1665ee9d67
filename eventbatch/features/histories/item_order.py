"""Interleave several columns in the order of a timeline: event by event, then row by row, then column by column.

The values of an event are its *items*: its tokens, or the elements of its lists. With the columns `a` and `b`, of which
`b` has lists, two events could have the items `a0 b0 b0 | a1 b1`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import DTypeLike

from eventbatch.backend.array_types import Array
from eventbatch.backend.device_ragged import offsets_of, owners_of, regroup, spread
from eventbatch.backend.output_groups import EventItems, GapRule
from eventbatch.features.histories.timeline import Timeline


@dataclass(frozen=True)
class ItemColumn:
    """The shape of one field in one of a timeline's tables."""

    table_number: int
    """The table's position in `Timeline.tables`."""
    item_count: int
    offsets: Array | None = None
    """Row `r` has the items from `offsets[r]` to `offsets[r + 1]`. If this is None, each row has one."""

    @property
    def row_sizes(self) -> Array | int:
        if self.offsets is None:
            return 1
        sizes: Array = self.offsets[1:] - self.offsets[:-1]
        return sizes


@dataclass(frozen=True)
class _Permutation:
    """How to reorder items where events differ in their numbers of them."""

    row_offsets: Array
    """The offsets of the rows' items, with the tables concatenated and their rows not yet sorted."""
    positions: Array
    """The position of each stored item in that unsorted order."""


class ItemOrder:
    """The order in which the items of some columns are stored. `arrange` puts values in that order."""

    def __init__(
        self, timeline: Timeline, columns: Sequence[ItemColumn], limit: int | None = None, *, keeps_last: bool = False
    ) -> None:
        """`columns` are sorted by table. An event keeps at most `limit` items: its first, or its last."""
        self._timeline = timeline
        self._columns = columns
        self._backend = timeline.backend
        self._permutation: _Permutation | None = None

        width = self._common_width()
        if width is not None and (limit is None or width <= limit):
            self.event_items = EventItems(None, width)
        else:
            self._permutation, self.event_items = self._permute(limit, keeps_last=keeps_last)

    def arrange(self, by_column: Sequence[Array]) -> Array:
        """Take a value for each item of each column, and return the values in the stored order."""
        if self._permutation is not None:
            return self._interleave_by_row(by_column, self._permutation.row_offsets)[self._permutation.positions]
        # Every table has `width` columns, so each table is a matrix of shape [rows, width].
        width = self.event_items.width
        firsts = range(0, len(by_column), width)
        matrices = [self._backend.xp.stack(by_column[first : first + width], axis=1) for first in firsts]
        return self._timeline.row_values(matrices).ravel()

    def tag_items(self, tags: Sequence[int], dtype: DTypeLike) -> Array:
        """Take a number for each column, and give each stored item that of its column."""
        pairs = zip(self._columns, tags, strict=True)
        return self.arrange([self._backend.xp.full(column.item_count, tag, dtype) for column, tag in pairs])

    def value_positions(self) -> Array:
        """Give each stored item its position among the items that its row has in its column."""
        xp = self._backend.xp
        by_column = []
        for column in self._columns:
            if column.offsets is None:
                by_column.append(xp.zeros(column.item_count, np.int32))
            else:
                row_starts = column.offsets[owners_of(column.offsets, self._backend)]  # [items]
                by_column.append((xp.arange(column.item_count) - row_starts).astype(np.int32))
        return self.arrange(by_column)

    def _common_width(self) -> int | None:
        """Return the number of items that every event has, or None if events can differ in it."""
        has_lists = any(column.offsets is not None for column in self._columns)
        if has_lists or self._timeline.row_offsets is not None:
            return None
        widths = [0] * len(self._timeline.tables)
        for column in self._columns:
            widths[column.table_number] += 1
        return widths[0] if len(set(widths)) == 1 else None

    def _permute(self, limit: int | None, *, keeps_last: bool) -> tuple[_Permutation, EventItems]:
        backend, timeline = self._backend, self._timeline
        row_offsets = offsets_of(backend.xp.concatenate(self._row_sizes()), backend)  # [rows + 1]
        positions, event_offsets = regroup(row_offsets, timeline.rows, backend)
        if timeline.row_offsets is not None:
            event_offsets = event_offsets[timeline.row_offsets]
        sizes = event_offsets[1:] - event_offsets[:-1]  # [events]

        if limit is not None:
            sizes = backend.xp.minimum(sizes, limit)
            starts = event_offsets[1:] - sizes if keeps_last else event_offsets[:-1]
            within_limit, event_offsets = spread(starts, sizes, backend)
            positions = positions[within_limit]

        widest = max(int(sizes.max()), 1) if len(sizes) else 1
        return _Permutation(row_offsets, positions), EventItems(event_offsets, widest)

    def _row_sizes(self) -> list[Array]:
        """For each table, count the items of each row over all of its columns."""
        sizes = [self._backend.xp.zeros(table.row_count, np.int64) for table in self._timeline.tables]
        for column in self._columns:
            sizes[column.table_number] = sizes[column.table_number] + column.row_sizes
        return sizes

    def _interleave_by_row(self, by_column: Sequence[Array], row_offsets: Array) -> Array:
        """Put each row's items together, with the rows in their tables' own order.

        Sorting the events then takes one random read for each row, and not one for each of its columns.
        """
        first_column = by_column[0]
        if len(by_column) == 1:
            return first_column
        items = self._backend.xp.empty((int(row_offsets[-1]), *first_column.shape[1:]), first_column.dtype)
        # For each table: where the next item of each row goes.
        cursors = [row_offsets[first:last] for first, last in pairwise(self._timeline.table_offsets)]
        for column, values in zip(self._columns, by_column, strict=True):
            starts = cursors[column.table_number]
            sizes = column.row_sizes
            if isinstance(sizes, int):
                items[starts] = values
            else:
                items[spread(starts, sizes, self._backend)[0]] = values
            cursors[column.table_number] = starts + sizes
        return items


class GapTokenOrder(ItemOrder):
    """An order with one more column, the last, whose one item for each event comes before the event's others."""

    def __init__(self, others: ItemOrder, timeline: Timeline, least_gap: int) -> None:
        self._others = others
        self._backend = timeline.backend
        self._event_count = len(timeline)

        items = others.event_items
        event_numbers = self._backend.xp.arange(len(timeline) + 1)
        offsets = event_numbers * items.width if items.offsets is None else self._backend.as_working(items.offsets)
        self._offsets = offsets + event_numbers  # [events + 1]
        self.event_items = EventItems(self._offsets, items.width + 1, GapRule(timeline.times, least_gap))

    def arrange(self, by_column: Sequence[Array]) -> Array:
        return self._with_gap_items(self._others.arrange(by_column[:-1]), by_column[-1])

    def tag_items(self, tags: Sequence[int], dtype: DTypeLike) -> Array:
        of_gaps = self._backend.xp.full(self._event_count, tags[-1], dtype)
        return self._with_gap_items(self._others.tag_items(tags[:-1], dtype), of_gaps)

    def value_positions(self) -> Array:
        return self._with_gap_items(self._others.value_positions(), self._backend.xp.zeros(self._event_count, np.int32))

    def _with_gap_items(self, others: Array, of_gaps: Array) -> Array:
        starts, stops = self._offsets[:-1], self._offsets[1:]
        items = self._backend.xp.empty(len(others) + self._event_count, others.dtype)
        items[starts] = of_gaps
        items[spread(starts + 1, stops - starts - 1, self._backend)[0]] = others
        return items
