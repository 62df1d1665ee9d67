"""Where a loader stands among its epochs, and where its next pass starts."""

import numbers
from dataclasses import dataclass, replace

from eventbatch.errors import EventbatchError


@dataclass
class Position:
    epoch: int
    is_pinned: bool
    cursor: int = 0
    is_resuming: bool = False
    """A state was loaded, and nothing has been yielded since."""
    is_finished: bool = False
    """The last step was yielded. Trainers that count steps never ask for the one after it."""

    @classmethod
    def start(cls, pinned: int | None) -> "Position":
        return cls(pinned or 0, is_pinned=pinned is not None)

    def resumed(self, epoch: int, cursor: int) -> "Position":
        return Position(epoch, self.is_pinned, cursor, is_resuming=True)

    def at_epoch(self, epoch: int) -> "Position":
        if isinstance(epoch, bool) or not isinstance(epoch, numbers.Integral) or epoch < 0:
            raise EventbatchError(f"an epoch is a whole number from 0, got {epoch!r}.")
        if self.is_pinned or (self.is_resuming and epoch == self.epoch):
            return self
        return Position(int(epoch), is_pinned=False)

    def next_epoch(self) -> "Position":
        return Position(self.epoch + (not self.is_pinned), self.is_pinned)

    def for_next_pass(self) -> "Position":
        if self.is_finished:
            return self.next_epoch()
        return replace(self, cursor=self.cursor if self.is_resuming else 0)

    def advance(self, cursor: int, *, is_last: bool) -> None:
        self.cursor, self.is_resuming, self.is_finished = cursor, False, is_last
