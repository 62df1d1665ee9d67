"""An axis of a merged store, such as its samples or an input's events, and the elements that each part gives it.

Two shards give two samples each. Their events are those that these samples have, and the rest are left behind::

                  shard 0            shard 1          merged
    events        a b c d e          v w x y          a b d e w x
    starts        0 3                1 1              0 2 4 4
    counts        2 2                1 2              2 2 1 2
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields, is_dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from eventbatch.backend.array_types import Array, StoredArray
from eventbatch.backend.device_ragged import offsets_of, regroup, spread
from eventbatch.backend.protocol import Backend
from eventbatch.errors import EventbatchError

_Part = TypeVar("_Part")

Chosen = Array | slice
"""The rising elements of one part, or a slice from its start."""


@dataclass(frozen=True)
class Axis:
    backend: Backend
    chosen: Sequence[Chosen]
    """[parts]"""
    _merged: dict[tuple[object, ...], tuple[Sequence[StoredArray], Array]] = field(default_factory=dict)
    """What `values` has made, so that an array that several features share stays shared."""

    @cached_property
    def sizes(self) -> list[int]:
        """How many elements each part gives."""
        return [own.stop if isinstance(own, slice) else len(own) for own in self.chosen]

    @cached_property
    def _firsts(self) -> list[int]:
        """Where each part's elements start in the merged store."""
        return [0, *accumulate(self.sizes)]

    def with_elements(self, chosen: Sequence[Chosen]) -> "Axis":
        """Return another axis of the same store."""
        return Axis(self.backend, chosen, self._merged)

    def of_each(self, arrays: Iterable[StoredArray]) -> list[Array]:
        """Return the chosen values of each part's array."""
        return [self.backend.as_working(array)[own] for array, own in zip(arrays, self.chosen, strict=True)]

    def values(self, arrays: Sequence[StoredArray]) -> Array:
        """Merge arrays that have a value, or a row of values, for each element."""
        elements = [own.stop if isinstance(own, slice) else ("array", id(own)) for own in self.chosen]
        key = (*map(id, arrays), *elements)
        if key not in self._merged:
            # Holding the arrays and the elements keeps their ids from being used again.
            held: list[Any] = [*arrays, *self.chosen]
            self._merged[key] = held, self.concatenate(self.of_each(arrays))
        return self._merged[key][1]

    def optional_values(self, arrays: Sequence[StoredArray | None], default: int | None = None) -> Array | None:
        """Do as `values`, where a part may have no array. It then has the int64 `default` for each element."""
        if all(array is None for array in arrays):
            return None
        if default is None:
            return self.values([present(array) for array in arrays])
        pieces = []
        for array, own, size in zip(arrays, self.chosen, self.sizes, strict=True):
            if array is None:
                pieces.append(self.backend.xp.full(size, default, np.int64))
            else:
                pieces.append(self.backend.as_working(array)[own])
        return self.concatenate(pieces)

    def host_values(self, arrays: Sequence[np.ndarray]) -> np.ndarray:
        """Do as `values`, for arrays on the host."""
        return np.concatenate([array[own] for array, own in zip(arrays, self._on_host, strict=True)])

    def arrow_values(self, arrays: Sequence[pa.Array]) -> pa.Array:
        """Do as `values`, for Arrow arrays."""
        pairs = zip(arrays, self._on_host, strict=True)
        return concatenate_arrow([array[own] if isinstance(own, slice) else array.take(own) for array, own in pairs])

    @cached_property
    def _on_host(self) -> list[np.ndarray | slice]:
        return [own if isinstance(own, slice) else self.backend.download(own) for own in self.chosen]

    def pointers(self, indices: Sequence[Array]) -> Array:
        """Merge arrays that point at chosen elements, or at the ends of ranges of them."""
        xp = self.backend.xp
        pieces = []
        for own_indices, own, first in zip(indices, self.chosen, self._firsts, strict=False):
            wide = own_indices.astype(np.int64)
            pieces.append(first + (wide if isinstance(own, slice) else xp.searchsorted(own, wide)))

        dtype = np.result_type(*(own.dtype for own in indices))
        if self._firsts[-1] > np.iinfo(dtype).max:
            raise EventbatchError(
                f"the shards that are mixed have {self._firsts[-1]:,} events, which is too many for one store. "
                "Lower `resident_shards`."
            )
        return xp.concatenate(pieces).astype(dtype, copy=False)

    def ranges(self, starts: Sequence[StoredArray], stops: Sequence[StoredArray]) -> tuple["Axis", Array, Array]:
        """Each element has a range along another axis. Return that axis, and the merged starts and stops."""
        own_starts, own_stops = self.of_each(starts), self.of_each(stops)
        inner = self.covered_by(own_starts, own_stops)
        return inner, inner.pointers(own_starts), inner.pointers(own_stops)

    def covered_by(self, starts: Sequence[Array], stops: Sequence[Array]) -> "Axis":
        """Return the axis of what the chosen elements' ranges hold. A part that is whole keeps its gaps too."""
        chosen: list[Chosen] = []
        for own_starts, own_stops, own in zip(starts, stops, self.chosen, strict=True):
            if isinstance(own, slice):
                chosen.append(slice(0, int(own_stops.max()) if len(own_stops) else 0))
            else:
                chosen.append(union_of_ranges(own_starts, own_stops, self.backend))
        return self.with_elements(chosen)

    def lists(self, offsets: Sequence[StoredArray]) -> tuple["Axis", Array]:
        """Each element has a list along another axis. Return that axis, and the merged offsets."""
        chosen: list[Chosen] = []
        sizes = []
        for array, own in zip(offsets, self.chosen, strict=True):
            own_offsets = self.backend.as_working(array).astype(np.int64, copy=False)
            if isinstance(own, slice):
                assert int(own_offsets[0]) == 0
                own_offsets = own_offsets[: own.stop + 1]
                chosen.append(slice(0, int(own_offsets[-1])))
            else:
                items, own_offsets = regroup(own_offsets, own, self.backend)
                chosen.append(items)
            sizes.append(own_offsets[1:] - own_offsets[:-1])
        return self.with_elements(chosen), offsets_of(self.concatenate(sizes), self.backend)

    def repeated(self, width: int) -> "Axis":
        """Each element has `width` elements of another axis. Return that axis."""
        if width == 1:
            return self
        chosen: list[Chosen] = []
        for own in self.chosen:
            if isinstance(own, slice):
                chosen.append(slice(0, own.stop * width))
            else:
                chosen.append(spread(own * width, self.backend.xp.full(len(own), width, np.int64), self.backend)[0])
        return self.with_elements(chosen)

    def concatenate(self, pieces: Sequence[Array]) -> Array:
        """A shard stores integers in the narrowest type that holds its own, so the types may differ."""
        dtype = np.result_type(*(piece.dtype for piece in pieces))
        return self.backend.xp.concatenate([piece.astype(dtype, copy=False) for piece in pieces])


