"""Collect the vectors that a dataset has stored into a matrix with a row for each id."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from eventbatch.backend.output_groups import Output
from eventbatch.backend.protocol import Backend
from eventbatch.backend.sources import ByTable, Linked, Source, Stored
from eventbatch.encode.fields import Field
from eventbatch.encode.state import FittedState
from eventbatch.errors import EventbatchError, choices
from eventbatch.features.histories.history import History
from eventbatch.features.ranking.lists import items_of
from eventbatch.load.store import Store

_log = logging.getLogger("eventbatch")

_AT_ONCE = 2**14


@dataclass(frozen=True)
class _Values:
    """Event or item `e` has the value `data[rows[e]]`. These arrays are on the host."""

    data: np.ndarray
    rows: np.ndarray

    @classmethod
    def of(cls, source: Source, backend: Backend) -> "_Values":
        if not isinstance(source, Stored | Linked | ByTable):
            raise EventbatchError("these fields must not depend on the cut-off.")
        data = backend.fetch(source.data)
        if isinstance(source, Stored):
            return cls(data, np.arange(len(data)))
        if isinstance(source, Linked):
            return cls(data, backend.fetch(source.rows))
        rows = backend.fetch(source.positions) - source.first
        return cls(data, np.where(rows < 0, len(data) - 1, np.minimum(rows, len(data) - 1)))

    def of_each(self) -> np.ndarray:
        values: np.ndarray = self.data[self.rows]
        return values


def embedding_matrix(store: Store, name: str, field: str, by: Field, state: FittedState) -> np.ndarray:
    """Return the vectors of the input's `field`, each in the row of the id that the field `by` has beside it."""
    assert by.space
    space = state.spaces[by.space.key]
    id_count, own_ids = space.size, space.ranges[by.key]
    matrix = np.zeros(0)
    is_filled = np.zeros(id_count, np.bool_)
    for member in store.members:
        for ids, vectors in _pairs(member, name, field, by, own_ids):
            if not len(matrix):
                matrix = np.zeros((id_count, vectors.shape[1]), vectors.dtype)
            is_new = ~is_filled[ids]
            matrix[ids[is_new]] = vectors[is_new]
            is_filled[ids] = True
            differing = ids[(matrix[ids] != vectors).any(axis=1)]
            if len(differing):
                raise EventbatchError(
                    f"the id {differing[0]} of {by.name!r} comes with several vectors of {field!r}. Give as `by` a "
                    "`vocabulary` of the key that the vectors belong to."
                )
    lacking = len(own_ids) - int(is_filled.sum())
    if lacking:
        message = "inputs.%s: %d of the %d ids of %r have no vector in this dataset, so their rows are zero."
        _log.warning(message, name, lacking, len(own_ids), by.name)
    return matrix


def _pairs(store: Store, name: str, field: str, by: Field, own_ids: range) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield ids [pairs] with their vectors [pairs, size], at least once."""
    outputs = {output.batch_key[2:]: output for output in _single_outputs(store, name)}
    with_vectors = [key[-1] for key, output in outputs.items() if key[0] == "values" and output.depth]
    if field not in with_vectors:
        raise EventbatchError(f"{field!r} is no embedding of its events or items {choices(field, with_vectors)}")
    vectors = _Values.of(outputs["values", field].source, store.backend)
    is_present = _Values.of(outputs["present", field].source, store.backend).of_each()

    if by.use == "tokens":
        ids, owners = _token_ids(store, name, own_ids)
    elif ("values", by.name) in outputs:
        ids = _Values.of(outputs["values", by.name].source, store.backend).of_each()
        owners = np.arange(len(ids))
    else:
        raise EventbatchError(f"{by.name!r} must give one id for each event or item.")
    is_wanted = (own_ids.start <= ids) & (ids < own_ids.stop) & is_present[owners]

    row_count = max(len(vectors.data), 1)
    pairs = np.unique(ids[is_wanted].astype(np.int64) * row_count + vectors.rows[owners[is_wanted]])
    for first in range(0, len(pairs) or 1, _AT_ONCE):
        some_ids, rows = np.divmod(pairs[first : first + _AT_ONCE], row_count)
        yield some_ids, vectors.data[rows]


def _single_outputs(store: Store, name: str) -> tuple[Output, ...]:
    """Return an input's outputs that have one value for each event, or for each item of its table."""
    feature = store.feature_store.parts.get(name)
    if isinstance(feature, History):
        return feature.group_layouts[0].output_group.outputs
    items = items_of(feature) if feature else None
    return tuple(items.fields.outputs) if items else ()


def _token_ids(store: Store, name: str, own_ids: range) -> tuple[np.ndarray, np.ndarray]:
    """Return the stored tokens that are among `own_ids`, and the event of each."""
    feature = store.feature_store.parts[name]
    for layout in feature.group_layouts if isinstance(feature, History) else ():
        tokens, items = layout.output_group.tokens, layout.output_group.pieces
        if tokens:
            ids = store.backend.fetch(tokens.ids)
            places = np.flatnonzero((own_ids.start <= ids) & (ids < own_ids.stop))
            if items.offsets is None:
                return ids[places], places // items.width
            return ids[places], store.backend.fetch(items.offsets).searchsorted(places, "right") - 1
    return np.zeros(0, np.int64), np.zeros(0, np.int64)
