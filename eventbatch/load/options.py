"""A loader's options."""

from typing import Annotated, Self

import pydantic
import torch.distributed

from eventbatch.errors import EventbatchError
from eventbatch.features.layouts import AnyLayout
from eventbatch.options import Count, Integer, Natural, Options, option_error


class Batching(Options):
    """The options that decide an epoch's batches. A saved state resumes only under the same ones."""

    split: str | None = None
    """The loader takes the samples of this split, or with `*` of all splits."""
    batch_size: Count | None = None
    """A batch has at most this many samples."""
    max_tokens: Count | None = None
    """A batch has at most this many positions of `length_input`, padding included."""
    length_input: str | None = None
    """`max_tokens` and `bucket` measure this input, where several have events."""
    shuffle: bool = False
    """If true, each epoch takes the samples in a new order."""
    bucket: bool = False
    """If true, samples of similar length are put together."""
    seed: Integer = 0
    """With the epoch, this decides the order and the masks."""
    drop_last: bool = False
    """If true, a last batch short of `batch_size` is dropped, and then a last step that not every rank has."""
    epoch: Natural | None = None
    """Every pass is this epoch, so that validation masks stay the same."""
    max_samples: Annotated[Natural, pydantic.Field(ge=1)] | None = None
    """An epoch has at most this many samples, over all ranks. With weights, this many are drawn."""
    balance: str | None = None
    """Samples are drawn so that each class of this label is equally likely."""
    layouts: dict[str, AnyLayout] = pydantic.Field(default_factory=dict)
    """These layouts, by input, replace those of the spec."""
    evaluate: bool | None = None
    """If true, the inputs are as inference has them, with no mask, shift, random window or dropout. The labels stay."""
    even_ranks: Count | None = None
    """With `bucket`, each run of this many batches costs alike. Give the number of ranks."""

    @property
    def evens_out_ranks(self) -> bool:
        return self.even_ranks not in (None, 1)

    @pydantic.model_validator(mode="after")
    def _check_size(self) -> Self:
        if self.batch_size is None and self.max_tokens is None:
            raise option_error("batch_size", "give `batch_size`, `max_tokens`, or both.")
        if self.evens_out_ranks and not self.bucket:
            raise option_error("even_ranks", "orders bucketed batches. Give `bucket=True` too, or leave it out.")
        return self


class Sharding(Options):
    """The options that order the batches of a store in shards."""

    resident_shards: Count = 4
    """For a dataset in shards, each lane keeps this many on the device and shuffles them together."""
    lanes: Count = 1
    """The shards are dealt into this many lanes, which are sequences of batches. The number of ranks is best."""
    in_order: bool | None = None
    """For a dataset in shards, false lets unshuffled samples leave the table's order, which is faster."""
    mix_shards: bool = True
    """For a dataset in shards, false gives each batch the samples of only one shard."""


def check_rank(rank: int | None, world_size: int | None) -> None:
    if rank is not None and world_size is not None and rank >= world_size:
        raise option_error("rank", f"must be below world_size={world_size}, got {rank}.")


class RankOptions(Options):
    """The options that decide only who makes which batch, and when."""

    rank: Natural | None = None
    """This is the process's number among the ranks. The default is torch.distributed's."""
    world_size: Count | None = None
    """This is the number of ranks. The default is torch.distributed's."""
    prefetch: Annotated[Natural, pydantic.Field(le=1024)] = 0
    """This many batches are made ahead: in a thread on the CPU, and on a side stream on a GPU."""

    @pydantic.model_validator(mode="after")
    def _check_rank(self) -> Self:
        check_rank(self.rank, self.world_size)
        return self

    def rank_and_world_size(self) -> tuple[int, int]:
        """Ask torch.distributed at each use: a trainer often starts it after the loader is made."""
        rank, world_size = self.rank, self.world_size
        if torch.distributed.is_available() and torch.distributed.is_initialized() and world_size != 1:
            rank = torch.distributed.get_rank() if rank is None else rank
            world_size = world_size or torch.distributed.get_world_size()
        world_size = world_size or 1
        if rank is None and world_size == 1:
            rank = 0
        if rank is None or rank >= world_size:
            raise EventbatchError(f"rank={rank} does not go with world_size={world_size}. Give both, or neither.")
        return rank, world_size
