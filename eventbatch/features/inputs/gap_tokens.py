"""`gap_token`: one token for the time between two events of a stream, where enough of it has passed."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Self

import pydantic

from eventbatch.encode.encodings import Buckets, Gap
from eventbatch.encode.fields import Field, FieldSource
from eventbatch.options import Count, Options, option_error
from eventbatch.read.clock import Clock
from eventbatch.read.durations import Duration, Ticks, on_clock


class GapToken(Options):
    """A gap token stands for the time between two events. The gaps are cut into buckets, and each bucket has an id."""

    min_gap: Duration | None = None
    """A shorter gap than this gets no token. By default, any gap above zero gets one."""
    bins: Annotated[Count, pydantic.Field(le=2**20)] | None = None
    """At most this many buckets are cut, at quantiles of the gaps that get a token.

    The default is 32, unless `boundaries` are given.
    """
    boundaries: tuple[Duration, ...] | None = None
    """The buckets are cut at these rising durations, such as `[1h, 1d, 30d]`, and not at quantiles."""

    @pydantic.model_validator(mode="after")
    def _check_boundaries(self) -> Self:
        if self.boundaries is None:
            return self
        if self.bins is not None:
            raise option_error("boundaries", "give `bins` or `boundaries`, not both.")
        lengths = [on_clock(duration, "us") for duration in (self.min_gap or 0, *self.boundaries)]
        if any(shorter >= longer for shorter, longer in pairwise(lengths)):
            raise option_error("boundaries", "each must be above the one before, and the first above `min_gap`.")
        return self

    def check_clock(self, place: str, *, counts_ticks: bool) -> None:
        if any(isinstance(boundary, Ticks) != counts_ticks for boundary in self.boundaries or ()):
            raise option_error(
                f"{place}.boundaries", "use plain numbers with `time_unit: ticks`, and durations such as 24h otherwise."
            )

    def least_on(self, clock: Clock) -> int:
        """Return the shortest gap that gets a token, in the clock's unit."""
        return on_clock(self.min_gap or 1, clock)

    def field(self, place: str, tables: Sequence[str]) -> Field:
        """Return the field `gap`, which all of the input's tables share. It counts seconds or ticks."""
        boundaries = None if self.boundaries is None else tuple(map(_in_seconds_or_ticks, self.boundaries))
        encoding = Buckets(time=Gap(), bins=self.bins, boundaries=boundaries, medians=True)
        sources = tuple(FieldSource(table, "gap", encoding, place) for table in tables)
        return Field("gap", place, None, encoding, sources, key=place, use="tokens")


def _in_seconds_or_ticks(duration: int | str) -> float:
    return on_clock(duration, "us") / 10**6 if isinstance(duration, str) else int(duration)
