"""Compare what logged requests give with what the offline tables give for the same samples."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import torch

from eventbatch.backend.placement import BatchKey
from eventbatch.backend.protocol import Backend, Tensors
from eventbatch.devices import open_backend
from eventbatch.encode.state import FittedState
from eventbatch.errors import EventbatchError, at
from eventbatch.features.inputs.base import Input
from eventbatch.features.inputs.nested import Nested
from eventbatch.features.layouts import Packed
from eventbatch.join.database import SAMPLES
from eventbatch.join.readers import naming_files
from eventbatch.load.single_batch import tensors_of
from eventbatch.load.store import SAMPLE_INDEX, Store
from eventbatch.pipeline.build import fit_and_build
from eventbatch.pipeline.join import join_tables
from eventbatch.pipeline.open import check_frames
from eventbatch.pipeline.serving.encode import Request, Server
from eventbatch.read.clock import Clock
from eventbatch.read.frames import NO_ROWS
from eventbatch.read.keys import positions_in
from eventbatch.reducer import Reducer
from eventbatch.spec import Spec

_ANY_SIZE = 2**31 - 1


@dataclass(frozen=True)
class Difference:
    """Made by `Fitted.check_requests`: the first place at which a request gives other bits than the offline tables."""

    request: int
    """This is the request's number in the list."""
    sample: int
    """This is the sample's number within its request."""
    entity: object
    """This is the sample's entity."""
    tensor: str
    """This is the tensor's path under `batch.inputs`, such as `history.ids` or `profile.values.age`."""
    field: str | None
    """For token ids, this is the place in the spec of the field that the differing token is of."""
    position: int
    """The sample's values first differ at this index."""
    served: object
    """The request gave this value there, or None if it gave fewer values."""
    offline: object
    """The offline tables gave this value there, or None if they gave fewer values."""

    def __str__(self) -> str:
        token = f" ({self.field})" if self.field else ""
        served, offline = ("nothing" if value is None else value for value in (self.served, self.offline))
        return (
            f"requests[{self.request}], sample {self.sample} (entity {self.entity!r}): {self.tensor}[{self.position}]"
            f"{token} is {served}, and the offline tables give {offline}."
        )


def first_difference(spec: Spec, clock: Clock, state: FittedState, given: object, tables: object) -> Difference | None:
    """Build each request alone, and all of their samples from the offline tables as `prepare` would."""
    check_frames(spec.tables, tables)
    assert isinstance(tables, Mapping)
    comparable = spec.model_copy(update={"inputs": {name: _comparable(part) for name, part in spec.inputs.items()}})
    server, backend = Server(comparable, clock, state, {}), open_backend("cpu")
    requests = server.open_all(given, _ANY_SIZE)
    served = []
    for number, request in enumerate(requests):
        with at(f"requests[{number}]"):
            served.append(server.store([request], backend, _ANY_SIZE)[0])

    paths = {name: table.path for name, table in spec.tables.items() if table.path is not None}
    with at("the offline tables"):
        offline = _offline_store(server, clock, requests, served, {**paths, **tables}, backend)

    first_row = 0
    for number, store in enumerate(served):
        for sample, rows in enumerate(_rows_by_sample(store)):
            entity = store.samples.entity_keys[int(store.samples.entities[rows[0]])]
            offline_rows = _offline_rows(offline, first_row + sample, entity, by_entity=spec.samples is None)
            if not len(offline_rows):
                raise EventbatchError(f"requests[{number}]: the offline tables have no entity {entity.as_py()!r}.")
            for key, position, values in _differences(_tensors(store, rows), _tensors(offline, offline_rows)):
                field = _field_of(server, key, values)
                return Difference(number, sample, entity.as_py(), ".".join(key[1:]), field, position, *values)
        first_row += sample + 1
    return None


