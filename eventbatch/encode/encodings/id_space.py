"""Id spaces: the special ids, then a block for each encoder."""

from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

from eventbatch.backend.special_ids import IGNORE
from eventbatch.encode.encodings.base import IdEncoder
from eventbatch.errors import EventbatchError, choices

_UNSEEN_GROUP = -1


@dataclass(frozen=True)
class Token:
    """This says what an id stands for: a `value` of a table's field, or a `role` such as `"pad"`."""

    table: str | None = None
    """The id belongs to a field of this table."""
    field: str | None = None
    """The id belongs to this field."""
    value: object = None
    """The id stands for this value. A bucket's is the pair `(low, high)`."""
    role: str | None = None
    """A special id has this role, such as `"pad"` or `"mask"`. Other ids have None."""


@dataclass(frozen=True)
class Block:
    key: str
    """The encoder's, in the fitted state."""
    table: str | None
    field: str
    encoder: IdEncoder


@dataclass(frozen=True)
class IdSpace:
    roles: tuple[str, ...]
    blocks: tuple[Block, ...]

    @cached_property
    def _offsets(self) -> list[int]:
        return list(accumulate((block.encoder.size for block in self.blocks), initial=len(self.roles)))

    @property
    def size(self) -> int:
        return self._offsets[-1]

    @cached_property
    def ranges(self) -> dict[str, range]:
        """Each block's ids, by its key."""
        return {block.key: range(*ends) for block, ends in zip(self.blocks, pairwise(self._offsets), strict=True)}

    def role_id(self, role: str) -> int:
        if role not in self.roles:
            raise EventbatchError(f"there is no role {role!r} {choices(role, self.roles)}")
        return self.roles.index(role)

    def decode(self, number: int) -> Token:
        if number == IGNORE:
            return Token(role="ignore")
        if number == _UNSEEN_GROUP and not self.roles:
            return Token(role="unknown")
        if not 0 <= number < self.size:
            raise EventbatchError(f"there is no id {number}: ids run from 0 to {self.size - 1}.")
        if number < len(self.roles):
            return Token(role=self.roles[number])
        index = bisect_right(self._offsets, number) - 1
        block = self.blocks[index]
        return Token(block.table, block.field, block.encoder.value(number - self._offsets[index]))
