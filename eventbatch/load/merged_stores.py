"""Bring the samples of some steps to the device as one store, while the steps before them are in use."""

import os
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np

from eventbatch.backend.device_tree import device_arrays
from eventbatch.backend.protocol import Tensors
from eventbatch.devices import open_backend
from eventbatch.errors import EventbatchError
from eventbatch.features.base import FeatureStore
from eventbatch.features.merging import merge_stores
from eventbatch.load.assembler import Assembler, Step
from eventbatch.load.forks import check_not_forked
from eventbatch.load.merged_samples import merge_samples
from eventbatch.load.options import Sharding
from eventbatch.load.plan import Plan
from eventbatch.load.shards import Shards
from eventbatch.load.store import Store
from eventbatch.read.memory import in_units


@dataclass(frozen=True)
class Round:
    """Some consecutive steps of one rank, and what they need of each shard."""

    whole: list[int]
    """The shards that go to the device as they are."""
    excerpts: dict[int, np.ndarray]
    """For other shards, the rising rows to read from their files."""
    plan: Plan
    """Its rows count through the whole shards, and then through the excerpts."""


@dataclass(frozen=True)
class _Merged:
    on_device: Store
    on_host: Store
    """It has no arrays, so a batch's metadata does not keep those in memory."""


@dataclass
class MergedStores:
    shards: Shards
    options: Sharding
    _kept: _Merged | None = field(default=None)
    """A store of all shards stays from one epoch to the next."""

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_kept": None}

    def steps(
        self,
        rounds: Sequence[Callable[[], Round]],
        bind: Callable[[Store, Plan], Assembler],
        made: dict[int, Step],
    ) -> Generator[Tensors, None, None]:
        """Yield each step's tensors, and put what the host knows of the step in `made`."""
        process = os.getpid()
        step = 0
        with ThreadPoolExecutor(1, "eventbatch-upload") as uploader:
            uploads = (uploader.submit(self._upload, make_round) for make_round in rounds)
            coming = next(uploads, None)
            while coming is not None:
                check_not_forked(process)
                current, parts = coming.result()
                merged = self._merge(current, parts)
                parts.clear()
                coming = next(uploads, None)

                assembler = bind(merged.on_device, current.plan)
                for own_step in range(len(current.plan)):
                    tensors = assembler.tensors(own_step)
                    made[step] = assembler.describe(merged.on_host, own_step)
                    step += 1
                    yield tensors
                # Free this store before the next one is merged.
                del assembler, merged

    def _upload(self, make_round: Callable[[], Round]) -> tuple[Round, list[FeatureStore]]:
        current = make_round()
        if self._kept is not None and self._has_all_shards(current):
            return current, []

        members = self.shards.members
        parts = [members[number].batch_features for number in current.whole]
        if current.excerpts:
            # Only the pages of the files that hold these samples are read.
            of_excerpts = [members[number].batch_features for number in current.excerpts]
            parts.append(merge_stores(of_excerpts, list(current.excerpts.values()), open_backend("cpu")))
        try:
            return current, [self.shards.send(part) for part in parts]
        except MemoryError as error:
            raise self._out_of_memory(parts) from error

    def _merge(self, current: Round, parts: list[FeatureStore]) -> _Merged:
        if self._kept is not None and self._has_all_shards(current):
            return self._kept
        members, backend = self.shards.members, self.shards.backend
        rows: dict[int, np.ndarray | slice] = {
            number: slice(0, len(members[number].samples)) for number in current.whole
        }
        samples = merge_samples([(members[number].samples, own) for number, own in (rows | current.excerpts).items()])

        feature_store = parts[0]
        if len(parts) > 1:
            excerpt_rows = [slice(0, sum(map(len, current.excerpts.values())))] if current.excerpts else []
            feature_store = merge_stores(parts, [*rows.values(), *excerpt_rows], backend)

        on_device = Store(samples, backend, feature_store, {})
        on_host = members[0].without_arrays(samples)
        on_host.candidate_ids = on_device.candidate_ids
        merged = _Merged(on_device, on_host)
        if self._has_all_shards(current):
            self._kept = merged
            self.shards.close_with(on_device)
        return merged

    def _has_all_shards(self, current: Round) -> bool:
        return len(current.whole) == len(self.shards.members) <= self.options.resident_shards

    def _out_of_memory(self, parts: Sequence[FeatureStore]) -> EventbatchError:
        size = sum(array.nbytes for array in device_arrays(list(parts)))
        return EventbatchError(
            f"{self.shards.backend.name} has no room for the next shards, which take {in_units(size)}. Lower "
            f"`resident_shards` (now {self.options.resident_shards}), or prepare smaller shards with a lower "
            "`memory_limit`."
        )
