"""`prepare` under a memory limit: spill, cut partitions, fit, build shards, and open them."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from eventbatch.backend.protocol import Backend
from eventbatch.backend.trees import map_kept
from eventbatch.errors import EventbatchError
from eventbatch.fitting.state import State
from eventbatch.loading.contents import SAMPLE_INDEX, Contents, Fingerprinted
from eventbatch.loading.shards import Shards
from eventbatch.packing import unpack
from eventbatch.pipeline.caching import hash_source, hash_sources
from eventbatch.pipeline.opening import Readers
from eventbatch.read.clock import Clock
from eventbatch.read.memory import in_units
from eventbatch.saving import Cache, content_hash, drafts
from eventbatch.saving.manifest import DamageError
from eventbatch.scale import giants, needs
from eventbatch.scale.costs import costs_of
from eventbatch.scale.counting import Room
from eventbatch.scale.examples import with_examples
from eventbatch.scale.learning import learn
from eventbatch.scale.limits import Limit
from eventbatch.scale.numbering import number_by_entity, numbers_by_entity
from eventbatch.scale.partitions import Partition, Spilled, cut_partitions
from eventbatch.scale.running import Runner
from eventbatch.scale.shelf import Shelf, entry_name
from eventbatch.scale.spilling import Spill, spill
from eventbatch.scale.tasks import Stage
from eventbatch.spec import Spec
from eventbatch.store.database import SAMPLES
from eventbatch.store.parts import Built
from eventbatch.store.samples import SampleIndex

_log = logging.getLogger("eventbatch")

_FOR_A_TASK = "1GB"


@dataclass(frozen=True)
class Store:
    """A prepared store, mapped from its entries."""

    state: State
    clock: Clock
    left_out: dict[str, dict[str, int]]
    shards: list[tuple[SampleIndex, Built]]
    identity: str

    @property
    def unknown(self) -> dict[str, tuple[int, int]]:
        each = [built.unknown for _, built in self.shards]
        return {place: (sum(own[place][0] for own in each), sum(own[place][1] for own in each)) for place in each[0]}

    def contents(self, backend: Backend, made_by: dict[str, Fingerprinted]) -> Contents:
        """One shard is a dataset like any other."""
        if len(self.shards) > 1:
            return Shards(self.shards, backend, made_by, self.identity)
        samples, built = self.shards[0]
        return Contents(samples, backend, map_kept(built, backend.send), made_by)


@dataclass(frozen=True)
class Job:
    spec: Spec
    readers: Readers
    limit: Limit
    shelf: Shelf
    runner: Runner
    device: str

    @classmethod
    def of(
        cls, spec: Spec, readers: Readers, limit: object, cache: Cache | None, client: object, device: object
    ) -> "Job | None":
        """Return None where the dataset is to be prepared in one piece."""
        if limit is None and client is None:
            return None
        # A worker takes the GPU that it was given, whichever this process has.
        name = str(device) if client is None else str(device).partition(":")[0]
        job = cls(
            spec, readers, Limit.of(_FOR_A_TASK if limit is None else limit), Shelf.of(cache), Runner(client), name
        )
        return None if needs.fits_whole(spec, readers, job.limit) else job

    def prepare(self, state: State, clock: Clock | None, configuration: object, *, may_fit: bool) -> Store:
        """`configuration` is all that decides the dataset, but for the sources and the limit."""
        spills = self._spills()
        names = [[name, [each.name for each in own]] for name, own in spills.items()]
        identity = content_hash([configuration, names, hash_sources(self.spec, {}, state), self.limit.size])
        name = entry_name("shards", identity)
        # Ranks that ask at once wait for the first.
        with drafts.locked(self.shelf.folder / ".locks" / name):
            if (store := self._found(name, identity)) is not None:
                return store
            if not self.shelf.cache.build:
                raise EventbatchError(f"found no sound {name} with its shards, and `build` is off. Turn it on.")
            shelf = self.shelf if self.runner.client is None else self.shelf.for_workers()
            every = [each for own in spills.values() for each in own]
            self.runner.map(partial(spill, shelf), [each for each in every if each.source.files], "Reading files")
            # A frame is not sent to the cluster.
            Runner(None).map(partial(spill, self.shelf), [each for each in every if not each.source.files], "Reading")
            stage = Stage(self.spec, shelf, self.device, identity, clock, may_fit)
            return self._build(name, stage, state, spills)

    def _spills(self) -> dict[str | None, list[Spill]]:
        sampled, columns = needs.table_of_samples(self.spec), {n: r.source.wanted for n, r in self.readers.items()}
        if SAMPLES in columns:
            # Samples that are made from a table must have the very rows that it has, and so share its runs.
            columns[sampled] = [*columns.pop(SAMPLES), *columns.get(sampled, ()), *self.readers[SAMPLES].source.named]
        parts = [(name, part) for name in columns for part in self.readers[name].source.split()]
        of_files = iter(self.runner.map(hash_source, [part for _, part in parts if part.files], "Hashing"))
        keys, spills = needs.partition_columns(self.readers), {name: list[Spill]() for name in columns}
        for name, part in parts:
            content, options = next(of_files) if part.files else hash_source(part), self.readers[name].options
            spills[name].append(Spill(part, options, sorted({*columns[name]}), keys[name], self.limit, content))
        return spills

    def _spilled(self, name: str | None, spills: Sequence[Spill]) -> Spilled:
        runs, examples = [], list[Any]()
        for index in (self.shelf.get(each.name) for each in spills):
            runs += index["runs"]
            for table in index["examples"]:
                examples = with_examples(examples, table, spills[0].options)
        return Spilled(runs, examples, costs_of(runs, self.spec, name), is_whole=spills[0].key is None)

    def _build(self, name: str, stage: Stage, state: State, spills: dict[str | None, list[Spill]]) -> Store:
        tables = {table: self._spilled(table, own) for table, own in spills.items()}
        whole = {f"tables.{table}": sum(own.costs) for table, own in tables.items() if own.is_whole}
        budget = needs.budget_beside(whole, self.limit)
        partitions, slices, dropped = self._without_giants(cut_partitions(tables, budget), stage, budget)
        _log.info("Preparing %d partition(s).", len(partitions))
        stage = learn(stage, state, [*partitions, *slices], self.runner, Room(self.limit.values, self.shelf))
        stage = self.runner.agreed(replace(stage, builds=True), partitions)
        found = {(entry := stage.entry(partition)): self.shelf.get(entry) for partition in partitions}
        _warn(list(found.values()))
        indexes = {entry: unpack(each["stored"][0]) for entry, each in found.items()}
        kept = [entry for entry, samples in indexes.items() if len(samples)] or list(found)[:1]
        is_derived = numbers_by_entity(self.spec)
        size = None if is_derived else sum(run["rows"] for run in tables[needs.table_of_samples(self.spec)].runs)
        numbers = number_by_entity([indexes[e] for e in kept], self.limit.values) if is_derived else None
        left_out = _left_out([*(each["left_out"] for each in found.values()), *dropped], partitions)
        index = {"state": stage.state, "shards": kept, "numbers": numbers, "table_size": size, "left_out": left_out}
        self.shelf.put(name, index, {"shards": len(kept), "samples": sum(map(len, indexes.values()))})
        return self._opened(self.shelf.get(name), [found[entry] for entry in kept], stage.identity)

    def _without_giants(
        self, partitions: list[Partition], stage: Stage, budget: float
    ) -> tuple[list[Partition], list[Partition], list[Any]]:
        """Thin each entity that is over the budget. Also return its slices, and the counts of its rows left out."""
        large = [n for n, each in enumerate(partitions) if each.high - each.low == 1 and each.cost > budget]
        obstacle, slices, dropped = next(giants.obstacles(self.spec), None) if large else None, [], []
        task, chosen = partial(giants.thin, stage, budget), [partitions[number] for number in large]
        results = [None] * len(large) if obstacle else self.runner.map(task, chosen, "Thinning large entities")
        for number, giant, found in zip(large, chosen, results, strict=True):
            if found:
                tables = {name: replace(own, only=found["rows"].get(name)) for name, own in giant.tables.items()}
                partitions[number] = replace(giant, tables=tables)
                slices += giants.slices(giant, self.spec, budget)
                dropped.append(found["left_out"])
            elif giant.cost > self.limit.size:
                _log.warning(
                    "One entity needs about %s, which is over `memory_limit`: under %s, a sample may use all its rows.",
                    *(in_units(giant.cost), obstacle or "these keys"),
                )
        return partitions, slices, dropped

    def _found(self, name: str, identity: str) -> Store | None:
        if (index := self.shelf.find(name)) is None:
            return None
        try:
            return self._opened(index, list(map(self.shelf.get, index["shards"])), identity)
        except DamageError:
            # The task that makes the entry again reports the damage.
            return None

    def _opened(self, index: dict[str, Any], found: Sequence[dict[str, Any]], identity: str) -> Store:
        shards = []
        for number, each in enumerate(found):
            samples, built = unpack(each["stored"])
            samples = replace(samples, table_size=index["table_size"])
            if index["numbers"] is not None:
                samples = replace(samples, numbers=index["numbers"][number])
                columns = [replace(c, data=samples.numbers) if c.address == SAMPLE_INDEX else c for c in built.columns]
                built = replace(built, columns=columns)
            shards.append((samples, built))
        state = unpack(self.shelf.get(index["state"])["state"])
        return Store(state, shards[0][0].clock, index["left_out"], shards, identity)


def _warn(found: Sequence[dict[str, Any]]) -> None:
    said = set[str]()
    for number, each in enumerate(found, 1):
        for kind, message in each["warnings"]:
            if kind not in said:
                said.add(kind)
                _log.warning("%s", message if len(found) == 1 else f"In partition {number} of {len(found)}: {message}")


def _left_out(each: Sequence[dict[str, dict[str, int]]], partitions: Sequence[Partition]) -> dict[str, dict[str, int]]:
    totals = {}
    for table, first in each[0].items():
        share = partitions[0].tables.get(table)
        counted = each[:1] if share and share.is_whole else each
        totals[table] = {reason: sum(own.get(table, {}).get(reason, 0) for own in counted) for reason in first}
    return totals
