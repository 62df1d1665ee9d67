"""`padded`: one row for each history."""

from collections.abc import Callable
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
import pydantic

from eventbatch.features.layouts.base import Layout, Shapes
from eventbatch.options import Count, option_error

_Widths = Annotated[
    tuple[Count, ...],
    pydantic.Field(min_length=1),
    pydantic.BeforeValidator(lambda width: width if isinstance(width, list | tuple) else [width]),
]


class Padded(Layout):
    """This layout gives each history a row. A batch is as wide as its longest, unless `width` or `multiple` is set."""

    kind: Literal["padded"] = "padded"
    side: Literal["right", "left"] = "right"
    """The padding goes on this side of each history."""
    width: _Widths | None = None
    """Every batch has this width, or from a list the smallest that fits. A longer history is an error."""
    multiple: Count = 1
    """A batch's width is rounded up to a multiple of this."""

    outputs: ClassVar[frozenset[str]] = frozenset({"valid", "lengths"})

    @pydantic.model_validator(mode="after")
    def _check_width(self) -> Self:
        if self.width and self.multiple > 1:
            raise option_error("multiple", "give `width` or `multiple`, not both.")
        return self

    @property
    def pad_left(self) -> bool:
        return self.side == "left"

    @property
    def longest(self) -> int | None:
        return max(self.width) if self.width else None

    def slots_alone(self, lengths: np.ndarray) -> np.ndarray:
        if self.width:
            widths = np.sort(self.width)
            return widths[widths.searchsorted(lengths)]
        if self.multiple == 1:
            return lengths
        rounded_up: np.ndarray = (np.maximum(lengths, 1) + self.multiple - 1) // self.multiple * self.multiple
        return rounded_up

    def batch_end(self, lengths: np.ndarray, budget: int) -> Callable[[int], int]:
        # The most rows that a batch can have if it holds this sample.
        most_rows = np.minimum(budget // np.maximum(self.slots_alone(lengths), 1), len(lengths)).astype(np.int32)
        positions = np.arange(most_rows.max(initial=0), dtype=np.int32)

        def end(first: int) -> int:
            ahead = most_rows[first : first + most_rows[first]]
            # The batch either stops short of the sample at position `p`, or keeps within that sample's most rows.
            allowed = np.maximum(ahead, positions[: len(ahead)])
            return first + min(len(ahead), int(allowed.min()))

        return end

    def place(self, lengths: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, Shapes]:
        widths, counts = self.slots_alone(np.maximum.reduceat(lengths, offsets[:-1])), np.diff(offsets)
        return widths.repeat(counts), list(zip(counts.tolist(), widths.tolist(), strict=True))
