"""Say where two trees differ."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from eventbatch.storage.hashes import content_hash
from eventbatch.storage.trees import below, fetched

_COLUMN = (pa.Array, pa.ChunkedArray)


def differences(left: object, right: object, *, most: int = 10) -> list[str]:
    """Return a line for each of the first places that differ. There are none just when the content hashes agree.

    >>> differences({"bins": 8, "cuts": [1, 2]}, {"bins": 4, "cuts": [1, 2.0], "seed": 0})
    ['bins: 8 against 4', 'cuts[1]: 2 against 2.0', 'seed: absent against 0']
    """
    return [f"{place}: {what}" if place else what for place, what in itertools.islice(_walk(left, right, ""), most)]


def _show(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"{value.dtype} of shape {value.shape}"
    if isinstance(value, _COLUMN):
        return f"{len(value):,} of Arrow {value.type}"
    if isinstance(value, pa.Table):
        return f"a table of {value.column_names}"
    return f"{value!r:.100}"


def _walk(left: Any, right: Any, place: str) -> Iterator[tuple[str, str]]:
    """Yield each place where two trees differ, with what each has there."""
    if left is right or (type(left) is type(right) and type(left) in (str, int) and left == right):
        return
    left, right = fetched(left), fetched(right)

    def both(kind: Any) -> bool:
        return isinstance(left, kind) and isinstance(right, kind)

    if both(Mapping):
        yield from _walk_mappings(left, right, place)
    elif both(list) or both(tuple):
        if len(left) != len(right):
            yield place, f"{len(left):,} items against {len(right):,}"
        for position, pair in enumerate(zip(left, right, strict=False)):
            yield from _walk(pair[0], pair[1], below(place, position))
    elif both(pa.Table) and left.column_names == right.column_names:
        for name, *columns in zip(left.column_names, left.columns, right.columns, strict=True):
            yield from _walk(columns[0], columns[1], below(place, name))
    elif content_hash(left) != content_hash(right):
        if not (both(np.ndarray) or both(_COLUMN)) or _show(left) != _show(right):
            yield place, f"{_show(left)} against {_show(right)}"
        elif both(_COLUMN):
            row = _first_difference(left, right)
            yield below(place, row), f"{_show(left[row].as_py())} against {_show(right[row].as_py())}"
        else:
            index = np.unravel_index(_first_difference(left.reshape(-1), right.reshape(-1)), left.shape)
            yield f"{place}{list(map(int, index))}", f"{left[index]} against {right[index]}"


def _walk_mappings(left: Mapping[Any, Any], right: Mapping[Any, Any], place: str) -> Iterator[tuple[str, str]]:
    for key in {**left, **right}:
        if key in left and key in right:
            yield from _walk(left[key], right[key], below(place, key))
        else:
            sides = (_show(fetched(side[key])) if key in side else "absent" for side in (left, right))
            yield below(place, key), " against ".join(sides)
    if left.keys() == right.keys() and content_hash(list(left)) != content_hash(list(right)):
        yield place, f"keys in the order {_show(list(left))} against {_show(list(right))}"


def _first_difference(left: Any, right: Any) -> int:
    """Bisect by hash, which treats NaN, null and nesting as the whole comparison does."""
    start, end = 0, len(left)
    while end - start > 1:
        middle = (start + end) // 2
        if content_hash(left[start:middle]) == content_hash(right[start:middle]):
            start = middle
        else:
            end = middle
    return start
