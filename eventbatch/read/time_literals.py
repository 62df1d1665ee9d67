"""Points in time that a spec writes out, and columns of times that are no table's clock."""

from datetime import date
from typing import Annotated

import numpy as np
import pyarrow as pa
import pydantic

from eventbatch.backend.array_types import Array
from eventbatch.backend.columns import AnyColumn, Codes, LinkedLists, Versions
from eventbatch.backend.protocol import Backend
from eventbatch.errors import EventbatchError
from eventbatch.read.arrow import TEXT
from eventbatch.read.clock import Clock, on_clock
from eventbatch.read.options import SourceOptions
from eventbatch.read.time_text import parse_iso
from eventbatch.read.times import MOST_TICKS, Times, read_times


class Tick(int):
    """A time in ticks. Its class lets a spec check that all of its times are for one clock."""


class Date(str):
    """A date or a time of day, such as `2024-06-01`."""


def checked_moment(value: object) -> Tick | Date:
    value = value.isoformat() if isinstance(value, date) else value
    if isinstance(value, int) and not isinstance(value, bool) and abs(value) <= MOST_TICKS:
        return Tick(value)
    try:
        if isinstance(value, str) and value[:1].isdigit() and not parse_iso(pa.array([value], TEXT)).nanos.any():
            return Date(value)
    except (EventbatchError, UnicodeError):
        pass
    raise ValueError(f"expected a time such as 2024-06-01 or 2024-06-01T12:00Z, or whole ticks, got {value!r:.60}.")


AS_WRITTEN = pydantic.PlainSerializer(lambda value: int(value) if isinstance(value, int) else str(value))

Moment = Annotated[int | str, pydantic.PlainValidator(checked_moment, json_schema_input_type=int | str), AS_WRITTEN]


def moment_on_clock(moment: int | str, zoned_as: SourceOptions, clock: Clock, backend: Backend) -> int:
    """Count a moment in the clock's unit. With no zone of its own, it is in that of a table.

    One that the clock cannot hold becomes the nearest that it can, so that the year 9999 still means "never".
    """
    if isinstance(moment, int):
        return int(moment)
    written = Codes(backend.xp.zeros(1, np.int32), pa.array([str(moment)], TEXT))
    options = SourceOptions(time="", timezone=zoned_as.timezone, ambiguous=zoned_as.ambiguous)
    count = int(read_times(written, options, backend).whole[0]) * (1000 if clock == "ns" else 1)
    return max(-(2**63) + 2, min(count, 2**63 - 2))


def column_on_clock(
    column: AnyColumn, written_as: SourceOptions, clock: Clock, backend: Backend, *, round_up: bool
) -> tuple[Array, Array]:
    """Return a column's times, and which are present. They are written as a table's own times are."""
    if isinstance(column, LinkedLists | Versions):
        raise EventbatchError("needs one fixed time for each row. Name a plain column.")
    times = read_times(column, written_as, backend)
    if clock != "ns" and times.nanos is not None:
        times = Times(times.whole + (times.nanos > 0).astype(np.int64) * round_up, times.present)
    return on_clock(times, clock), times.present
