"""The part of a spec that says what a sample is."""

from datetime import timedelta
from typing import Self

import pydantic

from eventbatch.options import Integer, refusal
from eventbatch.read.options import microseconds
from eventbatch.relations.tables import Linked

_LONGEST_OFFSET = 2**60


class Samples(Linked):
    """One row for each sample. With no `time`, a sample sees its entity's whole history."""

    entity: str
    offset: Integer | str | None = None
    """Added to every cut-off: a duration such as `24h`, or a number of ticks."""
    split: str | None = None
    id: str | None = None
    passthrough: tuple[str, ...] = ()
    """Columns that reach `batch.metadata` as they are."""

    @pydantic.field_validator("offset", mode="plain")
    @classmethod
    def _check_offset(cls, offset: object) -> int | str | None:
        if isinstance(offset, timedelta):
            offset = f"{offset // timedelta(microseconds=1)}us"
        if offset is None:
            return None
        if isinstance(offset, bool) or not isinstance(offset, int | str):
            raise ValueError(f"expected a duration such as 24h, or a whole number of ticks, got {offset!r}.")
        if abs(microseconds(offset) if isinstance(offset, str) else offset) > _LONGEST_OFFSET:
            raise ValueError(f"{offset} is longer than any clock. Shorten it.")
        return offset

    @pydantic.model_validator(mode="after")
    def _check_offset_fits_clock(self) -> Self:
        if self.offset and self.time is None:
            raise refusal("offset", "there is no `time` column to shift. Add one, or remove this key.")
        if self.offset and isinstance(self.offset, int) != (self.time_unit == "ticks"):
            raise refusal("offset", "use a plain number with `time_unit: ticks`, and a duration such as 24h otherwise.")
        return self

    def for_serving(self) -> Self:
        """Return options under which each row of a request is one sample, in no split."""
        return self.model_copy(update={"split": None, "where": type(self).model_fields["where"].default})

    @property
    def shift(self) -> int:
        """The offset, in microseconds or ticks."""
        return microseconds(self.offset) if isinstance(self.offset, str) else self.offset or 0
