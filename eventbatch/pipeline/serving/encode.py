"""One batch from the rows of one or more requests. The array work is that of training, and so gives the same bits."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, TypeAlias

import pydantic

from eventbatch.backend.device_tree import map_device_arrays
from eventbatch.backend.protocol import Backend
from eventbatch.batch import Batch
from eventbatch.devices import open_backend
from eventbatch.encode.state import FittedState
from eventbatch.errors import EventbatchError, at, choices, counted
from eventbatch.features.layouts import AnyLayout
from eventbatch.join.database import SAMPLES
from eventbatch.join.readers import Readers
from eventbatch.join.schema import place_of
from eventbatch.load.metadata import HostMetadata
from eventbatch.load.single_batch import batch_of, tensors_of
from eventbatch.load.store import Fingerprinted, Store
from eventbatch.log_once import LogOnce
from eventbatch.options import Count, Options
from eventbatch.pipeline.build import fit_and_build
from eventbatch.pipeline.diagnostics import warn_of_unknown
from eventbatch.pipeline.join import join_tables
from eventbatch.pipeline.open import check_frames
from eventbatch.pipeline.serving import together
from eventbatch.pipeline.serving.intake import Intake, RequestSource, names_in, opened
from eventbatch.pipeline.serving.known_options import unknown_options
from eventbatch.pipeline.serving.plan import Plan, for_requests, metadata_columns
from eventbatch.pipeline.serving.records import spellings_of
from eventbatch.read.clock import Clock
from eventbatch.reducer import Reducer
from eventbatch.spec import Spec

if TYPE_CHECKING:
    import torch

Device: TypeAlias = "str | torch.device"
Request: TypeAlias = dict[str | None, Any]
"""The opened rows of each table that is read, and those of the samples under `SAMPLES`."""

_REQUEST_KEYS = ("tables", "samples")
_PLANS_KEPT = 16


class _Options(Options):
    layouts: dict[str, AnyLayout] = pydantic.Field(default_factory=dict)
    max_rows: Count


def _options(layouts: Any, max_rows: int) -> _Options:
    if layouts is None and type(max_rows) is int:
        return _without_layouts(max_rows)
    return _Options(layouts={} if layouts is None else layouts, max_rows=max_rows)


@lru_cache(16)
def _without_layouts(max_rows: int) -> _Options:
    return _Options(max_rows=max_rows)


@dataclass(frozen=True)
class _Route:
    """A plan, and the way in for the rows of each of its tables."""

    plan: Plan
    intakes: dict[str | None, Intake]


class Server:
    """Holds what all of a state's calls to `encode` share. A call changes none of it but caches."""

    def __init__(self, spec: Spec, clock: Clock, state: FittedState, made_by: Mapping[str, Fingerprinted]) -> None:
        self._spec = for_requests(spec)
        self._clock, self._state, self._fingerprinted = clock, state, made_by
        self._metadata = metadata_columns(self._spec)
        self._log = LogOnce()
        self._route = lru_cache(_PLANS_KEPT)(self._make_route)
        self.plan = self._route(()).plan

    def _make_route(self, metadata: tuple[str, ...]) -> _Route:
        plan = Plan(self._spec, self._state, metadata)
        return _Route(plan, {name: Intake(plan, name, self._log) for name in plan.readers})

    def encode(self, tables: object, samples: object, device: Device, layouts: Any, max_rows: int) -> Batch:
        options = _options(layouts, max_rows)
        return self._batch([self.open(tables, samples, options.max_rows)], open_backend(device), options)

    def encode_many(self, given: object, device: Device, layouts: Any, max_rows: int) -> Batch:
        options = _options(layouts, max_rows)
        requests, backend = self.open_all(given, options.max_rows), open_backend(device)
        if len(requests) > 1 and self._unknown_option:
            raise EventbatchError(
                f"{self._unknown_option}: `encode_many` cannot keep requests apart under this option."
            )
        try:
            return self._batch(requests, backend, options, with_requests=True)
        except EventbatchError as error:
            failure = error
        # The requests were one database by then. Alone, the faulty one gives an error in its own rows and keys.
        for number, request in enumerate(requests):
            with at(f"requests[{number}]"):
                self._batch([request], backend, options)
        raise EventbatchError(f"{failure} Each of these requests works alone. Give them alike, or encode them apart.")

    @cached_property
    def _unknown_option(self) -> str | None:
        return next(unknown_options(self.plan.inputs.spec), None)

    # Opening requests

    def open_all(self, given: object, max_rows: int) -> list[Request]:
        if not isinstance(given, list | tuple) or not given:
            raise EventbatchError(f"requests: expected a list of at least one request, got {given!r:.60}.")
        requests = []
        for number, request in enumerate(given):
            with at(f"requests[{number}]"):
                if not isinstance(request, Mapping):
                    raise EventbatchError(f"expected a dict with `tables` and `samples`, got {type(request).__name__}.")
                for key in request:
                    if key not in _REQUEST_KEYS:
                        raise EventbatchError(f"unknown key {key!r} {choices(key, _REQUEST_KEYS)}")
                requests.append(self.open(request.get("tables"), request.get("samples"), max_rows))
        return requests

    def open(self, tables: Any, samples: object, max_rows: int) -> Request:
        tables = {} if tables is None else tables
        check_frames(self._spec.tables, tables)
        if samples is not None and self._spec.samples is None:
            raise EventbatchError("samples: were given, but the spec has no `samples`. Each entity is one.")
        request: Request = {}
        row_count = 0
        for name in self.plan.readers:
            rows = samples if name is SAMPLES else tables.get(name)
            with at(place_of(name)):
                if rows is None:
                    raise EventbatchError("encode() needs its rows. Give them, or [] if there are none.")
                row_count += _known_length(rows)
                _check_size(row_count, max_rows)
                request[name] = opened(rows)
        return request

    def _route_for(self, requests: Sequence[Request]) -> _Route:
        """Return the route that keeps the samples' `id` and `passthrough` columns, as far as any request has them."""
        if not self._metadata:
            return self._route(())
        names = {name for request in requests for name in names_in(request[SAMPLES])}
        with at("samples"):
            return self._route(tuple(spellings_of(self._metadata, sorted(names))))

    def _readers(self, route: _Route, requests: Sequence[Request], max_rows: int) -> tuple[Readers, together.Sizes]:
        shared = together.shared_tables(route.plan) if len(requests) > 1 else set()
        sources, sizes = {}, {}
        for name, intake in route.intakes.items():
            given = [request[name] for request in requests]
            if name in shared:
                pieces = together.shared_pieces(intake, given)
            else:
                pieces, sizes[name] = intake.pieces(given)
            sources[name] = RequestSource(intake, pieces)
        # A stream or a file shows its length only now.
        _check_size(max(map(sum, zip(*sizes.values(), strict=True)), default=0), max_rows)
        return route.plan.readers_of(sources), sizes

    def samples_of(self, requests: Sequence[Request]) -> RequestSource:
        """Return the samples of all these requests as one source, with no metadata."""
        intake = self._route(()).intakes[SAMPLES]
        return RequestSource(intake, intake.pieces([request[SAMPLES] for request in requests])[0])

    # Building

    def _batch(
        self, requests: Sequence[Request], backend: Backend, options: _Options, *, with_requests: bool = False
    ) -> Batch:
        store, several = self.store(requests, backend, options.max_rows)
        more: dict[str, object] = {"request": [0] * len(store)} if with_requests else {}
        if several:
            store.samples, more["request"] = several.samples(store.samples)
        tensors, constants = tensors_of(store, options.layouts)
        metadata = HostMetadata(store, store.samples.selected, None, 0, 0, False)
        metadata.keep_candidates(tensors)
        if several:
            tensors = several.with_own_items(tensors, self.plan.spec.inputs)
        warn_of_unknown(store.feature_store.unknown, self._log)
        return batch_of(tensors | constants, metadata, unknown_rates=store.unknown_rates, **more)

    def store(
        self, requests: Sequence[Request], backend: Backend, max_rows: int
    ) -> tuple[Store, together.Together | None]:
        route = self._route_for(requests)
        readers, sizes = self._readers(route, requests, max_rows)
        with backend.workspace():
            return self._build(route.plan, readers, sizes, len(requests), backend)

    def _build(
        self, plan: Plan, readers: Readers, sizes: together.Sizes, count: int, backend: Backend
    ) -> tuple[Store, together.Together | None]:
        """Run the stages in a call of their own, so that no working array is alive when the workspace closes."""
        if count > 1:
            for name, own_sizes in sizes.items():
                readers[name].source.requests = together.request_of_each_row(own_sizes)
        state = self._state.copy()
        joined = join_tables(
            plan.spec, readers, state, self._clock, backend, Reducer(), will_draw=plan.will_draw, log=self._log
        )
        database, several = joined.database, None
        if count > 1:
            several = together.Together(database, joined.relations, sizes, count)
            database = several.renumbered(database)
        if not len(database.samples) or (several and not several.sample_counts.all()):
            raise EventbatchError("there is no sample, so there is no batch. Give at least one.")
        samples, features = fit_and_build(plan.spec, database, joined.samples, state, Reducer(), may_fit=False)
        if backend.name != "cpu":
            # On the host every array outlives the workspace as it is.
            features = map_device_arrays(features, backend.persist)
        return Store(samples, backend, features, self._fingerprinted), several


def _known_length(rows: object) -> int:
    """Count the rows, where that needs no reading."""
    if isinstance(rows, Mapping):
        return max(map(_known_length, rows.values()), default=0)
    if isinstance(rows, str) or not isinstance(rows, Sized) or getattr(rows, "ndim", 1) == 0:
        return 0
    return len(rows)


def _check_size(row_count: int, max_rows: int) -> None:
    if row_count > max_rows:
        raise EventbatchError(
            f"the request has at least {counted(row_count, 'row')}, and `max_rows` is {max_rows:,}. "
            "Bring only what `requirements()` asks for, or raise that limit."
        )
