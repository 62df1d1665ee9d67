"""What fitting learns: all that is needed to encode other data in the same way."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from eventbatch.errors import EventbatchError
from eventbatch.fitting.state import State
from eventbatch.options import fingerprint
from eventbatch.packing import pack, pack_spec, unpack
from eventbatch.read.clock import Clock
from eventbatch.spec import Spec
from eventbatch.store.fields import Field


def _outline(fields: list[Field]) -> list[tuple[Any, ...]]:
    return [
        (
            [origin.place for origin in field.origins] or [field.place],
            field.key,
            field.space and field.space.key,
            field.encoding.settings(),
            field.encoding.time,
            [origin.aggregate for origin in field.origins if not field.is_label],
        )
        for field in fields
        if field.use != "field_ids"
    ]


@dataclass(frozen=True, eq=False)
class Fitted:
    """The encoders, column types and clock of a dataset. It holds no rows, and is the same on every backend."""

    spec: Spec = field(repr=False)
    clock: Clock
    _state: State = field(repr=False)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of what was fitted."""
        return fingerprint([self.clock, self._state.content()])

    def _pack(self) -> dict[str, Any]:
        return {"spec": pack_spec(self.spec), "clock": self.clock, "state": pack(self._state)}

    @classmethod
    def _unpack(cls, tree: dict[str, Any]) -> "Fitted":
        return cls(Spec.load(tree["spec"]), tree["clock"], unpack(tree["state"]))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fitted) and self.fingerprint == other.fingerprint

    def __hash__(self) -> int:
        return hash(self.fingerprint)


def state_for(spec: Spec, fitted: Fitted) -> State:
    """Return a copy of the state, if it gives every field of `spec` the ids that it was fitted with."""
    if not isinstance(fitted, Fitted):
        raise EventbatchError(f"fitted: expected the `.fitted` of a dataset, got {type(fitted).__name__}.")
    known = fitted.spec.fields()
    for name, fields in spec.fields().items():
        now, then = _outline(fields), _outline(known.get(name, []))
        same_kind = name not in spec.inputs or spec.inputs[name].kind == getattr(
            fitted.spec.inputs.get(name), "kind", 0
        )
        if now != then or not same_kind:
            changed = [entry for entry in now if entry not in then] + [entry for entry in then if entry not in now]
            place = changed[0][0][0] if changed else f"inputs.{name}"
            raise EventbatchError(
                f"{place}: differs from the spec that the state was fitted with. An input must keep its kind, "
                "and its fields their order and encodings. Restore them, or fit again."
            )
    if spec.counts_ticks != (fitted.clock == "ticks"):
        raise EventbatchError(f"fitted: its clock counts {fitted.clock}, and this spec's does not. Fit again.")
    return fitted._state.copy()
