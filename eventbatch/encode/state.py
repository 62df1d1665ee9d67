"""What fitting learns."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import pyarrow as pa

from eventbatch.encode.encodings.base import Encoder
from eventbatch.encode.encodings.id_space import IdSpace
from eventbatch.join.precision import Precisions
from eventbatch.read.as_trained import ReadAs

Shape: TypeAlias = Literal["value", "list"] | int
"""What a row holds: one value, any number of them, or a vector of this many."""


@dataclass(frozen=True)
class FittedState:
    """Fitting adds only what is not here yet."""

    encoders: dict[str, Encoder] = field(default_factory=dict)
    """By `Field.key`."""
    shapes: dict[str, Shape] = field(default_factory=dict)
    """By `Field.place`. A batch's keys and ranks go by them, so later data must have the same."""
    spaces: dict[str, IdSpace] = field(default_factory=dict)
    """By `Space.key`."""
    summed: dict[str, pa.DataType] = field(default_factory=dict)
    """By `Origin.place`: the type of the column that an aggregate adds up."""
    compared: Precisions = field(default_factory=dict)
    """Of the columns that a `where` or a label compares with a number."""
    read: dict[str, dict[str, ReadAs]] = field(default_factory=dict)
    """How each column was read, by its table's place and its name. It decides no id, and so is no part of `content`."""

    def copy(self) -> "FittedState":
        return FittedState(**{name: dict(part) for name, part in vars(self).items()})

    def content(self) -> object:
        """Return it all as JSON-like data."""
        encoders = {key: [str(encoder.type), encoder.state()] for key, encoder in sorted(self.encoders.items())}
        spaces = {key: [space.roles, list(space.ranges)] for key, space in sorted(self.spaces.items())}
        return [encoders, self.columns(), spaces]

    def columns(self) -> dict[str, Shape | str]:
        """Return what it says of columns beyond their encoders, by place in the spec."""
        types = {f"{place}.type": str(kind) for place, kind in (self.summed | self.compared).items()}
        return dict(sorted({**self.shapes, **types}.items()))
