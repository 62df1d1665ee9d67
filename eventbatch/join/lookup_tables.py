"""Lookup tables: tables that are joined to no entity, since any sample may see any of their rows.

They hold a graph's nodes and a catalogue's items. `make_lookup_tables.py` builds them.
"""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import numpy as np
import pyarrow as pa

from eventbatch.backend.array_types import Array
from eventbatch.backend.columns import Codes
from eventbatch.backend.event_ranges import NEVER
from eventbatch.backend.protocol import Backend
from eventbatch.join.rows_by_key import take_or_fill
from eventbatch.join.table_rows import TableRows
from eventbatch.read.keys import positions_in

LookupKind: TypeAlias = Literal["nodes", "items", "events"]
"""`nodes` has a row for each row of the source. `items` has one for each key, in the order that they became known.

`events` are what the items' aggregates are made of. Their `keys` are the distinct entities, which `rows` refer to.
"""

LookupName: TypeAlias = tuple[str, LookupKind]
"""A table's name and a kind. One table may be looked up in both ways."""


@dataclass(frozen=True)
class LookupRequest:
    """What an input needs of a lookup table, beyond the columns of its fields."""

    table: str
    kind: LookupKind
    links: tuple[str, ...] = ()
    """The links that a graph follows from this table."""
    is_root: bool = False
    """Whether a graph starts in this table, so that its rows must be found by key."""


@dataclass(frozen=True)
class LookupTable:
    """The nodes, the items or the items' events that one table gives."""

    table: str
    rows: TableRows
    keys: pa.Array = None
    """[rows] Each row's key, or null for a row that is left out. None if no row is looked up by key."""
    links: dict[str, Array] = field(default_factory=dict)
    """[rows] For each link, the row of the other table that each row leads to, or -1."""

    @property
    def visible_from(self) -> Array | None:
        return self.rows.visible_from

    def find(self, keys: Codes, backend: Backend) -> Array:
        """Return the row that has each key, or -1."""
        positions = positions_in(self.keys, keys.dictionary)
        # A missing key must not match the null of a row that is left out.
        is_present = keys.dictionary.is_valid().to_numpy(zero_copy_only=False)
        return keys.look_up(np.where(is_present, positions, -1).astype(np.int64), backend)

    def visible(self, rows: Array, visible_until: Array, backend: Backend) -> Array:
        """Return `rows`, with -1 in place of each `rows[i]` that is not known by `visible_until[i]`."""
        if self.visible_from is None:
            return rows
        known = take_or_fill(self.visible_from, rows, NEVER, backend)
        return backend.xp.where(known <= visible_until, rows, -1)

    def seen_at(self, visible_until: Array, backend: Backend) -> Array:
        """Take a time for each row of this table, and replace it with NEVER where the row is not known by then."""
        if self.visible_from is None:
            return visible_until
        return backend.xp.where(self.visible_from <= visible_until, visible_until, NEVER)
