"""Put the tokens of several fields in the order of a timeline: event by event, row by row, and field by field."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from eventbatch.backend.groups import edges_of, owners_of, regroup, spread
from eventbatch.backend.protocol import Array
from eventbatch.backend.tracks import Pieces
from eventbatch.histories.timeline import Timeline


@dataclass(frozen=True)
class Slot:
    """One field of one strand. Each row has one of its `count` values, or with `edges` any number of them."""

    strand: int
    count: int
    edges: Array | None = None


class EventTokens:
    def __init__(
        self, timeline: Timeline, slots: Sequence[Slot], cap: int | None = None, *, keeps_last: bool = False
    ) -> None:
        """`slots` come strand by strand. `cap` is the most tokens of one event."""
        self._timeline, self._slots, backend = timeline, slots, timeline.backend
        widths = [sum(slot.strand == strand for slot in slots) for strand in range(len(timeline.strands))]
        self._sources: Array | None = None
        is_even = len(set(widths)) == 1 and timeline.edges is None and all(slot.edges is None for slot in slots)
        if is_even and widths[0] <= (cap or widths[0]):
            self.pieces = Pieces(None, widths[0])
            return
        self._sources, edges = self._arranged()
        edges = edges if timeline.edges is None else edges[timeline.edges]
        sizes = edges[1:] - edges[:-1]
        if cap:
            sizes = backend.xp.minimum(sizes, cap)
            kept, edges = spread(edges[1:] - sizes if keeps_last else edges[:-1], sizes, backend)
            self._sources = self._sources[kept]
        self.pieces = Pieces(edges, max(int(sizes.max()), 1) if len(sizes) else 1)

    def _arranged(self) -> tuple[Array, Array]:
        """Return each token's place among all slots' values, and the edges of the rows' tokens."""
        timeline, backend = self._timeline, self._timeline.backend
        xp = backend.xp
        totals = [xp.zeros(strand.count, np.int64) for strand in timeline.strands]
        for slot in self._slots:
            totals[slot.strand] = totals[slot.strand] + (1 if slot.edges is None else slot.edges[1:] - slot.edges[:-1])
        edges = edges_of(timeline.of_rows(totals), backend)
        sources, strand = xp.empty(int(edges[-1]), np.int64), None
        for slot, first in zip(self._slots, accumulate((slot.count for slot in self._slots), initial=0), strict=False):
            if slot.strand != strand:
                strand = slot.strand
                low, high = timeline.firsts[strand : strand + 2]
                places = xp.flatnonzero((timeline.rows >= low) & (timeline.rows < high))
                rows, cursors = timeline.rows[places] - low, edges[places]
            if slot.edges is None:
                sources[cursors], cursors = rows + first, cursors + 1
            else:
                values, ends = regroup(slot.edges, rows, backend)
                sizes = ends[1:] - ends[:-1]
                sources[spread(cursors, sizes, backend)[0]], cursors = values + first, cursors + sizes
        return sources, edges

    def arrange(self, by_slot: Sequence[Array]) -> Array:
        """Take an element for each value of each slot, and return one for each stored token."""
        xp, width = self._timeline.backend.xp, self.pieces.width
        if self._sources is not None:
            return xp.concatenate(by_slot)[self._sources]
        matrices = [xp.stack(by_slot[first : first + width], axis=1) for first in range(0, len(by_slot), width)]
        return self._timeline.of_rows(matrices).ravel()

    def tagged(self, tags: Sequence[int], dtype: np.dtype | type) -> Array:
        """Give each token its slot's tag."""
        xp = self._timeline.backend.xp
        return self.arrange([xp.full(slot.count, tag, dtype) for slot, tag in zip(self._slots, tags, strict=True)])

    def value_positions(self) -> Array:
        """Give each token its place among the pieces of its value."""
        backend = self._timeline.backend

        def positions(slot: Slot) -> Array:
            if slot.edges is None:
                return backend.xp.zeros(slot.count, np.int32)
            return (backend.xp.arange(slot.count) - slot.edges[owners_of(slot.edges, backend)]).astype(np.int32)

        return self.arrange(list(map(positions, self._slots)))
