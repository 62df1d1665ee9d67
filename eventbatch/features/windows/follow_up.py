"""How far each label's window can be followed: to its own end, to the end of the data, or to a later split."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from eventbatch.backend.array_types import Array
from eventbatch.backend.columns import Numbers
from eventbatch.backend.device_ragged import appended
from eventbatch.backend.event_ranges import ALWAYS, NEVER
from eventbatch.backend.protocol import Backend
from eventbatch.encode.encodings.aggregates import Aggregate
from eventbatch.features.windows.find_windows import Windows, filtered, gap_and_length, shifted, unit_of
from eventbatch.join.database import Database
from eventbatch.join.label_bounds import Bounds
from eventbatch.join.table_rows import TableRows


def bounds_of(database: Database) -> Bounds:
    assert database.label_bounds is not None
    return database.label_bounds


def observed_rows(aggregate: Aggregate, database: Database) -> TableRows:
    """Return a label's table without the rows that fail its `where`, or that lie after their entity's data ends."""
    backend, bounds = database.backend, bounds_of(database)
    table = filtered(bounds.tables[aggregate.table], aggregate, backend)
    # Element 0 serves the rows whose entity is -1.
    ends = backend.xp.concatenate([backend.xp.full(1, NEVER, np.int64), bounds.ends[aggregate.table]])
    is_observed = table.event_times <= ends[table.entities + 1]
    return replace(table, entities=backend.xp.where(is_observed, table.entities, np.int32(-1)))


@dataclass(frozen=True)
class FollowUp:
    """Each array has a time for each window."""

    backend: Backend
    cutoffs: Array
    starts_after: Array
    window_ends: Array
    """The last time in the window. It is ALWAYS if the window has no length."""
    data_ends: Array
    limits: Array
    """The last time before a later split."""
    cutoff_margin: int
    """How long after its limit that split starts."""
    horizon: int | None
    """The time from the cut-off to the window's end."""
    unit: int

    @classmethod
    def of(
        cls, aggregate: Aggregate, windows: Windows, cutoffs: Array, limits: Array, database: Database
    ) -> "FollowUp":
        backend = database.backend
        gap, length = gap_and_length(aggregate, database.clock)
        horizon = None if length is None else gap + length
        if horizon is None:
            window_ends = backend.xp.full(len(windows), ALWAYS, np.int64)
        else:
            window_ends = shifted(windows.visible_until, horizon, backend)
        starts_after = shifted(windows.visible_until, gap, backend)
        data_ends = bounds_of(database).ends[aggregate.table][windows.entities]
        unit = unit_of(aggregate, database.clock)
        return cls(
            backend, cutoffs, starts_after, window_ends, data_ends, limits, database.cutoff_margin, horizon, unit
        )

    def select(self, windows: Array) -> "FollowUp":
        return replace(
            self,
            cutoffs=self.cutoffs[windows],
            starts_after=self.starts_after[windows],
            window_ends=self.window_ends[windows],
            data_ends=self.data_ends[windows],
            limits=self.limits[windows],
        )

    @property
    def followed_until(self) -> Array:
        """The last time that a label may read."""
        xp = self.backend.xp
        return xp.minimum(self.window_ends, xp.minimum(self.data_ends, self.limits))

    def time_to_event(self, first_rows: Array, row_times: Array) -> tuple[Numbers, Array]:
        """Return each window's duration, and whether an event ends it. If none does, the end of its follow-up does.

        `first_rows` index `row_times`, with one past the end for an empty window.
        """
        backend, xp = self.backend, self.backend.xp
        followed_until = self.followed_until
        event_times = appended(row_times, 0, backend)[first_rows]
        is_observed = (first_rows < len(row_times)) & (event_times <= followed_until)

        censored_at = xp.minimum(self.data_ends, shifted(self.limits, self.cutoff_margin, backend))
        if self.horizon is not None:
            is_complete = self.window_ends == followed_until
            censored_at = xp.where(is_complete, shifted(self.cutoffs, self.horizon, backend), censored_at)

        # A follow-up that ends before its window starts says nothing.
        present = followed_until > self.starts_after
        ends_at = xp.where(present, xp.where(is_observed, event_times, censored_at), self.cutoffs)
        durations = (ends_at - self.cutoffs).astype(np.float64) / float(self.unit)
        return Numbers(durations, present, pa.float64()), is_observed
