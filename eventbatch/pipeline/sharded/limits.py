"""A memory limit, and the sizes of work that follow from it."""

import numbers
import re
from dataclasses import dataclass
from decimal import Decimal

from eventbatch.errors import EventbatchError
from eventbatch.read.memory import in_units

_SIZE = re.compile(r"\s*(?P<number>\d+(?:\.\d+)?)\s*(?:(?P<prefix>[kmgt])(?P<binary>i?))?b?\s*", re.IGNORECASE)

_SMALLEST = 1000
_NOISE = 2**25
"""An overrun below this is no more than a process's memory varies by anyway."""
_LARGEST_RUN = 2**29
"""Arrow's plain strings hold less than 2 GiB."""


@dataclass(frozen=True)
class Limit:
    size: int

    @classmethod
    def of(cls, given: object) -> "Limit":
        """Read a number of bytes, or text with a unit.

        >>> Limit.of("1.5 GB").size, Limit.of("2MiB").size
        (1500000000, 2097152)
        """
        match = _SIZE.fullmatch(given) if isinstance(given, str) else None
        if match:
            power = " kmgt".index((match["prefix"] or " ").lower())
            base = 1024 if match["binary"] else 1000
            size = int(Decimal(match["number"]) * base**power)
        elif isinstance(given, numbers.Integral) and not isinstance(given, bool):
            size = int(given)
        else:
            raise EventbatchError(f"memory_limit: expected a size such as '4GB' or '512MiB', got {given!r:.60}.")
        if size < _SMALLEST:
            raise EventbatchError(f"memory_limit: {given!r} is {size} bytes. Give a size with its unit, such as '4GB'.")
        return cls(size)

    def refuse_if_far_over(self, needed: float, what: str) -> None:
        """Raise an error if something that cannot be cut smaller needs much more than the limit."""
        if needed > max(1.25 * self.size, self.size + _NOISE):
            raise EventbatchError(
                f"memory_limit: {what} takes about {in_units(int(needed))}, which is more than "
                f"{in_units(self.size)}. Raise `memory_limit` to {in_units(int(1.5 * needed))}."
            )

    @property
    def run(self) -> int:
        """The bytes of rows that are sorted at once. Parsing and sorting hold several copies of them."""
        return min(self.size // 12, _LARGEST_RUN)

    @property
    def partition(self) -> int:
        """The memory that a partition should take. The rest allows for its being larger than was estimated."""
        return self.size * 3 // 4

    @property
    def values(self) -> int:
        """How many values of partial statistics are merged at once."""
        return self.size // 512
