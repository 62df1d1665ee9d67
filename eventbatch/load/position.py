"""Where a loader stands among its epochs, and where its next pass starts."""

import numbers
from dataclasses import dataclass, replace
from typing import Self

from eventbatch.errors import EventbatchError


def _natural(name: str, value: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or value < 0:
        raise EventbatchError(f"{name}: expected a whole number from 0, got {value!r}.")
    return int(value)


@dataclass
class Position:
    epoch: int
    is_pinned: bool
    """The loader was given `epoch=`, so every pass repeats that epoch."""
    cursor: int = 0
    """How many of the epoch's batches are done, over all ranks."""
    is_resuming: bool = False
    """A state was loaded, and nothing has been yielded since."""
    is_skipping: bool = False
    """The cursor holds for whichever epoch is set next."""
    is_finished: bool = False
    """The last step was yielded. Trainers that count steps never ask for the one after it."""

    @classmethod
    def start(cls, pinned: int | None) -> "Position":
        return cls(pinned or 0, is_pinned=pinned is not None)

    def resumed(self, epoch: int, cursor: int) -> "Position":
        return Position(epoch, self.is_pinned, cursor, is_resuming=True)

    def skipping(self, steps: int, world_size: int) -> "Position":
        cursor = _natural("steps", steps) * world_size
        return Position(self.for_next_pass().epoch, self.is_pinned, cursor, is_resuming=True, is_skipping=True)

    def at_epoch(self, epoch: int) -> "Position":
        """Return the position after `set_epoch`."""
        epoch = _natural("epoch", epoch)
        if self.is_pinned or (self.is_resuming and epoch == self.epoch):
            return self
        if self.is_skipping:
            return replace(self, epoch=epoch)
        return Position(epoch, is_pinned=False)

    def next_epoch(self) -> "Position":
        epoch = self.epoch if self.is_pinned else self.epoch + 1
        return Position(epoch, self.is_pinned)

    def for_next_pass(self) -> "Position":
        """Return where a new pass starts. A pass that was abandoned starts again."""
        if self.is_finished:
            return self.next_epoch()
        return replace(self, cursor=self.cursor if self.is_resuming else 0)

    def advance(self, cursor: int, *, is_last: bool) -> None:
        """Record that a step was yielded."""
        self.cursor = cursor
        self.is_resuming = False
        self.is_skipping = False
        self.is_finished = is_last


class Positioned:
    """A loader that has a position, and the attributes through which trainers set its epoch."""

    _position: Position
    batch_sampler = None

    @property
    def epoch(self) -> int:
        """This is the epoch of the current pass, or of the next one if none is under way."""
        return self._position.epoch

    @property
    def sampler(self) -> Self:
        """This is the loader itself, since Lightning calls `loader.sampler.set_epoch`."""
        return self
