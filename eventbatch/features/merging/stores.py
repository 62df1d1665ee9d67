"""Merge whole feature stores, each kind of feature by its own function."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from eventbatch.backend.device_tree import device_arrays, map_device_arrays
from eventbatch.backend.protocol import Backend
from eventbatch.features.base import FeatureStore, StoredFeature
from eventbatch.features.histories.history import History, InputHistory
from eventbatch.features.merging.axes import Axis, differing_shards, rebuilt
from eventbatch.features.merging.candidates import merge_drawn_lists, merge_given_lists, merge_items
from eventbatch.features.merging.histories import merge_histories
from eventbatch.features.merging.output_groups import side_by_side
from eventbatch.features.ranking.items import Items
from eventbatch.features.ranking.lists import DrawnLists, GivenLists

_MERGERS: dict[type[StoredFeature], Callable[[Sequence[Any], Axis], StoredFeature]] = {
    History: merge_histories,
    InputHistory: merge_histories,
    GivenLists: merge_given_lists,
    DrawnLists: merge_drawn_lists,
    Items: merge_items,
}

_BYTES_OF_RANGES = 64
"""About what a feature stores for a sample, beside its events."""
_BYTES_OF_A_SEEN_ITEM = 16


def merge_stores(parts: Sequence[FeatureStore], rows: Sequence[np.ndarray | slice], backend: Backend) -> FeatureStore:
    """Return a store of these rising `rows` of each part, in that order. A slice stands for all of a part's samples.

    The parts' arrays are persistent arrays of `backend`, and so are those of the result.
    """
    with backend.planning():
        merged = _merge(parts, rows, backend)
        # What all shards share is taken from the first, where it is persistent already.
        shared = {id(array) for array in device_arrays(parts[0])}

        def persist_if_new(array: Any) -> object:
            return array if id(array) in shared else backend.persist(array)

        return map_device_arrays(merged, persist_if_new)


def _merge(parts: Sequence[FeatureStore], rows: Sequence[np.ndarray | slice], backend: Backend) -> FeatureStore:
    samples = Axis(backend, [own if isinstance(own, slice) else backend.upload(own) for own in rows])
    features = {}
    for name, first in parts[0].parts.items():
        if type(first) not in _MERGERS:
            raise differing_shards(f"a {type(first).__name__} has no rule in eventbatch.features.merging")
        features[name] = _MERGERS[type(first)]([part.parts[name] for part in parts], samples)

    columns = []
    for each in side_by_side([part.columns for part in parts]):
        columns.append(rebuilt(each, data=samples.values([column.data for column in each])))
    return FeatureStore(features, columns)


def are_stored_alike(parts: Sequence[FeatureStore]) -> bool:
    """Say whether the parts can be merged. In release 0.1.0, only the shards with a late link gave a field versions."""
    return len(set(map(_kinds_of_sources, parts))) <= 1


def _kinds_of_sources(store: FeatureStore) -> tuple[tuple[type, ...], ...]:
    kinds = []
    for feature in store.parts.values():
        for layout in feature.group_layouts if isinstance(feature, History) else ():
            group = layout.output_group
            kinds.append(tuple(type(output.source) for output in group.outputs))
            kinds.append(tuple(map(type, group.tokens.computed)) if group.tokens else ())
    return tuple(kinds)


def sample_bytes(store: FeatureStore, sample_count: int) -> np.ndarray:
    """Estimate the bytes that each sample of a store on the host adds to a merged one, if it shares no event."""
    sizes = np.full(sample_count, sum(column.sample_bytes for column in store.columns), np.int64)
    for feature in store.parts.values():
        sizes += _BYTES_OF_RANGES
        if isinstance(feature, History):
            for group, item_counts in zip(feature.group_layouts, feature.sizes.pieces, strict=True):
                sizes += item_counts * group.output_group.slot_bytes
        elif isinstance(feature, DrawnLists) and feature.pool.seen:
            seen = feature.pool.seen
            sizes += (np.asarray(seen.stops) - np.asarray(seen.starts)) * _BYTES_OF_A_SEEN_ITEM
    return sizes
