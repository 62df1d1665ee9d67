"""Turn results that are ids, rows of a catalogue or places among candidates into the keys that they stand for."""

from collections.abc import Callable
from functools import partial
from typing import cast

import numpy as np
import pyarrow as pa

from eventbatch.batch import Batch
from eventbatch.errors import EventbatchError, choices
from eventbatch.features.ranking.items import Items
from eventbatch.features.ranking.lists import DrawnLists, GivenLists
from eventbatch.fitted import Fitted
from eventbatch.load.store import Store
from eventbatch.spec import Candidates, Catalogue, Spec
from eventbatch.spec.model import resolve

Meaning = str | tuple[str, str]
"""An input or a target, perhaps with one of its fields."""

Decoder = Callable[[np.ndarray, Batch], pa.Array]
"""Gives the flat keys for one of a batch's results."""


def _look_up(keys: pa.Array, places: np.ndarray, what: str) -> pa.Array:
    """A negative place stands for no item, as in padding."""
    if places.max() >= len(keys):
        raise EventbatchError(f"holds {places.max()}, and there are only {len(keys):,} {what}.")
    flat = places.ravel()
    return keys.take(pa.array(flat, mask=flat < 0))


def _type_of_candidates(name: str, store: Store) -> pa.DataType:
    """Return a type that holds the keys of every shard."""
    schemas = []
    for member in store.members:
        feature = member.feature_store.parts[name]
        assert isinstance(feature, GivenLists | DrawnLists)
        kind = feature.ids.type.value_type if isinstance(feature, GivenLists) else feature.items.keys.type
        schemas.append(pa.schema({"key": kind}))
    return pa.unify_schemas(schemas, promote_options="permissive").types[0]


def _candidate_keys(name: str, key_type: pa.DataType, places: np.ndarray, batch: Batch) -> pa.Array:
    """A place beyond a sample's own list is padding."""
    lists = [keys or [] for keys in batch.metadata["candidate_id"][name]]
    lengths = np.array([len(keys) for keys in lists])[:, None]
    starts = np.cumsum(lengths)[:, None] - lengths
    places = places.reshape(len(lists), -1)
    flat_places = np.where((places >= 0) & (places < lengths), starts + places, -1)
    return _look_up(pa.array([key for keys in lists for key in keys], key_type), flat_places, "candidates")


def _values_of_ids(fitted: Fitted, spec: Spec, name: str, field: str | None) -> pa.Array:
    """Return what each id stands for. Special ids, and those of other fields, stand for nothing."""
    wanted = None
    if field is not None:
        wanted = fitted.id_range(name, field)
        resolved = resolve(spec)
        tokens = [each for each in resolved.fields[resolved.owner_of(name)] if each.use == "tokens"]
        if any(field in (each.name, f"{each.table}.{each.name}") for each in tokens):
            field = None
    ids = range(fitted.vocab_size(name, field))
    values = []
    for number, token in zip(ids, fitted.decode(name, ids, field), strict=True):
        is_wanted = token.role is None and (wanted is None or number in wanted)
        values.append(token.value if is_wanted else None)
    try:
        return pa.array(values)
    except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
        raise EventbatchError(f"the fields of {name!r} differ in type. Name one, as ({name!r}, FIELD).") from error


def decoder_of(meaning: object, store: Store) -> Decoder:
    spec, fitted = cast(Spec, store.made_by["spec"]), cast(Fitted, store.made_by["fitted"])
    match meaning:
        case str(name):
            field = None
        case (str(name), str(field)):
            pass
        case _:
            raise EventbatchError(f"expected a name, or a pair of a name and a field, got {meaning!r:.60}.")
    known = [*spec.inputs, *spec.targets]
    if name not in known:
        raise EventbatchError(f"there is no input or target {name!r} {choices(name, known)}")
    if field is None and isinstance(spec.inputs.get(name), Candidates):
        return partial(_candidate_keys, name, _type_of_candidates(name, store))
    if field is None and isinstance(spec.inputs.get(name), Catalogue):
        # Every shard has the whole catalogue.
        items = store.members[0].feature_store.parts[name]
        assert isinstance(items, Items)
        return lambda rows, batch: _look_up(items.keys, rows, f"items in {name!r}")
    values = _values_of_ids(fitted, spec, name, field)
    return lambda ids, batch: _look_up(values, ids, f"ids in {name!r}")