def _comparable(part: Input) -> Input:
    """Take out what depends on which rows were brought, and not on the sample: padding, and the numbers of rows."""
    changes: dict[str, object] = {"extras": tuple(extra for extra in part.extras if extra != "source_rows")}
    if "layout" in type(part).model_fields:
        changes["layout"] = Packed()
    if isinstance(part, Nested):
        changes["token_layout"] = "packed"
    return part.model_copy(update=changes)


def _offline_store(
    server: Server,
    clock: Clock,
    requests: Sequence[Request],
    served: Sequence[Store],
    tables: Mapping[str, object],
    backend: Backend,
) -> Store:
    """Read the tables as training does. Only the samples come from the requests."""
    plan = server.plan
    for name in plan.readers:
        if name is not SAMPLES and tables.get(name) is None:
            raise EventbatchError(f"tables.{name}: the state has no path for it. Give a frame or a path.")
    readers = plan.inputs.open(tables, plan.spec.samples and NO_ROWS)
    if SAMPLES in readers:
        readers[SAMPLES].source = server.samples_of(requests)

    state = plan.state.copy()
    with naming_files(readers):
        joined = join_tables(plan.spec, readers, state, clock, backend, Reducer())
        database = joined.database
        if SAMPLES in readers and plan.will_draw:
            # A sample's draws go by its ordinal among equal samples, and each request counts those for itself.
            keys = [store.samples.keys[[rows[0] for rows in _rows_by_sample(store)]] for store in served]
            database = replace(database, sample_keys=backend.upload(np.concatenate(keys)))
        samples, features = fit_and_build(plan.spec, database, joined.samples, state, Reducer(), may_fit=False)
    return Store(samples, backend, features, {})


def _rows_by_sample(store: Store) -> list[np.ndarray]:
    """A sample has one row in a store, or with a `stride` one for each of its tiles."""
    rows = np.arange(len(store.samples))
    return np.split(rows, np.flatnonzero(np.diff(store.samples.in_table(rows))) + 1)


def _offline_rows(offline: Store, number: int, entity: pa.Scalar, *, by_entity: bool) -> np.ndarray:
    samples = offline.samples
    if by_entity:
        (number,) = positions_in(samples.entity_keys, pa.array([entity]))
    numbers = np.arange(len(samples)) if samples.table_rows is None else samples.table_rows
    return np.arange(*numbers.searchsorted([number, number + 1]))


def _tensors(store: Store, rows: np.ndarray) -> Tensors:
    own = Store(replace(store.samples, kept=rows), store.backend, store.feature_store, {})
    tensors, _ = tensors_of(own, {})
    del tensors[SAMPLE_INDEX]
    for name in store.candidate_ids:
        # A candidate's index counts among the items that were brought. Whether it has one does not.
        index = tensors.get(("inputs", name, "index"))
        if index is not None:
            tensors["inputs", name, "index"] = index.clamp(max=0)
    return tensors


def _differences(served: Tensors, offline: Tensors) -> Iterator[tuple[BatchKey, int, tuple[object, object]]]:
    """Yield each tensor that differs, with its first such position and both values there. Lengths come first."""
    for key in sorted(served, key=lambda key: key[-1] != "lengths"):
        ours, theirs = served[key].flatten(), offline[key].flatten()
        common = min(len(ours), len(theirs))
        positions = torch.nonzero(ours[:common] != theirs[:common]).flatten().tolist()
        if positions or len(ours) != len(theirs):
            position = positions[0] if positions else common
            ours_there, theirs_there = (
                each[position].item() if position < len(each) else None for each in (ours, theirs)
            )
            yield key, position, (ours_there, theirs_there)


def _field_of(server: Server, key: BatchKey, ids: tuple[object, object]) -> str | None:
    """Name the field whose block of ids holds either token. The special ids, such as unknown, are in none."""
    if key[2:] != ("ids",):
        return None
    plan = server.plan
    for token in reversed(ids):
        for field in plan.spec.fields[key[1]]:
            if field.use == "tokens" and field.space and token in plan.state.spaces[field.space.key].ranges[field.key]:
                return field.place
    return None
