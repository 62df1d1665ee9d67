"""One file or frame of a table, behind one interface."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import pyarrow as pa

from eventbatch.backend.columns import Column
from eventbatch.backend.protocol import Backend

HEAD_ROWS = 1000


class Part(ABC):
    label: str
    """What messages call it."""
    names: list[str]
    untyped = False

    @abstractmethod
    def head(self, names: Sequence[str]) -> pa.Table:
        """Return as many first rows as are cheap to get: enough to show the columns' types."""

    @abstractmethod
    def read(self, names: Sequence[str]) -> pa.Table: ...

    def read_on_device(self, names: Sequence[str], backend: Backend) -> dict[str, Column]:
        """Read the columns that need no trip through the host."""
        return {}
