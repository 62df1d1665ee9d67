"""The options of the `pytorch` kind."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

import pydantic

from eventbatch.load.configured.base import LoaderOptions, name_of
from eventbatch.load.options import RankOptions, check_rank
from eventbatch.options import Count, Natural

_Function = Annotated[Callable[..., Any], pydantic.PlainSerializer(name_of, when_used="json")]


class TorchOptions(LoaderOptions):
    """This kind is a `torch.utils.data.DataLoader` over any datasets of rows."""

    batch_size: Count | None = None
    """Torch collates this many items into a batch. Without it, items come one at a time."""
    shuffle: bool = False
    """If true, each pass has a new order. Zipped rows stay together, and mixed ones keep their shares."""
    shuffle_buffer: Count = 1024
    """This many rows are shuffled among each other, where a dataset has no random access."""
    num_workers: Annotated[Natural, pydantic.Field(le=1024)] = 0
    """This many processes index the datasets and run the preprocessors. The order does not depend on it."""
    prefetch_factor: Count | None = None
    """Each worker makes this many items ahead."""
    drop_last: bool = False
    """If true, a last short batch is dropped, and so is a last round that not every rank has."""
    pin_memory: bool = False
    """If true, torch copies the tensors into pinned memory."""
    in_order: bool = True
    """If false, workers' results are yielded as they arrive."""
    timeout: Annotated[pydantic.FiniteFloat, pydantic.Field(ge=0)] = 0
    """It is an error to wait more than this many seconds for a worker. 0 sets no limit."""
    persistent_workers: bool = False
    """If true, the workers are kept from one pass to the next."""
    multiprocessing_context: Literal["fork", "forkserver", "spawn"] | None = None
    """The workers are started by this method."""
    collate_fn: _Function | None = None
    """This function makes a batch of a list of items, in place of torch's own."""
    worker_init_fn: _Function | None = None
    """Each worker calls this function with its number when it starts."""
    distributed: bool = False
    """If true, the ranks share one pass. Giving `rank` or `world_size` implies it."""
    rank: Natural | None = None
    """This is the process's number among the ranks. The default is torch.distributed's."""
    world_size: Count | None = None
    """This is the number of ranks. The default is torch.distributed's."""
    fill_last: bool = True
    """If true, the first items are repeated at the end, so that all ranks have as many."""

    @pydantic.model_validator(mode="after")
    def _check_rank(self) -> Self:
        check_rank(self.rank, self.world_size)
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
