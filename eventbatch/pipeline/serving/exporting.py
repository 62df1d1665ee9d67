"""Write what was fitted into the spec, so that the spec alone gives the same ids.

Values go under their encodings' own keys. What has no such keys goes under `pinned`, in its stored form.
"""

import json
from typing import Any

import numpy as np
import pyarrow as pa

from eventbatch.encode.encodings import Named
from eventbatch.encode.encodings.base import UnpinnableError
from eventbatch.encode.state import FittedState
from eventbatch.errors import EventbatchError, at
from eventbatch.options import Options, fingerprint, rewritten
from eventbatch.pipeline.serialize import pack, unpack
from eventbatch.spec import Spec
from eventbatch.spec.model import resolve
from eventbatch.spec.resolved import ResolvedSpec
from eventbatch.storage import trees

_SEAL = 16


def _replaced(node: Any, pins: dict[int, Options]) -> Any:
    """Copy a tree of options, and replace each object whose `id` is in `pins`."""
    if isinstance(node, dict):
        return {key: _replaced(child, pins) for key, child in node.items()}
    if not isinstance(node, Options):
        return node
    node = pins.get(id(node), node)
    return node.model_copy(update={key: _replaced(child, pins) for key, child in node})


def _listed(values: np.ndarray | pa.Array) -> Any:
    """Write an array as JSON data. `_READERS` read it back."""
    if isinstance(values, np.ndarray):
        return {"$array": [values.dtype.str, values.shape, values.ravel().tolist()]}
    plain = values.cast(pa.int64()) if pa.types.is_timestamp(values.type) else values
    return {"$arrow": trees.encode([values.type, plain.to_pylist()])}


_READERS = {
    "$array": lambda node: np.array(node[2], node[0]).reshape(node[1]),
    "$arrow": lambda node: pa.array(trees.decode(node[1]), trees.decode(node[0])),
}


def _seal(spec: ResolvedSpec, key: str, text: str) -> str:
    """Return a checksum of an encoder's text and the options that it was fitted under. A tuple's covers its members."""
    uses = []
    for fields in spec.fields.values():
        own = [field for field in fields if field.key == key]
        uses += own
        if own and not own[0].field_sources:
            uses += [field for field in fields if field.use == "members"]
    options = [
        use.encoding.model_dump(mode="json", exclude_defaults=True, exclude=use.encoding.keys_of_the_use())
        for use in uses
    ]
    return fingerprint([text, options])[:_SEAL]


def _pins(spec: Spec, state: FittedState) -> tuple[dict[int, Options], list[str]]:
    """Write the fitted values into copies of the spec's options.

    Return those copies by the `id` of their originals, and the keys of the encoders that options cannot hold.
    """
    resolved_spec = resolve(spec)
    pins: dict[int, Options] = {}
    left: list[str] = []
    for name, resolved in resolved_spec.fields.items():
        component = resolved_spec.components[name]
        try:
            pins[id(component)] = component.pinned(name, resolved, state)
        except UnpinnableError:
            left += [field.key for field in resolved if not field.field_sources and field.use != "field_ids"]
        for written, field in zip(component.fields(name), resolved, strict=True):
            for encoding in (field_source.encoding for field_source in written.field_sources):
                own = spec.encoders[encoding.encoder] if isinstance(encoding, Named) else encoding
                try:
                    pins[id(own)] = own.pinned(state.encoders[field.key])
                except UnpinnableError:
                    left.append(field.key)
    return pins, left


def pinned_spec(spec: Spec, state: FittedState) -> Spec:
    """Return a spec that gives this state with no fitting."""
    # In a copy, no two places share an object, so an encoding is known by its identity.
    spec = rewritten(spec.model_copy(update={"pinned": {}}), lambda options: options)
    pins, left = _pins(spec, state)
    spec = Spec(**_replaced(spec, pins).to_dict())
    resolved = resolve(spec)

    # An encoding that a component makes for itself has no place in the spec.
    left += [field.key for field in resolved.all_fields if field.field_sources and field.encoding.learns]
    pinned = {}
    for key in dict.fromkeys(left):
        text = json.dumps(trees.encode(pack(state.encoders[key]), _listed))
        pinned[key] = f"{_seal(resolved, key, text)} {text}"
    return spec.model_copy(update={"pinned": pinned})


def add_pinned(spec: ResolvedSpec, state: FittedState) -> None:
    """Add to the state the encoders under the spec's `pinned` that it lacks and that some field uses."""
    used = {field.key for field in spec.all_fields}
    for key in (key for key in spec.pinned if key in used and key not in state.encoders):
        seal, _, text = spec.pinned[key].partition(" ")
        with at(f"pinned.{key}"):
            if seal != _seal(spec, key, text):
                raise EventbatchError("was edited, or its field's options were. Restore them, or remove this entry.")
            state.encoders[key] = unpack(trees.decode(json.loads(text), _READERS))
