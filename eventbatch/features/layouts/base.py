"""What a layout must work out. Throughout, `lengths` has one element for each sample, in the epoch's order."""

from abc import abstractmethod
from collections.abc import Callable
from typing import ClassVar

import numpy as np

from eventbatch.options import Options

Shapes = list[tuple[int, ...]]


class Layout(Options):
    kind: str
    """This names the layout."""

    outputs: ClassVar[frozenset[str]]
    """The tensors that describe this layout in a batch."""

    @property
    def pad_left(self) -> bool:
        return False

    @property
    def longest(self) -> int | None:
        """The longest history that fits, if there is a limit."""
        return None

    @abstractmethod
    def slots_alone(self, lengths: np.ndarray) -> np.ndarray:
        """Return the slots that each sample would take in a batch of its own."""

    @abstractmethod
    def batch_end(self, lengths: np.ndarray, budget: int) -> Callable[[int], int]:
        """Return a function from a batch's first sample to the end of the longest batch within `budget` slots."""

    @abstractmethod
    def place(self, lengths: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, Shapes]:
        """Return the slots that each sample owns, its padding included, and the shape of each batch."""

    def tightest_order(self, lengths: np.ndarray, key: np.uint64 | None) -> np.ndarray | None:
        """Return an order of samples that wastes fewer slots than sorting by length does, if there is one.

        With a `key` the order is also random.
        """
        return None
