"""Each row's `time` and `recorded`, once links are followed, and what the rows wait for on account of those."""

from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from eventbatch.backend.array_types import Array
from eventbatch.backend.columns import Numbers
from eventbatch.backend.protocol import Backend
from eventbatch.errors import at
from eventbatch.join import visibility
from eventbatch.join.linked_columns import Walk
from eventbatch.join.table_options import Table
from eventbatch.read import durations
from eventbatch.read.clock import Clock, on_clock
from eventbatch.read.times import Times


class TimeColumn(NamedTuple):
    """A time for each row. If timed links lead to it, `links_known` says when their rows had become known."""

    times: Times
    links_known: Array | None

    @classmethod
    def at_end_of(cls, walk: Walk, times: Times) -> "TimeColumn":
        """Give each row that started a walk the time of the row that it reached."""
        whole = walk.take_array(times.whole, fill=0)
        present = walk.take_array(times.present, fill=False)
        nanos = None if times.nanos is None else walk.take_array(times.nanos, fill=0)
        return cls(Times(whole, present, nanos, times.zone), walk.links_known)


@dataclass(frozen=True)
class RowTimes:
    place: str
    """Where the spec declares the table."""
    columns: dict[str, TimeColumn]
    """Under the keys `time` and `recorded`, as far as the table has them."""

    def on_clock(self, key: str, clock: Clock) -> Array:
        with at(f"{self.place}.{key}"):
            return on_clock(self.columns[key].times, clock)

    def as_column(self, key: str, clock: Clock) -> Numbers:
        """Return the times as they were parsed, so that a date can filter a column of epoch seconds."""
        return Numbers(self.on_clock(key, clock), self.columns[key].times.present, pa.timestamp(clock))

    def waits(self, options: Table, times: Array | None, clock: Clock, backend: Backend) -> list[Array]:
        """List the waits for linked rows, for `recorded` and for `delay`. `times` has each row's time on the clock."""
        waits = [column.links_known for column in self.columns.values() if column.links_known is not None]
        if options.recorded is not None:
            is_present = self.columns["recorded"].times.present
            waits.append(visibility.wait_for_recording(self.on_clock("recorded", clock), is_present, backend))
        if options.delay:
            assert times is not None
            delay = durations.on_clock(options.delay, clock)
            waits.append(visibility.wait_for_delay(times, delay, backend))
        return waits
