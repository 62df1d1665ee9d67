"""Name the axes of a batch's tensors.

An axis is a number where every batch has that size. Otherwise it is a name, such as `history.width`, or a sum or
product of names. Axes of one name have one size in a batch.
"""

from dataclasses import dataclass
from typing import TypeAlias

from eventbatch.backend.placement import BatchKey
from eventbatch.description.probe import Probe
from eventbatch.features.inputs import Catalogue, Graph, Nested
from eventbatch.features.layouts import Padded, Rows
from eventbatch.features.targets import Views
from eventbatch.features.targets.base import TokenTarget
from eventbatch.spec.resolved import ResolvedSpec

Axes: TypeAlias = tuple[int | str, ...]

SAMPLES: Axes = ("samples",)


@dataclass(frozen=True)
class Place:
    """A tensor's key, cut into the dict of tensors that share their slots, the tensor's name, and its field if any."""

    scope: BatchKey
    tensor: str
    field: BatchKey
    slots: Axes
    """The axes of the scope's slots."""
    sequences: Axes = SAMPLES
    """The axes of what the slots are divided among: the samples, or the events of a `nested` input."""


class AxisNamer:
    def __init__(self, spec: ResolvedSpec, probe: Probe) -> None:
        self._spec, self._probe = spec, probe

    def axes_of(self, key: BatchKey) -> Axes:
        """Return all axes of a tensor. Those after the named ones have a fixed size, as a vector's has."""
        leading = SAMPLES if key in self._probe.of_samples else self._leading_axes(self.place_of(key))
        return (*leading, *self._probe.tensors[key].shape[len(leading) :])

    def place_of(self, key: BatchKey) -> Place:
        section, name = key[:2]
        if section == "inputs":
            return self._in_input(name, key, 2)
        target = self._spec.targets[name]
        if isinstance(target, Views):
            return self._in_input(target.input, key, 3)
        return Place(key[:2], key[2], key[3:], self._slots_of_target(name, key[2]))

    def _in_input(self, name: str, key: BatchKey, depth: int) -> Place:
        """Find a tensor of an input, or of a view of it, whose own keys start at `key[depth]`."""
        options = self._spec.inputs[name]
        owner = ".".join(key[1:depth])
        if isinstance(options, Graph):
            group, member = key[depth : depth + 2]
            count = f"{owner}.{group}.{member}"
            if group == "edges":
                return Place(key, group, (), (2, count))
            return Place(key[: depth + 2], key[depth + 2], key[depth + 3 :], (count,))
        if isinstance(options, Catalogue) and key[depth] == "seen":
            return Place(key[: depth + 1], key[depth + 1], (), (f"{owner}.seen.items",))
        slots = self._layout_axes(name, owner)
        if not isinstance(options, Nested):
            return Place(key[:depth], key[depth], key[depth + 1 :], slots)
        if key[depth] == "events":
            return Place(key[: depth + 1], key[depth + 1], key[depth + 2 :], slots)
        return Place(key[:depth], key[depth], key[depth + 1 :], self._token_axes(name, owner), sequences=slots)

    def _slots_of_target(self, name: str, tensor: str) -> Axes:
        target = self._spec.targets[name]
        input_name = getattr(target, "input", None)
        if input_name is None or (target.kind == "item" and tensor != "hits"):
            return SAMPLES
        negatives = getattr(target, "negatives", None)
        if tensor in ("negatives", "log_q") and negatives and negatives.per == "batch":
            return ()
        if not isinstance(target, TokenTarget):
            return self._layout_axes(input_name, input_name)
        slots = self._token_axes(input_name, input_name)
        if getattr(target, "prefix", None) is None:
            return slots
        # Each sample has one more label than it has ids.
        if len(slots) == 1:
            return (f"{slots[0]} + samples",)
        return slots[0], *_offsets_of(slots[1:])

    def _layout_axes(self, name: str, owner: str) -> Axes:
        layout = self._probe.layouts.get(name)
        if layout is None:
            return SAMPLES
        if isinstance(layout, Rows):
            return f"{owner}.rows", layout.width
        if not isinstance(layout, Padded):
            return (f"{owner}.slots",)
        has_one_width = layout.width and len(set(layout.width)) == 1
        return *SAMPLES, layout.width[0] if layout.width and has_one_width else f"{owner}.width"

    def _token_axes(self, name: str, owner: str) -> Axes:
        options = self._spec.inputs[name]
        slots = self._layout_axes(name, owner)
        if not isinstance(options, Nested):
            return slots
        if options.token_layout == "packed":
            return (f"{owner}.tokens",)
        # The longest event is the same in all batches of a dataset, but not in those of other data.
        return *slots, options.max_event_tokens or f"{owner}.event_width"

    def _leading_axes(self, place: Place) -> Axes:
        if place.tensor == "lengths":
            return place.sequences
        if place.tensor in ("offsets", "cu_seqlens"):
            return _offsets_of(place.sequences)
        if place.tensor == "value_offsets":
            return _offsets_of(place.slots)
        is_list = (*place.scope, "value_offsets", *place.field) in self._probe.tensors
        if is_list and place.tensor in ("values", "present"):
            return (".".join([*place.scope[1:], *place.field, "items"]),)
        return place.slots


def _offsets_of(axes: Axes) -> Axes:
    """Return an axis with one more element than these have together.

    >>> _offsets_of(("samples", 8)), _offsets_of((8,))
    (('samples * 8 + 1',), (9,))
    """
    if len(axes) == 1 and isinstance(axes[0], int):
        return (axes[0] + 1,)
    return (f"{' * '.join(map(str, axes))} + 1",)
