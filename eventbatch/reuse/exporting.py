"""Write what was fitted into the spec, so that the spec alone gives the same ids."""

from typing import Any

from eventbatch.encodings import Named
from eventbatch.errors import at
from eventbatch.fitting.state import State
from eventbatch.options import Options, rewritten
from eventbatch.spec import Spec


def _replaced(node: Any, pins: dict[int, Options]) -> Any:
    if isinstance(node, dict):
        return {key: _replaced(child, pins) for key, child in node.items()}
    if not isinstance(node, Options):
        return node
    node = pins.get(id(node), node)
    return node.model_copy(update={key: _replaced(child, pins) for key, child in node})


def pinned_spec(spec: Spec, state: State) -> Spec:
    # In a copy, no two places share an object, so an encoding is known by its identity.
    spec = rewritten(spec, lambda options: options)
    pins: dict[int, Options] = {}
    for name, resolved in spec.fields().items():
        component = spec.components[name]
        pins[id(component)] = component.pinned(name, resolved, state)
        for written, field in zip(component.fields(name), resolved, strict=True):
            for origin in written.origins:
                encoding = origin.encoding
                encoding = spec.encoders[encoding.encoder] if isinstance(encoding, Named) else encoding
                with at(origin.place):
                    pins[id(encoding)] = encoding.pinned(state.encoders[field.key])
    pinned = Spec.load(_replaced(spec, pins).to_dict())
    assert not any(field.origins and field.encoding.learns for own in pinned.fields().values() for field in own)
    return pinned
