"""Find and convert the device arrays of a store.

A store is a tree of dataclasses, dicts, lists and tuples. Its device arrays are the dataclass fields annotated `Array`,
`PersistentArray` or `StoredArray`. On the NumPy backend they look like host arrays, so only the annotation tells.
"""

from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from functools import cache
from typing import Any, TypeAlias, TypeVar, Union, get_args, get_origin, get_type_hints

from eventbatch.backend.array_types import ON_DEVICE, Array, PersistentArray, StoredArray

_Tree = TypeVar("_Tree")

_Conversion: TypeAlias = Callable[[Array], object] | Callable[[PersistentArray], object]
"""All arrays of a tree are of one kind. The caller knows which, and passes a function that takes that kind."""


def map_device_arrays(tree: _Tree, change: _Conversion) -> _Tree:
    """Return a copy of the tree with `change` applied to each device array, such as `backend.persist`.

    An array that appears twice is changed once, and is still shared afterwards.
    """
    changed_by_id: dict[int, object] = {}

    def change_once(array: Any) -> object:
        if id(array) not in changed_by_id:
            changed_by_id[id(array)] = change(array)
        return changed_by_id[id(array)]

    changed: _Tree = _map_node(tree, change_once)
    return changed


def device_arrays(tree: object) -> list[StoredArray]:
    """List each device array of the tree once, in the order in which `map_device_arrays` visits them."""
    found: list[StoredArray] = []
    map_device_arrays(tree, found.append)
    return found


def map_nodes(tree: Any, kinds: tuple[type, ...], change: Callable[[Any], object]) -> Any:
    """Return a copy of the tree with `change` applied to each outermost node of these kinds."""
    if isinstance(tree, kinds):
        return change(tree)
    if is_dataclass(tree) and not isinstance(tree, type):
        names = [name for name, is_device_array in _fields_to_visit(type(tree)) if not is_device_array]
        return replace(tree, **{name: map_nodes(getattr(tree, name), kinds, change) for name in names})
    if isinstance(tree, dict):
        return {key: map_nodes(child, kinds, change) for key, child in tree.items()}
    if type(tree) in (list, tuple):
        return type(tree)(map_nodes(child, kinds, change) for child in tree)
    return tree


def _map_node(node: Any, change: Callable[[StoredArray], object]) -> Any:
    if node is None or type(node) in (str, int, bool):
        return node
    if is_dataclass(node) and not isinstance(node, type):
        changes = {}
        for name, is_device_array in _fields_to_visit(type(node)):
            value = getattr(node, name)
            if is_device_array and value is not None:
                changes[name] = change(value)
            else:
                changes[name] = _map_node(value, change)
        return replace(node, **changes)
    if isinstance(node, dict):
        return {key: _map_node(child, change) for key, child in node.items()}
    if type(node) in (list, tuple):
        return type(node)(_map_node(child, change) for child in node)
    return node


@cache
def _fields_to_visit(cls: type) -> tuple[tuple[str, bool], ...]:
    """Return the name of each field that may hold or contain a device array, and whether it is one itself."""
    hints = get_type_hints(cls, include_extras=True)
    # These lists have an element for each step of an epoch, and would be slow to walk.
    skipped = (list[int], list[tuple[int, ...]])
    names = [field.name for field in fields(cls) if hints[field.name] not in skipped]
    return tuple((name, _is_device_array(hints[name])) for name in names)


def _is_device_array(hint: object) -> bool:
    """Say whether an annotation is a device array, alone or in a union."""
    members = get_args(hint) if get_origin(hint) is Union else (hint,)
    return any(ON_DEVICE in getattr(member, "__metadata__", ()) for member in members)
