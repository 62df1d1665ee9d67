"""A dataset's samples by their positions in it: after any filters, and across any shards."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import pyarrow as pa

from eventbatch.backend.placement import BatchKey
from eventbatch.errors import EventbatchError, choices
from eventbatch.features.histories.history import History
from eventbatch.join.sample_index import SampleIndex
from eventbatch.load.store import Store

_Reader = Callable[[SampleIndex], pa.Array | pa.ChunkedArray]


def _cutoffs(samples: SampleIndex) -> pa.Array:
    kind = pa.int64() if samples.clock == "ticks" else pa.timestamp(samples.clock, "UTC")
    return pa.nulls(len(samples), kind) if samples.cutoffs is None else pa.array(samples.cutoffs).cast(kind)


def _splits(samples: SampleIndex) -> pa.Array:
    codes = np.full(len(samples), -1)
    for code, rows in enumerate((samples.splits or {}).values()):
        codes[rows] = code
    return pa.array(list(samples.splits or ()), pa.string()).take(pa.array(codes, mask=codes < 0))


def _numbers(samples: SampleIndex) -> pa.Array:
    return pa.array(samples.numbered(np.arange(len(samples))))


def _of_table(samples: SampleIndex, values: pa.ChunkedArray) -> pa.ChunkedArray:
    return values if samples.table_rows is None else values.take(samples.table_rows)


def _label_keys(store: Store) -> list[BatchKey]:
    """List the tensors that say whether a sample has a label, and the labels that are lists."""
    keys = [column.batch_key for column in store.sample_columns]
    keys += [group.batch_key for part in _lists(store) for group in part.group_layouts]
    return [key for key in keys if key[0] == "targets"]


def _lists(store: Store) -> list[History]:
    """Find the fields that have a list for each sample."""
    parts = store.feature_store.parts.values()
    return [part for part in parts if isinstance(part, History) and not part.describes_layout]


def _has_label(store: Store, name: str) -> np.ndarray:
    has_label = np.zeros(len(store.samples), bool)
    for column in store.sample_columns:
        if column.batch_key[:3] in (("targets", name, "present"), ("targets", name, "has_label")):
            flags = store.backend.fetch(column.data)
            has_label |= flags if flags.ndim == 1 else flags.any(axis=1)
    for part in _lists(store):
        if part.group_layouts[0].batch_key == ("targets", name):
            has_label |= part.sizes.pieces[-1] > 0
    return has_label


_BUILT_IN: dict[str, _Reader] = {
    "sample_index": _numbers,
    "sample_id": lambda samples: _numbers(samples) if samples.ids is None else _of_table(samples, samples.ids),
    "entity_id": lambda samples: samples.entity_keys.take(samples.entities),
    "cutoff": _cutoffs,
    "split": _splits,
    "tile": lambda samples: pa.array(np.zeros(len(samples), np.int64) if samples.tiles is None else samples.tiles),
}


class SampleLocator:
    """Finds a dataset's samples by position, and reads their columns in that order.

    A member is the store itself, or one of its shards. `aliases` maps a column's name in the samples table to the name
    of the built-in column that holds it.
    """

    def __init__(self, store: Store, aliases: dict[str, str]) -> None:
        self._members, self._aliases = store.members, aliases
        self._rows = [member.samples.selected for member in self._members]
        self._offsets = np.cumsum([0, *map(len, self._rows)])

    @cached_property
    def _order(self) -> np.ndarray:
        """For each position, an index into the rows of all members, concatenated."""
        numbers = [member.samples.numbered(rows) for member, rows in zip(self._members, self._rows, strict=True)]
        return np.argsort(np.concatenate(numbers), kind="stable")

    def _joined(self, read: Callable[[Store], np.ndarray]) -> np.ndarray:
        """Read an array from each member, and return one value for each position."""
        own = [read(member)[rows] for member, rows in zip(self._members, self._rows, strict=True)]
        joined: np.ndarray = np.concatenate(own)[self._order]
        return joined

    def keys(self) -> np.ndarray:
        return self._joined(lambda member: member.samples.keys)

    def cutoffs(self) -> np.ndarray:
        if self._members[0].samples.cutoffs is None:
            raise EventbatchError("these samples have no cut-offs. Give them a `time`.")
        return self._joined(lambda member: np.asarray(member.samples.cutoffs))

    def lengths(self, name: str | None) -> np.ndarray:
        known = self._members[0].sequences
        chosen = self._members[0].leading_input if name is None else name
        if not isinstance(chosen, str) or chosen not in known:
            raise EventbatchError(f"name an input of events, not {name!r} {choices(name, known)}")
        return self._joined(lambda member: member.sequences[chosen].lengths)

    def labelled(self, name: str) -> np.ndarray:
        """Flag the samples that have a label of a target. Of several fields or codes, any one will do."""
        first = self._members[0]
        known = dict.fromkeys(key[1] for key in _label_keys(first))
        if not isinstance(name, str) or name not in known:
            raise EventbatchError(f"name a target with a label for each sample, not {name!r} {choices(name, known)}")
        return self._joined(lambda member: _has_label(member, name))

    def column(self, name: str) -> pa.ChunkedArray:
        passed = self._members[0].samples.passthrough
        readers = _BUILT_IN | {alias: _BUILT_IN[own] for alias, own in self._aliases.items()}
        readers |= dict.fromkeys(passed, lambda samples: _of_table(samples, samples.passthrough[name]))
        if not isinstance(name, str) or name not in readers:
            raise EventbatchError(
                f"the dataset kept no column {name!r} {choices(name, readers)} List it under `samples.passthrough`."
            )
        parts = zip(self._members, self._rows, strict=True)
        tables = [pa.table({"values": readers[name](member.samples).take(rows)}) for member, rows in parts]
        values = pa.concat_tables(tables, promote_options="permissive")["values"].take(self._order)
        return values.cast(values.type.value_type) if pa.types.is_dictionary(values.type) else values

    def locate(self, position: int) -> tuple[Store, int]:
        """Return the member that holds a sample, and the sample's row there."""
        index = self._order[position]
        member = self._offsets.searchsorted(index, "right") - 1
        row = self._rows[member][index - self._offsets[member]]
        return self._members[member], int(row)

    def of_members(self, positions: np.ndarray) -> list[np.ndarray]:
        """Return, for each member, its rows that are at these positions, in ascending order."""
        is_kept = np.zeros(self._offsets[-1], bool)
        is_kept[self._order[positions]] = True
        return [rows[own] for rows, own in zip(self._rows, np.split(is_kept, self._offsets[1:-1]), strict=True)]
