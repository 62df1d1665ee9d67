"""Deal one stream of items among ranks."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Dealing:
    """Rank r of W takes the items r, r + W, and so on. A last round that is short is dropped, filled or left so."""

    rank: int
    world_size: int
    drop_last: bool
    fill_last: bool

    def count(self, total: int) -> int:
        """Return how many of `total` items this rank gets."""
        rounds, left_over = divmod(total, self.world_size)
        if self.drop_last or not left_over:
            return rounds
        return rounds + (self.fill_last or self.rank < left_over)

    def share_of(self, items: Iterator[Any]) -> Iterator[Any]:
        """Return this rank's items. The stream may have no end.

        >>> list(Dealing(rank=1, world_size=2, drop_last=False, fill_last=True).share_of(iter("abcde")))
        ['b', 'd', 'a']
        """
        return items if self.world_size == 1 else self._dealt(items)

    def _dealt(self, items: Iterator[Any]) -> Iterator[Any]:
        first_round = this_round = list(itertools.islice(items, self.world_size))
        while len(this_round) == self.world_size:
            yield this_round[self.rank]
            this_round = list(itertools.islice(items, self.world_size))

        if not self.count(len(this_round)):
            return
        filled = itertools.chain(this_round, itertools.cycle(first_round))
        yield next(itertools.islice(filled, self.rank, None))
