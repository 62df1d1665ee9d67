"""One file or frame of a table, behind one interface."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

import pyarrow as pa

from eventbatch.backend.columns import Column
from eventbatch.backend.protocol import Backend

HEAD_ROWS = 1000


class Fragment(ABC):
    """One file or frame. In the Arrow tables that it gives, `is_untyped(field)` says which columns are untyped text."""

    names: list[str]
    is_tiny: bool = False
    """Whether it is known, with no reading, to take no memory worth a check."""

    takes_parts: bool = False
    """Whether it reads a `Part` of a nested column itself. If not, it is asked for the whole column."""

    schema: pa.Schema | None = None
    """The columns' types and metadata, in a format that stores them."""
    row_count: int | None = None
    """The number of rows, where it is known with no reading."""
    row_group_offsets: Sequence[int] = ()
    """The stored row at which each row group starts, and then the total, in a format that has row groups."""

    def row_groups(self, start: int, stop: int) -> "Fragment":
        """Return a fragment whose `tables` are those that this one gives for these row groups."""
        raise NotImplementedError

    def search_names(self, is_sought: Callable[[str], bool]) -> None:
        """Add to `names` until one is sought, in a format that has no list of its columns."""
        return

    def hint(self, name: str) -> str:
        """Say which option might find a column that is not there."""
        return ""

    @abstractmethod
    def head(self, names: Sequence[str]) -> pa.Table:
        """Return as many first rows as are cheap to get: enough to show the columns' types."""

    @abstractmethod
    def tables(self, names: Sequence[str], max_bytes: int | None = None) -> Iterator[pa.Table]:
        """Yield all rows, in at least one table. With `max_bytes`, hold about that much at a time."""

    def read(self, names: Sequence[str]) -> list[pa.Table]:
        """Return all rows, in as few tables as their types allow."""
        tables = list(self.tables(names))
        if len(tables) == 1:
            return tables
        return [pa.concat_tables(run) for _, run in groupby(tables, lambda table: table.schema.serialize())]

    @abstractmethod
    def estimate_size(self, names: Sequence[str]) -> tuple[int, int]:
        """Estimate the number of rows, and the bytes that these columns take once they are read."""

    def read_on_device(self, names: Sequence[str], backend: Backend) -> dict[str, Column]:
        """Read the columns that need no trip through the host."""
        return {}
