"""Find the id space of an input, a target or one of their fields."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from typing import TYPE_CHECKING

import numpy as np

from eventbatch.encode.encodings.id_space import IdSpace, Token
from eventbatch.encode.fields import Field
from eventbatch.encode.state import FittedState
from eventbatch.errors import EventbatchError, at, choices
from eventbatch.spec.resolved import ResolvedSpec

if TYPE_CHECKING:
    import torch
    from numpy.typing import ArrayLike


def _sharing_one_space(fields: list[Field]) -> list[Field]:
    """Find the fields whose space is meant when none is named."""
    spaces = {each.space for each in fields}
    if len(spaces) == 1 and (fields[0].is_label or any(space and space.name for space in spaces)):
        return fields
    return [each for each in fields if each.use == "tokens"]


def _with_own_spaces(fields: list[Field]) -> dict[str, Field]:
    """Return the fields that are not tokens, by the names under which a user asks for them."""
    by_name = {}
    for field in fields:
        if field.use != "tokens":
            by_name["field_ids" if field.use == "field_ids" else field.name] = field
    nodes = [field for field in fields if field.use == "nodes"]
    if not nodes:
        return by_name
    # A graph's fields go by `table.field`. The bare name works too, if only one table has it.
    uses = Counter(field.name for field in nodes)
    qualified = {f"{field.table}.{field.name}": field for field in nodes}
    return qualified | {name: field for name, field in by_name.items() if uses[name] == 1}


class IdLookup:
    def __init__(self, spec: ResolvedSpec, state: FittedState) -> None:
        self._spec, self._state, self._fields = spec, state, spec.fields

    def _with_ids(self, name: str) -> list[Field]:
        if name not in self._fields:
            raise EventbatchError(f"there is no input or target {name!r} {choices(name, self._fields)}")
        return [field for field in self._fields[self._spec.owner_of(name)] if field.space]

    def _space_of(self, field: Field) -> IdSpace:
        assert field.space
        if field.space.key not in self._state.spaces:
            raise EventbatchError(f"{field.place}: the fitted state has no ids for it. Fit it first.")
        return self._state.spaces[field.space.key]

    def space(self, name: str, field: str | None) -> IdSpace:
        """Return a field's id space. With no `field`, return that of the tokens, or of a label or a shared space."""
        fields = self._with_ids(name)
        whole, apart = _sharing_one_space(fields), _with_own_spaces(fields)
        if field in apart or (field is None and whole):
            return self._space_of(whole[0] if field is None else apart[field])
        if whole and not apart:
            raise EventbatchError(f"{name}: has one id space for all of its fields. Leave `field` out.")
        raise EventbatchError(
            f"{name}: `field` must name a field with ids, such as a `vocabulary` {choices(field, apart)}"
        )

    def role_id(self, name: str, role: str) -> int:
        """Return the id of a special role. Where each field has a space of its own, all have the same roles."""
        fields = sorted(self._with_ids(name), key=lambda each: each.use != "tokens")
        with at(name):
            if not fields:
                raise EventbatchError("has no ids, and so no roles. Name an input with a `vocabulary` or the like.")
            return self._space_of(fields[0]).role_id(role)

    def range_of(self, name: str, field: str) -> range:
        found = self.field_with_ids(name, field)
        return self._space_of(found).ranges[found.key]

    def field_with_ids(self, name: str, field: str) -> Field:
        """Find a field by its name. If a token and a column have the same name, the token is meant."""
        fields = [each for each in self._with_ids(name) if each.use != "field_ids"]
        tokens = {each.name for each in fields if each.use == "tokens"}
        fields = [each for each in fields if each.use == "tokens" or each.name not in tokens]
        known = {f"{each.table}.{each.name}" if each.table else each.name: each for each in fields}
        found = [known[field]] if field in known else [each for each in fields if each.name == field]
        if len({(each.space, each.key) for each in found}) != 1:
            raise EventbatchError(f"{name}: {field!r} does not name one field with ids {choices(field, known)}")
        return found[0]


class HasIds(ABC):
    """What a dataset and a fitted state can both say of ids."""

    @property
    @abstractmethod
    def _ids(self) -> IdLookup: ...

    def vocab_size(self, name: str, field: str | None = None) -> int:
        """Return the number of ids of an input or target, special ones included. `columns` need a `field`."""
        return self._ids.space(name, field).size

    def decode(self, name: str, ids: ArrayLike | torch.Tensor, field: str | None = None) -> list[Token]:
        """Say what each id stands for. Ids of any shape come back as one flat list."""
        space = self._ids.space(name, field)
        with at(name):
            try:
                numbers = np.ravel(ids.cpu() if hasattr(ids, "cpu") else ids)
            except ValueError as error:
                raise EventbatchError("these ids are lists of unequal length. Decode each list by itself.") from error
            if numbers.size and numbers.dtype.kind not in "iu":
                raise EventbatchError(f"ids are integers, and these are {numbers.dtype}.")
            return [space.decode(number) for number in numbers.tolist()]

    def id_range(self, name: str, field: str) -> range:
        """Return the ids of one field, named as `field` or `table.field`, for an output head of its own."""
        return self._ids.range_of(name, field)

    def role_id(self, name: str, role: str) -> int:
        """Return the id of a special role, such as `"mask"` or a marker's."""
        return self._ids.role_id(name, role)
