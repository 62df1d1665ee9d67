"""Bring the rows of all ranks together. They travel through `torch.distributed`, so ranks need no shared disk."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import torch.distributed as dist

from eventbatch.errors import EventbatchError


@dataclass(frozen=True)
class Ranks:
    rank: int
    world_size: int

    def check_are_running(self) -> None:
        if self.world_size == 1:
            return
        is_running = dist.is_available() and dist.is_initialized()
        if not is_running or (dist.get_rank(), dist.get_world_size()) != (self.rank, self.world_size):
            raise EventbatchError(
                f"the loader is rank {self.rank} of {self.world_size}, and torch.distributed is not running so. The "
                "other ranks' samples would be missing. Start it, or make a loader with world_size=1."
            )

    def _from_all(self, own: object) -> list[Any]:
        gathered: list[Any] = [own] * self.world_size
        if self.world_size > 1:
            dist.all_gather_object(gathered, own)
        return gathered

    @contextmanager
    def failing_together(self) -> Iterator[None]:
        """Wait until all ranks have run the block. If one failed, the others raise too, and so never wait for it."""
        try:
            yield
        except Exception as error:
            self._from_all(f"{type(error).__name__}: {error}")
            raise
        for rank, failure in enumerate(self._from_all(None)):
            if failure is not None:
                raise EventbatchError(f"rank {rank} failed with {failure}")

    def collect(self, own: list[pa.Table], *, on_all: bool) -> list[pa.Table]:
        """Return the rows of all ranks on rank 0, and on the others too if `on_all`."""
        if on_all or self.world_size == 1:
            gathered = self._from_all(own)
        else:
            gathered = [[] for _ in range(self.world_size)]
            dist.gather_object(own, gathered if self.rank == 0 else None, dst=0)
        return [rows for of_rank in gathered for rows in of_rank]
