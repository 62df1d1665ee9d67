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
    batch_size: Count | None = None
    max_tokens: Count | None = None
    length_input: str | None = None
    shuffle: bool = False
    bucket: bool = False
    seed: Integer = 0
    drop_last: bool = False
    epoch: Natural | None = None
    max_samples: Annotated[Natural, pydantic.Field(ge=1)] | None = None
    balance: str | None = None
    layouts: dict[str, AnyLayout] = pydantic.Field(default_factory=dict)
    evaluate: bool | None = None
    even_ranks: Count | None = None

    @pydantic.model_validator(mode="after")
    def _check_size(self) -> Self:
        if self.batch_size is None and self.max_tokens is None:
            raise option_error("batch_size", "give `batch_size`, `max_tokens`, or both.")
        if self.even_ranks not in (None, 1) and not self.bucket:
            raise option_error("even_ranks", "orders bucketed batches. Give `bucket=True` too, or leave it out.")
        return self


class Sharding(Options):
    """The options that order the batches of a store in shards."""

    resident_shards: Count = 4
    lanes: Count = 1
    in_order: bool | None = None
    mix_shards: bool = True


class RankOptions(Options):
    """The options that decide only who makes which batch, and when."""

    rank: Natural | None = None
    world_size: Count | None = None
    prefetch: Annotated[Natural, pydantic.Field(le=1024)] = 0

    @pydantic.model_validator(mode="after")
    def _check_rank(self) -> Self:
        if self.rank is not None and self.world_size is not None and self.rank >= self.world_size:
            raise option_error("rank", f"must be below world_size={self.world_size}, got {self.rank}.")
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
