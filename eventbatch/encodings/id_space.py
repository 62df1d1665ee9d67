"""Id spaces: the special ids, then a block for each field."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from eventbatch.encodings.base import IdEncoder
from eventbatch.errors import EventbatchError
from eventbatch.special_ids import IGNORE, ROLES


@dataclass(frozen=True)
class Token:
    """What an id stands for: a `value` of a table's field, or a `role` such as `"pad"`."""

    table: str | None = None
    field: str | None = None
    value: object = None
    role: str | None = None


class IdSpace:
    def __init__(self, blocks: Sequence[tuple[str | None, str, IdEncoder]], roles: Sequence[str] = ROLES) -> None:
        """Each block is a table, a field and its encoder."""
        self._blocks, self._roles = blocks, roles
        *self.firsts, self.size = accumulate((encoder.size for _, _, encoder in blocks), initial=len(roles))
        if self.size >= 2**31:
            raise EventbatchError(f"{self.size:,} ids do not fit in 32 bits. Set `max_size` on the largest vocabulary.")

    def decode(self, number: int) -> Token:
        if number == IGNORE:
            return Token(role="ignore")
        if not 0 <= number < self.size:
            raise EventbatchError(f"there is no id {number}: ids run from 0 to {self.size - 1}.")
        if number < len(self._roles):
            return Token(role=self._roles[number])
        block = bisect_right(self.firsts, number) - 1
        table, field, encoder = self._blocks[block]
        return Token(table, field, encoder.value(number - self.firsts[block]))
