"""The options of the `pytorch` kind."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

import pydantic

from eventbatch.load.configured.base import LoaderOptions, name_of
from eventbatch.load.options import RankOptions
from eventbatch.options import Count, Natural, option_error

_Function = Annotated[Callable[..., Any], pydantic.PlainSerializer(name_of, when_used="json")]


class TorchOptions(LoaderOptions):
    batch_size: Count | None = None
    """With none, items come one at a time. Otherwise torch collates them."""
    shuffle: bool = False
    shuffle_buffer: Count = 1024
    """How many rows are shuffled among each other, where a dataset has no random access."""
    num_workers: Annotated[Natural, pydantic.Field(le=1024)] = 0
    prefetch_factor: Count | None = None
    """Items made ahead by each worker."""
    drop_last: bool = False
    pin_memory: bool = False
    in_order: bool = True
    timeout: Annotated[pydantic.FiniteFloat, pydantic.Field(ge=0)] = 0
    persistent_workers: bool = False
    multiprocessing_context: Literal["fork", "forkserver", "spawn"] | None = None
    collate_fn: _Function | None = None
    worker_init_fn: _Function | None = None
    distributed: bool = False
    """Whether the ranks share one pass. Giving `rank` or `world_size` implies it."""
    rank: Natural | None = None
    world_size: Count | None = None
    fill_last: bool = True
    """Whether the first items are repeated at the end, so that all ranks have as many."""

    @pydantic.model_validator(mode="after")
    def _check_rank(self) -> Self:
        if self.rank is not None and self.world_size is not None and self.rank >= self.world_size:
            raise option_error("rank", f"must be below world_size={self.world_size}, got {self.rank}.")
        return self

    def rank_and_world_size(self) -> tuple[int, int]:
        if not self.distributed and self.rank is None and self.world_size is None:
            return 0, 1
        return RankOptions(rank=self.rank, world_size=self.world_size).rank_and_world_size()

    def for_torch(self) -> dict[str, Any]:
        """Return the arguments that the DataLoader takes as they are. It refuses those for workers if it has none."""
        names = ["batch_size", "num_workers", "pin_memory", "worker_init_fn"]
        if self.num_workers:
            names += ["prefetch_factor", "in_order", "timeout", "persistent_workers", "multiprocessing_context"]
        if self.batch_size:
            names.append("drop_last")
        return {name: getattr(self, name) for name in names}
