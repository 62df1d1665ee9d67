"""The bytes that a store's fingerprint is a hash of.

Saved loader states hold that fingerprint, so it must not depend on how compactly a release stores the values. Values
that events share are therefore hashed as if each event had its own, a few events at a time.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, cast

import numpy as np

from eventbatch.backend.array_types import StoredArray
from eventbatch.backend.columns import LinkedLists, Lists
from eventbatch.backend.device_ragged import spelled_out
from eventbatch.backend.device_tree import device_arrays, map_device_arrays, map_nodes
from eventbatch.backend.output_groups import EventItems, OutputGroup
from eventbatch.backend.protocol import Backend
from eventbatch.backend.ragged import ranges
from eventbatch.backend.sources import ByTable, Linked, Stored
from eventbatch.devices import open_backend
from eventbatch.features.base import FeatureStore

_ROWS_AT_ONCE = 2**24
_SHARED_VALUES_AT_ONCE = 2**20


class _OnHost:
    """Stands in a store's tree for an array whose `parts` are on the host."""

    def __init__(self, parts: Iterator[np.ndarray]) -> None:
        self.parts = parts


@dataclass(frozen=True)
class _Speller:
    backend: Backend
    done: dict[int, Any]
    """By the id of an array of each source or column. What stands twice in the store is hashed once."""

    def __call__(self, node: OutputGroup | LinkedLists) -> object:
        if isinstance(node, LinkedLists):
            if id(node.rows) not in self.done:
                self.done[id(node.rows)] = self._lists(node)
            return self.done[id(node.rows)]
        outputs = []
        for output in node.outputs:
            source = output.source
            if isinstance(source, Linked | ByTable):
                values = self.done.setdefault(id(source.data), _OnHost(self._values(source, node.pieces)))
                source = Stored(cast(StoredArray, values))
            outputs.append(replace(output, source=source))
        return replace(node, outputs=tuple(outputs))

    def _lists(self, column: LinkedLists) -> Lists:
        lists = spelled_out(map_device_arrays(column, self.backend.fetch), open_backend("cpu"))
        assert isinstance(lists, Lists)
        # Another column may have the very same flags.
        return replace(map_device_arrays(lists, _whole), present=column.present)

    def _values(self, source: Linked | ByTable, items: EventItems) -> Iterator[np.ndarray]:
        data = self.backend.fetch(source.data)
        if isinstance(source, ByTable):
            rows = self.backend.fetch(source.positions) - source.first
            rows[(rows < 0) | (rows >= len(data))] = len(data) - 1
        else:
            rows = self.backend.fetch(source.rows)

        if isinstance(source, Linked) and source.per == "piece":
            assert items.offsets is not None
            offsets = self.backend.fetch(items.offsets)
            bounds = offsets.searchsorted(np.arange(0, offsets[-1], _SHARED_VALUES_AT_ONCE)).tolist()
            for first, stop in pairwise([*bounds, len(rows)]):
                yield data[ranges(rows[first:stop].astype(np.int64), np.diff(offsets[first : stop + 1]))]
        else:
            step = max(_SHARED_VALUES_AT_ONCE // data[:1].size, 1) if len(data) else 1
            for first in range(0, len(rows), step):
                yield data[rows[first : first + step]]


def _whole(array: np.ndarray) -> _OnHost:
    return _OnHost(iter([array]))


def stored_bytes(feature_store: FeatureStore, backend: Backend) -> Iterator[memoryview]:
    """Yield the content of each of the store's arrays, in parts."""
    arrays: list[Any] = device_arrays(map_nodes(feature_store, (OutputGroup, LinkedLists), _Speller(backend, {})))
    for array in arrays:
        parts = array.parts if isinstance(array, _OnHost) else _parts_of(array, backend)
        for part in parts:
            yield np.ascontiguousarray(part).data


def _parts_of(array: StoredArray, backend: Backend) -> Iterator[np.ndarray]:
    for first in range(0, len(array), _ROWS_AT_ONCE):
        yield backend.fetch(array[first : first + _ROWS_AT_ONCE])
