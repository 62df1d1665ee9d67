"""Find the id space of an input, a target or one of their fields."""

from eventbatch.encodings.id_space import IdSpace
from eventbatch.errors import EventbatchError, choices
from eventbatch.fitting.state import State
from eventbatch.spec import Spec
from eventbatch.store.fields import Field
from eventbatch.targets.base import InputTarget


class IdLookup:
    def __init__(self, spec: Spec, state: State) -> None:
        self._spec, self._state, self._fields = spec, state, spec.fields()

    def _with_ids(self, name: str) -> list[Field]:
        if name not in self._fields:
            raise EventbatchError(f"there is no input or target {name!r} {choices(name, self._fields)}")
        target = self._spec.targets.get(name)
        owner = target.input if isinstance(target, InputTarget) and target.has_input_ids else name
        return [field for field in self._fields[owner] if field.space]

    def _space_of(self, field: Field) -> IdSpace:
        assert field.space
        return self._state.spaces[field.space.key]

    def space(self, name: str, field: str | None) -> IdSpace:
        """With no `field`, that is the space of the tokens, or else the only one of a label or a shared space."""
        fields = self._with_ids(name)
        whole = [each for each in fields if each.use == "tokens"]
        apart = {"field_ids" if each.use == "field_ids" else each.name: each for each in fields if each.use != "tokens"}
        if len(spaces := {each.space for each in fields}) == 1 and (
            fields[0].is_label or any(s and s.name for s in spaces)
        ):
            whole = fields
        if field in apart or (field is None and whole):
            return self._space_of(whole[0] if field is None else apart[field])
        if whole and not apart:
            raise EventbatchError(f"{name}: has one id space for all of its fields. Leave `field` out.")
        raise EventbatchError(
            f"{name}: `field` must name a field with ids, such as a `vocabulary` {choices(field, apart)}"
        )

    def range_of(self, name: str, field: str) -> range:
        fields = [each for each in self._with_ids(name) if each.use != "field_ids"]
        known = {f"{each.table}.{each.name}" if each.table else each.name: each for each in fields}
        found = [known[field]] if field in known else [each for each in fields if each.name == field]
        if len({(each.space, each.key) for each in found}) != 1:
            raise EventbatchError(f"{name}: {field!r} does not name one field with ids {choices(field, known)}")
        return self._space_of(found[0]).ranges[found[0].key]
