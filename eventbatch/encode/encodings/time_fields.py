"""What a field's `time` key can ask for."""

import zoneinfo
from typing import Annotated, Literal, Self, get_args

import pydantic

from eventbatch.options import Options, by_kind, option_error
from eventbatch.read.clock import Clock
from eventbatch.read.durations import Duration, on_clock

Wave = Literal["sin", "cos"]
CalendarPart = Literal["second_of_day", "minute", "hour", "weekday", "day", "day_of_year", "month", "year"]


class TimeDelta(Options):
    """A length of time that depends on the sample, and so is worked out for each batch."""

    kind: str
    """This names the length of time."""
    unit: Duration | None = None
    """The time is counted in this unit, by default a second or a tick.

    With no option at all, `raw` gives exact counts of the unit that the dataset's times have.
    """
    soft_log: bool = False
    """If true, the time t becomes 8·ln(1 + t/8), which is nearly t for short times and logarithmic for long ones."""
    wave: Wave | None = None
    """The value is this function of the time, with one cycle in each `period`."""
    period: Duration | None = None
    """This is the length of one cycle of the `wave`."""

    @pydantic.model_validator(mode="after")
    def _check_wave(self) -> Self:
        if (self.wave is None) != (self.period is None):
            raise option_error("period", "`wave` and `period` go together, as in {wave: sin, period: 7d}.")
        if self.wave and (self.soft_log or self.unit):
            raise option_error("wave", "a wave has no `unit` or `soft_log`. Remove them.")
        return self

    def unit_on(self, clock: Clock) -> float:
        return float(on_clock(self.unit or (1 if clock == "ticks" else "1s"), clock))


class Age(TimeDelta):
    """An event's age is the time from it to the cut-off. It is a value of a field's `time`."""

    kind: Literal["age"] = "age"


class Gap(TimeDelta):
    """An event's gap is the time since the event before it, among those that the input kept. The oldest has none.

    It is a value of a field's `time`.
    """

    kind: Literal["gap"] = "gap"


class Calendar(Options):
    """This is a part of an event's local date or time, or under `sample` of the cut-off's.

    It is a value of a field's `time`. A bare name, such as `weekday`, stands for `{part: weekday}`.
    """

    kind: Literal["calendar"] = "calendar"
    """This marks the time as a part of the calendar. It may be left out."""
    part: CalendarPart
    """This part of the date or time is taken. For `weekday`, Monday is 0."""
    zone: str = "UTC"
    """The date and time are those of this zone, such as `Europe/Paris`."""
    wave: Wave | None = None
    """The value is this function of the part's place in its cycle, so that 23:00 is near midnight.

    A `year` has no cycle.
    """

    @pydantic.model_validator(mode="after")
    def _check(self) -> Self:
        if self.wave and self.part == "year":
            raise option_error("wave", "years do not come round again. Use `day_of_year` or `month`.")
        try:
            zoneinfo.ZoneInfo(self.zone)
        except (KeyError, ValueError, OSError):
            raise option_error("zone", f"unknown zone {self.zone!r}. Use a name like UTC or Europe/Paris.") from None
        return self


def _spell_out(value: object) -> object:
    """`hour` stands for `{part: hour}`, and that needs no `kind`."""
    value = {"part": value} if isinstance(value, str) and value in get_args(CalendarPart) else value
    return {"kind": "calendar", **value} if isinstance(value, dict) and "part" in value else value


AnyTime = Annotated[Age | Gap | Calendar, by_kind(Age, Gap, Calendar), pydantic.BeforeValidator(_spell_out)]
