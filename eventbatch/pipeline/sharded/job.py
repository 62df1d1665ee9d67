"""`prepare` under a memory limit: spill, cut partitions, fit, build shards, and open them."""

import logging
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

import numpy as np

from eventbatch.encode.state import FittedState
from eventbatch.errors import EventbatchError
from eventbatch.join.database import SAMPLES
from eventbatch.join.key_matches import TableMatches, add_matches
from eventbatch.join.match_warnings import report_matches
from eventbatch.pipeline.cache_key import hash_tokenizers
from eventbatch.pipeline.join import LeftOut
from eventbatch.pipeline.open import Readers
from eventbatch.pipeline.sharded import needs
from eventbatch.pipeline.sharded.costs import costs_of
from eventbatch.pipeline.sharded.counting import MemoryBudget
from eventbatch.pipeline.sharded.examples import with_examples
from eventbatch.pipeline.sharded.executor import Executor
from eventbatch.pipeline.sharded.file_tasks import hash_parts, spill_tables
from eventbatch.pipeline.sharded.fit import fit_further, with_first_state
from eventbatch.pipeline.sharded.limits import Limit
from eventbatch.pipeline.sharded.listing import Listing, StoredShards
from eventbatch.pipeline.sharded.messages import warn_once
from eventbatch.pipeline.sharded.numbering import numbers_by_entity
from eventbatch.pipeline.sharded.partitions import Partition, Spilled, cut_partitions
from eventbatch.pipeline.sharded.skew import Thinned, check_largest_entity, thin_skewed_entities
from eventbatch.pipeline.sharded.spilling import Spill, SpillIndex
from eventbatch.pipeline.sharded.splitting import Splitter
from eventbatch.pipeline.sharded.task_store import FIRST_RELEASE, TaskStore
from eventbatch.pipeline.sharded.tasks import Stage
from eventbatch.pipeline.stages import Mode
from eventbatch.read.clock import Clock
from eventbatch.spec.resolved import ResolvedSpec
from eventbatch.storage import Cache, atomic, content_hash

_log = logging.getLogger("eventbatch")

_FOR_A_TASK = "1GB"