def union_of_ranges(starts: Array, stops: Array, backend: Backend) -> Array:
    """Return, in rising order, the elements that any of the ranges holds.

    Sorting the starts and the stops apart covers the same elements, and each range then overlaps only the one before.
    """
    xp = backend.xp
    starts = xp.sort(starts.astype(np.int64))
    stops = xp.sort(stops.astype(np.int64))
    previous_stops = xp.concatenate([starts[:1], stops[:-1]])
    starts = xp.maximum(starts, previous_stops)
    return spread(starts, stops - starts, backend)[0]


def concatenate_arrow(pieces: Sequence[pa.Array | pa.ChunkedArray]) -> pa.Array:
    """Join arrays whose types may differ, as where one shard has only nulls."""
    tables = [pa.table({"values": piece}) for piece in pieces]
    return pa.concat_tables(tables, promote_options="permissive")["values"].combine_chunks()


def present(value: _Part | None) -> _Part:
    """Return what one part has because the others have it."""
    if value is None:
        raise differing_shards("one lacks an array that another has")
    return value


def rebuilt(parts: Sequence[_Part], shared: Sequence[str] = (), **merged: object) -> _Part:
    """Return the first dataclass with the `merged` fields replaced.

    The `shared` fields hold arrays that are the same in every shard. All other fields must be equal, and hold no array.
    """
    first: Any = parts[0]
    if any(type(part) is not type(first) for part in parts):
        raise differing_shards(f"one has a {type(first).__name__} where another has not")
    for name in {each.name for each in fields(first)} - {*merged, *shared}:
        values = [getattr(part, name) for part in parts]
        if any(map(_holds_array, values)):
            raise differing_shards(f"{type(first).__name__}.{name} has no rule in eventbatch.features.merging")
        if any(value != values[0] for value in values):
            raise differing_shards(f"they differ in {type(first).__name__}.{name}")
    result: _Part = replace(first, **merged)
    return result


def _holds_array(value: object) -> bool:
    if is_dataclass(value):
        return any(_holds_array(getattr(value, each.name)) for each in fields(value))
    if isinstance(value, list | tuple):
        return any(map(_holds_array, value))
    return hasattr(value, "nbytes") and not isinstance(value, np.generic)


def differing_shards(reason: str) -> EventbatchError:
    return EventbatchError(f"these shards cannot be mixed: {reason}. Give the loader `mix_shards=False`.")
