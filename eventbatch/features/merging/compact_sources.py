"""Merge the sources that do not store a value for each event: `Linked` and `ByTable`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from eventbatch.backend.array_types import Array, StoredArray
from eventbatch.backend.device_ragged import as_indices
from eventbatch.backend.ragged import running_totals
from eventbatch.backend.sources import ByTable, Linked
from eventbatch.features.merging.axes import Axis, present, rebuilt


def merge_linked(parts: Sequence[Linked], events: Axis, item_offsets: StoredArray | None) -> Linked:
    """Keep the values that the chosen events have. `item_offsets` are those of the merged events."""
    starts = [rows.astype(np.int64) for rows in events.of_each([part.rows for part in parts])]
    if parts[0].per == "event":
        stops = [own + 1 for own in starts]
    else:
        offsets = events.backend.as_working(present(item_offsets))
        sizes = offsets[1:] - offsets[:-1]  # [merged events]
        firsts = running_totals(np.array(events.sizes)).tolist()
        stops = [own + sizes[first : first + len(own)] for own, first in zip(starts, firsts, strict=False)]
    shared = events.covered_by(starts, stops)
    data = shared.concatenate(shared.of_each([part.data for part in parts]))
    return rebuilt(parts, data=data, rows=as_indices(shared.pointers(starts), len(data) + 1))


@dataclass(frozen=True)
class MergedTableOrder:
    """The chosen events, sorted by table and then by part. All fields of one output group share it."""

    parts: Sequence[ByTable]
    events: Axis

    @cached_property
    def _chosen(self) -> list[Array]:
        """For each part, the positions of its chosen events."""
        return [own.astype(np.int64) for own in self.events.of_each([part.positions for part in self.parts])]

    @cached_property
    def _sorted(self) -> list[Array]:
        return [self.events.backend.xp.sort(own) for own in self._chosen]

    @cached_property
    def _bounds(self) -> np.ndarray:
        """Where each table starts in `_sorted`, of shape [parts, tables + 1]."""
        backend = self.events.backend
        pairs = zip(self._sorted, self.parts, strict=True)
        found = [backend.xp.searchsorted(own, backend.upload(part.table_offsets)) for own, part in pairs]
        return backend.download(backend.xp.stack(found, axis=0))

    @cached_property
    def _positions(self) -> Array:
        backend = self.events.backend
        counts = np.diff(self._bounds)  # [parts, tables]
        firsts = running_totals(counts.T.ravel())[:-1].reshape(counts.T.shape).T  # [parts, tables]
        shifts = firsts - self._bounds[:, :-1]
        pieces = []
        for number, (part, chosen) in enumerate(zip(self.parts, self._chosen, strict=True)):
            tables = backend.xp.searchsorted(backend.upload(part.table_offsets), chosen, "right") - 1
            ranks = backend.xp.searchsorted(self._sorted[number], chosen)
            pieces.append(ranks + backend.upload(np.ascontiguousarray(shifts[number]))[tables])
        return as_indices(backend.xp.concatenate(pieces), int(counts.sum()) + 1)

    def merge(self, parts: Sequence[ByTable]) -> ByTable:
        backend = self.events.backend
        pieces = []
        for table in parts[0].tables:
            for part, positions, bounds in zip(parts, self._sorted, self._bounds.tolist(), strict=True):
                pieces.append(backend.as_working(part.data)[positions[bounds[table] : bounds[table + 1]] - part.first])
        missing_value = backend.as_working(parts[0].data)[-1:]
        data = self.events.concatenate([*pieces, missing_value])
        return rebuilt(parts, data=data, positions=self._positions, table_offsets=self._bounds.sum(axis=0))
