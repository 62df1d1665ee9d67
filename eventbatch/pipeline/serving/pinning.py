"""Keep a part of a fitted state, and check that another spec means the same by it."""

import logging
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from eventbatch.encode.fields import Field
from eventbatch.encode.state import FittedState
from eventbatch.errors import EventbatchError, choices
from eventbatch.read.clock import Clock
from eventbatch.spec import Spec
from eventbatch.spec.resolved import ResolvedSpec

_log = logging.getLogger("eventbatch")


@dataclass(frozen=True, eq=False)
class Pinned:
    """Made by `Fitted.pin` or `inputs_only`. As `fitted=`, it is kept as it is while all else is fitted."""

    spec: Spec = field(repr=False)
    resolved_spec: ResolvedSpec = field(repr=False)
    clock: Clock
    state: FittedState = field(repr=False)
    whole: tuple[str, ...]
    """The inputs and targets that are kept with their id spaces."""
    encoders: tuple[str, ...] = ()
    """The keys of the encoders that are kept by themselves."""
    holds_all_inputs: bool = False
    """If so, another spec may leave inputs out."""

    @classmethod
    def of(
        cls,
        spec: Spec,
        resolved_spec: ResolvedSpec,
        clock: Clock,
        state: FittedState,
        names: Sequence[str],
        *,
        all_inputs: bool = False,
    ) -> Self:
        """Keep the named parts of `state`. A name is `inputs.NAME`, `targets.NAME`, or an encoder's key or place."""
        components, encoders = _sort_names(resolved_spec, names)
        pinned_state = _part_of(state, resolved_spec, components, encoders)
        return cls(spec, resolved_spec, clock, pinned_state, components, encoders, all_inputs)

    def state_for(self, spec: ResolvedSpec) -> FittedState:
        """Return a copy of the state, if `spec` uses all that is pinned, and with the options that it was fitted on."""
        names = self.whole
        if self.holds_all_inputs:
            names = tuple(name for name in self.whole if name in spec.inputs)
            _check_not_renamed(spec, self.whole)
        used_keys = {use.key for use in spec.all_fields}
        unused = [name for name in names if name not in spec.components]
        unused += [key for key in self.encoders if key not in used_keys]
        if unused:
            raise EventbatchError(f"fitted: {unused[0]!r} is pinned, and this spec does not use it. Leave it out.")

        check_unchanged(spec, self.resolved_spec, names)
        fitted_fields = {use.key: use for use in self.resolved_spec.all_fields if use.key in self.state.encoders}
        for use in spec.all_fields:
            if use.key in fitted_fields and use.settings() != fitted_fields[use.key].settings():
                raise EventbatchError(
                    f"{use.place}: its encoder {use.key!r} is pinned, and was fitted with other options. "
                    "Restore them, or rename the field."
                )
        return self.state.copy()


def _check_not_renamed(spec: ResolvedSpec, fitted_inputs: Sequence[str]) -> None:
    """An input under another name is fitted anew, and then the weights of the old one no longer suit its ids."""
    added = [name for name in spec.inputs if name not in fitted_inputs]
    left_out = [name for name in fitted_inputs if name not in spec.inputs]
    if len(left_out) == len(fitted_inputs):
        raise EventbatchError(
            f"inputs.{added[0]}: the state has none of this spec's inputs {choices(added[0], fitted_inputs)}"
        )
    if added and left_out:
        _log.warning("inputs.%s: is fitted anew. If it is the state's %r, give it that name.", added[0], left_out[0])


