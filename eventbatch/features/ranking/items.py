"""A catalogue: the keys of a table, numbered in the order in which they became known."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from eventbatch.backend.array_types import Array, StoredArray
from eventbatch.backend.placement import Entries
from eventbatch.backend.protocol import Backend, Tensors
from eventbatch.backend.rows import RowFields
from eventbatch.backend.sources import Elapsed, Stored
from eventbatch.errors import EventbatchError
from eventbatch.features.base import Epoch, EpochFeature, StoredFeature
from eventbatch.features.histories.key_lists import KeyLists
from eventbatch.join.database import Database
from eventbatch.join.lookup_tables import LookupTable
from eventbatch.join.request_keys import to_find_among


@dataclass(frozen=True)
class Items(StoredFeature):
    """The fields of all items. It adds nothing to a batch by itself: candidates and `Dataset.catalogue` read it."""

    keys: pa.Array
    fields: RowFields
    known: StoredArray | None
    """When each item became known, in rising order. None if the table has no time."""
    cutoff_margin: int
    """A cut-off less the last time that it can see."""

    def bind(self, epoch: Epoch) -> EpochFeature:
        return EpochFeature([])

    def read(self, cutoff: int | None, backend: Backend) -> tuple[list[Any], Tensors]:
        """Return the keys and the fields of the items that exist at the cut-off, or of all."""
        fields, count = self._at(cutoff, backend)
        gather = backend.gather_rows(fields, Entries(backend.send(np.zeros(1, np.int64)), [0, 1]))
        tensors = gather(0, backend.send(np.arange(count)), backend.send(np.zeros(count, np.int64)))
        return self.keys[:count].to_pylist(), tensors

    def _at(self, cutoff: int | None, backend: Backend) -> tuple[RowFields, int]:
        """Return the fields as one sample with that cut-off sees them, and how many items it sees."""
        if cutoff is None:
            for output in self.fields.outputs:
                if not isinstance(output.source, Stored):
                    name = output.batch_key[-1]
                    raise EventbatchError(f"the field {name!r} depends on the cut-off. Give one, as `cutoff=`.")
            return self.fields, len(self.keys)
        if isinstance(cutoff, bool) or not isinstance(cutoff, int | np.integer) or not abs(cutoff) < 2**63:
            raise EventbatchError(f"cutoff: expected a whole number, as in a batch's metadata, got {cutoff!r:.60}.")

        last_visible = cutoff - self.cutoff_margin
        cutoffs = backend.send(np.array([cutoff], np.int64))
        visible_until = backend.send(np.array([last_visible], np.int64))
        outputs = []
        for output in self.fields.outputs:
            if isinstance(output.source, Elapsed):
                output = replace(output, source=replace(output.source, cutoffs=cutoffs))
            outputs.append(output)
        fields = replace(self.fields, outputs=tuple(outputs), visible_until=visible_until)

        if self.known is None:
            return fields, len(self.keys)
        return fields, int(backend.fetch(self.known).searchsorted(last_visible, "right"))


def count_existing(items: LookupTable, database: Database) -> Array:
    """Count the items that each sample can see. They are the first."""
    xp, known = database.backend.xp, items.visible_from
    if known is None:
        return xp.full(len(database.samples), len(items.rows), np.int64)
    return xp.searchsorted(known, database.visible_until, "right")


def find_existing(lists: KeyLists, items: LookupTable, database: Database) -> Array:
    """Return the item that each of the samples' keys names, or -1 if there was none at the cut-off."""
    rows = items.find(to_find_among(items.keys, lists.keys, lists.owners, database), database.backend)
    exists = rows < count_existing(items, database)[lists.owners]
    return database.backend.xp.where(exists, rows, -1)