@dataclass(frozen=True)
class Job:
    spec: ResolvedSpec
    readers: Readers
    limit: Limit
    task_store: TaskStore
    executor: Executor
    device: str

    @classmethod
    def of(
        cls, spec: ResolvedSpec, readers: Readers, limit: object, cache: Cache | None, client: object, device: object
    ) -> "Job | None":
        """Return None where the dataset is to be prepared in one piece."""
        if limit is None and client is None:
            return None
        # A worker takes the GPU that it was given, whichever this process has.
        device = str(device) if client is None else str(device).partition(":")[0]
        limit = Limit.of(_FOR_A_TASK if limit is None else limit)
        job = cls(spec, readers, limit, TaskStore.of(cache), Executor(client), device)
        return None if needs.fits_whole(spec, readers, limit) else job

    def prepare(
        self, state: FittedState, clock: Clock | None, configuration: Mapping[str, Any], mode: Mode
    ) -> StoredShards:
        """Open the shards that the cache has, or else make them.

        `configuration` is all that decides the dataset, other than the sources and the limit.
        """
        spills = self._spills()
        identity = self._fingerprint(configuration, spills, state)
        listing = Listing(self.task_store, identity)
        # Ranks that ask at once wait for the first.
        with atomic.locked(self.task_store.folder / ".locks" / listing.name):
            shards = listing.find()
            if shards is not None:
                return shards
            if not self.task_store.cache.build:
                raise EventbatchError(f"found no sound {listing.name} with its shards, and `build` is off. Turn it on.")

            indexes = spill_tables(spills, self.task_store, self.executor)
            tables = {table: self._spilled(table, own[0], indexes[table]) for table, own in spills.items()}

            task_store = self.executor.task_store(self.task_store)
            stage = Stage(
                self.spec, task_store, self.device, identity, clock, mode.fits, redraws=mode is not Mode.INFERENCE
            )
            return self._build(stage, state, tables, listing)

    def _fingerprint(
        self, configuration: Mapping[str, Any], spills: Mapping[str | None, Sequence[Spill]], state: FittedState
    ) -> str:
        """Hash all that decides the shards. This becomes the dataset's `data` fingerprint.

        Saved loader states hold it, so it must be the same in every release. They resume only on the same shards.
        """
        sources = [[table, [each.fingerprint for each in own]] for table, own in spills.items()]
        tokenizers = hash_tokenizers(self.spec.all_fields, state)
        return content_hash([{**configuration, "release": FIRST_RELEASE}, sources, tokenizers, self.limit.size])

    def _columns(self) -> dict[str | None, list[str]]:
        """Return the columns to spill, by table."""
        columns = {table: [*reader.source.wanted] for table, reader in self.readers.items()}
        if SAMPLES in columns:
            # Samples that are made from a table must have the very rows that it has, and so share its runs.
            of_samples = [*columns.pop(SAMPLES), *self.readers[SAMPLES].source.named]
            columns.setdefault(needs.table_of_samples(self.spec), []).extend(of_samples)
        return {table: sorted(set(own)) for table, own in columns.items()}

    def _spills(self) -> dict[str | None, list[Spill]]:
        """List the files and frames of each table, with a hash of each one's content."""
        columns, keys = self._columns(), needs.partition_columns(self.spec, self.readers)
        parts = [(table, part) for table in columns for part in self.readers[table].source.split()]
        hashes = hash_parts([part for _, part in parts], self.executor)
        spills = {table: list[Spill]() for table in columns}
        for (table, part), content in zip(parts, hashes, strict=True):
            options = self.readers[table].options
            spills[table].append(Spill(part, options, columns[table], keys[table], self.limit, content))
        return spills

    def _spilled(self, name: str | None, first_file: Spill, indexes: Sequence[SpillIndex]) -> Spilled:
        """Collect the runs and the example rows of all of a table's files."""
        runs = []
        examples: list[Any] = []
        file_sizes: list[int] = []
        for index in indexes:
            # A run of release 0.1.0 is one chunk, and has that chunk's statistics itself.
            runs += [{"chunks": [run]} | run for run in index["runs"]]
            file_sizes += index.get("file_sizes", [sum(run["rows"] for run in index["runs"])])
            for table in index["examples"]:
                examples = with_examples(examples, table, first_file.options)
        costs = costs_of([chunk for run in runs for chunk in run["chunks"]], self.spec, name)
        return Spilled(runs, examples, costs, first_file.key is None, list(accumulate(file_sizes)))

    def _build(
        self, stage: Stage, state: FittedState, tables: dict[str | None, Spilled], listing: Listing
    ) -> StoredShards:
        """Cut the partitions, fit on them, and build a shard of each."""
        whole = {table: sum(own.costs) for table, own in tables.items() if own.is_whole}
        budget = needs.budget_beside(whole, self.limit)
        first_cut = cut_partitions(tables, budget)
        stage = with_first_state(stage, state, self.task_store)
        splitter = Splitter(self.spec, tables, self.limit, self.executor)
        thinned = thin_skewed_entities(splitter.split(stage, first_cut), stage, state, budget, self.executor)
        check_largest_entity(thinned.partitions, self.spec, self.limit, warns=False)
        _log.info("Preparing %d partition(s).", len(thinned.partitions))

        stage, partitions = self._fit(stage, state, thinned, splitter)
        check_largest_entity(partitions, self.spec, self.limit, warns=True)
        stage = self.executor.run_until_agreed(replace(stage, builds=True), partitions)

        shards = {name: self.task_store.get(name) for name in map(stage.entry, partitions)}
        warn_once([shard["warnings"] for shard in shards.values()])
        left_out = _summed([*(shard["left_out"] for shard in shards.values()), *thinned.left_out], whole)
        size = None if numbers_by_entity(self.spec) else len(tables[needs.table_of_samples(self.spec)])
        own_matches = [
            _with_thinned_rows(shard.get("matches", {}), thinned.file_rows.get(partition.low, {}))
            for shard, partition in zip(shards.values(), partitions, strict=True)
        ]
        matches = _added_matches(own_matches, whole)
        counts: dict[str, Any] = {"left_out": left_out, "key_matches": report_matches(matches, self.readers)}
        counts["is_split"] = len(partitions) > len(first_cut)
        return listing.write(stage.state, shards, counts, size, self.limit.values)

    def _fit(
        self, stage: Stage, state: FittedState, thinned: Thinned, splitter: Splitter
    ) -> tuple[Stage, list[Partition]]:
        """Return the stage with the whole state, and the partitions that fit the limit under that state."""
        partitions, memory_budget = thinned.partitions, MemoryBudget(self.limit.values, self.task_store)
        stage, is_done = fit_further(stage, [*partitions, *thinned.slices], self.executor, memory_budget)
        if any(field.encoding.gives_pieces and field.key not in state.encoders for field in self.spec.all_fields):
            # How many tokens a text gives is known only now that its tokenizer is fitted.
            partitions = splitter.split(stage, partitions)
        while not is_done:
            stage, is_done = fit_further(stage, [*partitions, *thinned.slices], self.executor, memory_budget)
        return stage, partitions


def _with_thinned_rows(matches: Mapping[str, Any], file_rows: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """Count all of a skewed entity's rows. They have one key, so they match a sample if those in its shard do."""
    corrected = dict(matches)
    for table in matches.keys() & file_rows.keys():
        matched_rows = np.where(matches[table]["matched_rows"] > 0, file_rows[table], 0)
        corrected[table] = matches[table] | {"rows": file_rows[table], "matched_rows": matched_rows}
    return corrected


def _added_matches(each: Sequence[Mapping[str, Any]], whole: Container[str | None]) -> dict[str, TableMatches]:
    """Add up the partitions' counts of matches. A shard that release 0.1.0 left has none."""
    return {
        table: add_matches([TableMatches(**own[table]) for own in each], is_read_whole=table in whole)
        for table in each[0]
        if all(table in own for own in each)
    }


def _summed(each: Sequence[LeftOut], whole: Container[str | None]) -> LeftOut:
    """Add up the partitions' counts of rows that were left out. A table that each has `whole` counts once."""
    totals = {}
    for table, first in each[0].items():
        counted = each[:1] if table in whole else each
        totals[table] = {reason: sum(own.get(table, {}).get(reason, 0) for own in counted) for reason in first}
    return totals