def _sort_names(spec: ResolvedSpec, names: Sequence[str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the inputs and targets that `names` stand for, and the keys of the single encoders."""
    components = {f"inputs.{name}": name for name in spec.inputs} | {f"targets.{name}": name for name in spec.targets}
    encoder_keys = {}
    for use in spec.all_fields:
        for source in use.field_sources:
            encoder_keys[use.key] = use.key
            encoder_keys[source.place] = use.key

    known = components | encoder_keys
    for name in names:
        if not isinstance(name, str) or name not in known:
            raise EventbatchError(f"there is no input, target or encoder {name!r} {choices(name, known)}")
    return (
        tuple(components[name] for name in names if name in components),
        tuple(encoder_keys[name] for name in names if name not in components),
    )


def _part_of(
    state: FittedState, spec: ResolvedSpec, components: Sequence[str], encoder_keys: Collection[str]
) -> FittedState:
    """Return what the state holds for these inputs and targets, and for these single encoders."""
    component_fields = [use for name in components for use in spec.fields[name]]
    spaces = {use.space.key: state.spaces[use.space.key] for use in component_fields if use.space}
    shapes = {use.place: state.shapes[use.place] for use in component_fields if use.place in state.shapes}

    kept_keys = {*encoder_keys, *(use.key for use in component_fields)}
    for space in spaces.values():
        # A shared space keeps its ids, so it keeps the encoders of its other users too.
        kept_keys.update(space.ranges)
    encoders = {key: encoder for key, encoder in state.encoders.items() if key in kept_keys}

    single_fields = [use for use in spec.all_fields if use.key in encoder_keys]
    places = {source.place for use in component_fields + single_fields for source in use.field_sources}
    summed = {place: kind for place, kind in state.summed.items() if place in places}
    # The tables' filters decide which rows any input sees, so their types are always kept, as are expressions'.
    prefixes = ("tables.", "samples.derive.", *(f"{place}." for place in places))
    compared = {place: kind for place, kind in state.compared.items() if place.startswith(prefixes)}
    return FittedState(encoders, shapes, spaces, summed, compared)


def check_unchanged(spec: ResolvedSpec, fitted_with: ResolvedSpec, names: Iterable[str]) -> None:
    """Raise if any of these inputs and targets would not get the ids that were fitted."""
    for name in names:
        place = _first_difference(spec, fitted_with, name)
        if place is not None:
            remedy = "Restore them, or fit again." if name in spec.inputs else "For new labels, pass `inputs_only()`."
            raise EventbatchError(
                f"{place}: differs from the spec that the state was fitted with. An input must keep its kind, "
                f"and its fields their order and encodings. {remedy}"
            )
    if spec.counts_ticks != fitted_with.counts_ticks:
        counted = "ticks" if fitted_with.counts_ticks else "dates"
        raise EventbatchError(f"fitted: its clock counts {counted}, and this spec's does not. Fit again.")


def _first_difference(spec: ResolvedSpec, fitted_with: ResolvedSpec, name: str) -> str | None:
    """Return the place where an input or a target differs between the two specs, if it does."""
    signatures = _signatures(spec.fields[name])
    fitted_signatures = _signatures(fitted_with.fields.get(name, []))
    added = [signature for signature in signatures if signature not in fitted_signatures]
    removed = [signature for signature in fitted_signatures if signature not in signatures]
    if added or removed:
        return (added + removed)[0].places[0]

    fitted_kind = fitted_with.inputs[name].kind if name in fitted_with.inputs else None
    has_other_kind = name in spec.inputs and spec.inputs[name].kind != fitted_kind
    has_other_order = signatures != fitted_signatures
    return f"inputs.{name}" if has_other_kind or has_other_order else None


class _Signature(NamedTuple):
    """All that decides what a field's ids and values mean."""

    places: list[str]
    encoder_key: str
    space_key: str | None
    settings: object
    time: object
    aggregates: list[object]
    """Empty for a label, which may be computed over another window with the same encoder."""


def _signatures(fields: Iterable[Field]) -> list[_Signature]:
    return [
        _Signature(
            places=[source.place for source in use.field_sources] or [use.place],
            encoder_key=use.key,
            space_key=use.space.key if use.space else None,
            settings=use.encoding.settings(),
            time=use.encoding.time,
            aggregates=[] if use.is_label else [source.aggregate for source in use.field_sources],
        )
        for use in fields
        if use.use != "field_ids"
    ]
