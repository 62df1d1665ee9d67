"""Bring shards to the device just before their first batch, and let them go after their last."""

import os
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np

from eventbatch.backend.protocol import Tensors
from eventbatch.errors import EventbatchError
from eventbatch.load.assembler import Assembler, Step
from eventbatch.load.forks import check_not_forked
from eventbatch.load.options import Sharding
from eventbatch.load.plan import Plan
from eventbatch.load.shards import Shards
from eventbatch.load.store import Store
from eventbatch.read.memory import in_units


@dataclass
class ShardCache:
    shards: Shards
    options: Sharding
    _kept: dict[int, Store] = field(default_factory=dict)
    """Where all shards may be resident at once, they stay from one epoch to the next."""

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_kept": {}}

    def steps(
        self,
        visits: np.ndarray,
        plans: Mapping[int, Plan],
        bind: Callable[[Store, Plan], Assembler],
        made: dict[int, Step],
    ) -> Generator[Tensors, None, None]:
        """Yield each step's tensors, and put what the host knows of the step in `made`.

        Step `s` takes the next batch of shard `visits[s]`. A thread uploads the next shard while the others are in use.
        """
        order = visits.tolist()
        done = dict.fromkeys(plans, 0)
        resident: dict[int, Assembler] = {}
        process = os.getpid()
        with ThreadPoolExecutor(1, "eventbatch-upload") as uploader:
            uploads = (uploader.submit(self._upload, number) for number in dict.fromkeys(order))
            coming = next(uploads, None)
            for step, shard in enumerate(order):
                if coming and shard not in resident:
                    check_not_forked(process)
                    try:
                        resident[shard] = bind(coming.result(), plans[shard])
                    except MemoryError as error:
                        raise self._out_of_memory([*resident], shard) from error
                    coming = next(uploads, None)
                tensors = resident[shard].tensors(done[shard])
                made[step] = resident[shard].describe(self.shards.members[shard], done[shard])
                done[shard] += 1
                if done[shard] == len(plans[shard]):
                    del resident[shard]
                yield tensors

    def _upload(self, number: int) -> Store:
        if number in self._kept:
            return self._kept[number]
        shard, backend = self.shards.members[number], self.shards.backend
        store = Store(shard.samples, backend, self.shards.send(shard.feature_store), {})
        if len(self.shards.members) <= self.options.resident_shards:
            self._kept[number] = store
            self.shards.close_with(store)
        return store

    def _out_of_memory(self, resident: list[int], coming: int) -> EventbatchError:
        sizes = [sum(array.nbytes for array in self.shards.members[number].arrays()) for number in (coming, *resident)]
        return EventbatchError(
            f"{self.shards.backend.name} has no room for a shard of {in_units(sizes[0])}, beside {len(resident)} that "
            f"take {in_units(sum(sizes[1:]))}. Lower `resident_shards` (now {self.options.resident_shards}), give "
            f"`lanes` (now {self.options.lanes}) no more than the number of ranks, or prepare smaller shards with a "
            "lower `memory_limit`."
        )
