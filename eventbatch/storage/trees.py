"""Plain data as JSON. What JSON lacks becomes an object with one key, which starts with `$`."""

import base64
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from eventbatch.errors import EventbatchError, at


@dataclass(frozen=True, eq=False)
class Lazy:
    """Stands for the array `fetch(source)`, which is fetched only while it is written, hashed or compared.

    Two with the same source object and the same function are one array.
    """

    source: Any
    fetch: Callable[[Any], Any]


ARROW = (pa.Array, pa.ChunkedArray, pa.Table)
BULK = (np.ndarray, Lazy, *ARROW)


def fetched(value: Any) -> Any:
    return value.fetch(value.source) if isinstance(value, Lazy) else value


def all_fetched(tree: Any) -> Any:
    """Return a tree with an array in place of each `Lazy`."""
    if isinstance(tree, dict):
        return {key: all_fetched(child) for key, child in tree.items()}
    if isinstance(tree, list | tuple):
        return type(tree)(map(all_fetched, tree))
    return fetched(tree)


def below(place: str, key: object) -> str:
    """Name a child.

    >>> below(below("", "tables"), 0)
    'tables[0]'
    """
    if not isinstance(key, str):
        return f"{place}[{key!r}]"
    return f"{place}.{key}" if place else key


def _type_as_text(value: pa.DataType) -> str:
    return base64.b64encode(pa.schema([("", value)]).serialize()).decode()


def _encode_scalar(value: object) -> Any:
    if value is None or isinstance(value, bool | str):
        return value
    if isinstance(value, bytes):
        return {"$bytes": base64.b64encode(value).decode()}
    if isinstance(value, np.generic) and value.dtype.kind in "biufcmM":
        return {"$number": [value.dtype.str, value.tobytes().hex()]}
    if isinstance(value, int):
        # Python refuses to print very long decimals, and other readers of JSON stop at 64 bits.
        return int(value) if -(2**63) <= value < 2**63 else {"$int": hex(value)}
    if isinstance(value, float):
        return value if math.isfinite(value) else {"$float": repr(value)}
    raise EventbatchError(
        f"a {type(value).__name__} cannot be saved here. Use dicts, lists, numbers, text, or NumPy or Arrow data."
    )


def encode(
    tree: object,
    encode_bulk: Callable[[Any], Any] = _encode_scalar,
    encode_type: Callable[[pa.DataType], str] = _type_as_text,
) -> Any:
    """Return `tree` as JSON data. `encode_bulk` is called once for each array or table; without it they are errors.

    >>> encode({"cuts": (0.5, math.inf), 7: b"a"})
    {'$dict': [['cuts', {'$tuple': [0.5, {'$float': 'inf'}]}], [7, {'$bytes': 'YQ=='}]]}
    """
    # Each array is held beside its node, so that its id is not given to another object.
    seen: dict[object, tuple[object, Any]] = {}

    def visit(value: Any, place: str) -> Any:
        if isinstance(value, Mapping):
            children = {key: visit(child, below(place, key)) for key, child in value.items()}
            if all(isinstance(key, str) and not key.startswith("$") for key in children):
                return children
            return {"$dict": [[visit(key, place), child] for key, child in children.items()]}
        if isinstance(value, list | tuple):
            items = [visit(child, below(place, position)) for position, child in enumerate(value)]
            return items if isinstance(value, list) else {"$tuple": items}
        if isinstance(value, pa.DataType):
            return {"$type": encode_type(value)}
        try:
            if not isinstance(value, BULK):
                return _encode_scalar(value)
            identity = (id(value.source), value.fetch) if isinstance(value, Lazy) else id(value)
            if identity not in seen:
                bulk = fetched(value)
                seen[identity] = value, encode_bulk(bulk) if isinstance(bulk, BULK) else _encode_scalar(bulk)
            return seen[identity][1]
        except EventbatchError:
            with at(place or "the data"):
                raise

    try:
        return visit(tree, "")
    except RecursionError:
        raise EventbatchError("the data contains itself, or is nested too deeply. Flatten it.") from None
    finally:
        # `visit` refers to itself, which would hold a device's memory until the next garbage collection.
        seen.clear()


_SCALARS: dict[str, Callable[[Any], Any]] = {
    "$bytes": base64.b64decode,
    "$float": float,
    "$int": lambda text: int(text, 16),
    "$number": lambda pair: np.frombuffer(bytes.fromhex(pair[1]), pair[0])[0],
    "$type": lambda text: pa.ipc.read_schema(pa.py_buffer(base64.b64decode(text))).types[0],
}


def decode(document: Any, readers: Mapping[str, Callable[[Any], Any]] | None = None) -> Any:
    """Undo `encode`. `readers` has a function for each tag that `encode_bulk` made."""
    tags = {**_SCALARS, **(readers or {})}

    def visit(node: Any) -> Any:
        if isinstance(node, list):
            return [visit(child) for child in node]
        if not isinstance(node, dict):
            return node
        tag = next(iter(node), "")
        if tag == "$tuple":
            return tuple(visit(node[tag]))
        if tag == "$dict":
            return dict(visit(node[tag]))
        return tags[tag](node[tag]) if tag.startswith("$") else {key: visit(child) for key, child in node.items()}

    return visit(document)
