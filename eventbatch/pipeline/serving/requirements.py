"""`Requirements`: the rows and columns that a request must bring. `fetches.py` works them out."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta

import pyarrow as pa

from eventbatch.errors import counted
from eventbatch.read.types import type_name

ColumnTypes = Mapping[str, pa.DataType | None]
"""Each column's type in training. It is None where a state of the first release does not know it."""


@dataclass(frozen=True)
class Fetch:
    """One query: the rows of `table` whose `key` columns equal the `values` columns of any row of `source`.

    With a `time`, each key's rows are needed only from some time on, and up to the cut-off. That time is the earlier of
    the cut-off less `window`, and the time of the oldest of the newest `rows` rows before the cut-off.
    """

    table: str
    """The rows come from this table."""
    key: tuple[str, ...] = ()
    """The rows are looked up by these columns. With none, the whole table is needed."""
    source: str | None = None
    """The keys come from the rows already fetched from this table, or for None from the request's samples."""
    values: tuple[str, ...] = ()
    """These columns of the source hold the keys.

    There are none in a spec with no `samples`, where the key is the entity's own.
    """
    time: str | None = None
    """This column limits how far back to go. If it is None, all rows with the key are needed."""
    window: timedelta | int | None = None
    """The rows from this long before the cut-off up to it are needed, both ends included."""
    rows: int | None = None
    """The newest this many rows before the cut-off are needed, with all that share a time with them and those at the
    cut-off.
    """
    reason: str | None = None
    """This says why a table of events is needed from its start, or a table whole."""

    def __str__(self) -> str:
        because = f" ({self.reason})" if self.reason else ""
        if not self.key:
            return f"the whole table{because}"
        values = ", ".join(f"{self.source or 'samples'}.{name}" for name in self.values) or "the entity"
        extents = [f"the last {self.window}"] if self.window else []
        extents += [f"the newest {counted(self.rows, 'row')}"] if self.rows else []
        extent = f"{' and '.join(extents)} by {self.time}" if extents else "all rows"
        return f"where {', '.join(self.key)} = {values}: {extent}{because}"


@dataclass(frozen=True)
class TableRequirements:
    """This says what a request must bring of one table."""

    columns: ColumnTypes
    """These are the columns that are read, each with its Arrow type in training."""
    fetches: tuple[Fetch, ...]
    """A request brings each row that any of these queries finds, once, and in the table's own order."""


@dataclass(frozen=True)
class Requirements:
    """Made by `Fitted.requirements`. These rows give the same bits as whole tables do, and more rows do no harm."""

    samples: ColumnTypes
    """These are the samples' columns, each with its Arrow type in training."""
    tables: Mapping[str, TableRequirements]
    """This has the `TableRequirements` of each table."""
    fetches: tuple[Fetch, ...]
    """These are the queries of all tables, in the order in which to run them."""
    offset: timedelta | int
    """This is added to a sample's time to give its cut-off."""

    def __str__(self) -> str:
        lines = [f"samples: {_listed(self.samples)}"] if self.samples else []
        if self.offset:
            lines.append(f"  the cut-off is the sample's time plus {self.offset}")
        for name, table in self.tables.items():
            lines.append(f"{name}: {_listed(table.columns)}")
            lines += dict.fromkeys(f"  {fetch}" for fetch in table.fetches)
        return "\n".join(lines)


def _listed(columns: ColumnTypes) -> str:
    return ", ".join(name if kind is None else f"{name} ({_type_name(kind)})" for name, kind in columns.items())


def _type_name(kind: pa.DataType) -> str:
    return f"list of {type_name(kind.value_type)}" if pa.types.is_large_list(kind) else type_name(kind)
