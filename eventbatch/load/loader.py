"""`Loader`: passes over a dataset, and where in them the training run stands."""

import logging
import os
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from time import perf_counter
from typing import Any, NamedTuple, Self

import torch

from eventbatch.backend.protocol import Tensors
from eventbatch.batch import Batch, nest
from eventbatch.devices import Delivery
from eventbatch.errors import EventbatchError
from eventbatch.join.sample_index import ALL_SPLITS
from eventbatch.load.checkpoint import LoaderCheckpoint
from eventbatch.load.dumps.dumper import Dumper, default_dumper
from eventbatch.load.forks import unless_forked
from eventbatch.load.metadata import HostMetadata
from eventbatch.load.options import RankOptions
from eventbatch.load.plan import step_count
from eventbatch.load.planner import EpochPlanner
from eventbatch.load.position import Position, Positioned
from eventbatch.load.rank_steps import RankSteps
from eventbatch.load.store import Store

_log = logging.getLogger("eventbatch")


class BatchProfile(NamedTuple):
    """This has the seconds that a batch took the host. On a GPU, that is the time to queue the work, not to do it."""

    plan: float
    """Planning and uploading the epoch took this long. Only the epoch's first batch pays for that."""
    assemble: dict[str, float]
    """This has the time for each input of events with its labels, and under `samples` for all that has one value a
    sample.

    Several batches are made at once, and the first of them pays for all.
    """
    wait: float
    """The training loop stood still for this long. With prefetching it can be less than `assemble`."""


class Loader(Positioned):
    """Made by `Dataset.loader`. A finished pass moves to the next epoch, and an abandoned one starts again."""

    def __init__(
        self,
        store: Store,
        planner: EpochPlanner,
        rank_options: RankOptions,
        delivery: Delivery | None,
        finalizer: Callable[[Batch], Any] | None,
        dumper: Dumper | None,
        *,
        may_be_empty: bool = False,
    ) -> None:
        if not (finalizer is None or callable(finalizer)):
            raise EventbatchError(f"finalizer: expected a function of a batch, got {finalizer!r:.60}.")
        if not isinstance(dumper, Dumper | None):
            raise EventbatchError(f"dumper: expected an eb.dumps.Dumper, got {dumper!r:.60}.")
        self._store = store
        self._planner = planner
        self._rank_options = rank_options
        self._delivery = delivery
        self._finalizer = finalizer
        self._dumper = dumper or default_dumper()
        self._position = Position.start(planner.options.epoch)
        self._may_be_empty = may_be_empty
        """A window of a trace may well have no request."""
        self._has_warned_of_ranks = False
        self.last_batch_profile: BatchProfile | None = None
        """This says how long the last batch took the host, as a `BatchProfile`. It is None before the first batch."""

    def __repr__(self) -> str:
        options = self._planner.options.model_dump(exclude_defaults=True)
        given = ", ".join(f"{key}={value!r}" for key, value in options.items())
        return f"Loader({given}; in epoch {self.epoch}, at batch {self._position.cursor:,})"

    def __len__(self) -> int:
        """Return the number of steps in a whole epoch, which is the same in every epoch and on every rank."""
        return self._steps_from(0)

    @property
    def steps_left(self) -> int:
        """This counts the steps of the current epoch that have not been yielded."""
        return self._steps_from(self._position.cursor)

    def _steps_from(self, cursor: int) -> int:
        _, world_size = self._rank_options.rank_and_world_size()
        batches = self._planner.count(self.epoch) - cursor
        return step_count(batches, world_size, drop_last=self._planner.options.drop_last)

    def skip(self, steps: int) -> Self:
        """Make the next pass, of whichever epoch, start after `steps` steps. For trainers that save only a count."""
        self._position = self._position.skipping(steps, self._rank_options.rank_and_world_size()[1])
        self._position.cursor = min(self._position.cursor, self._planner.count(self.epoch))
        return self

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass this epoch's. A state of that same epoch, if just loaded, is kept."""
        self._position = self._position.at_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """Return JSON data from which any number of ranks can go on after the last step that was yielded."""
        return self._state(self._planner).model_dump(mode="json")

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next pass go on from `state`."""
        planner = self._planner.resuming(state.get("batching") if isinstance(state, Mapping) else None)
        checked = LoaderCheckpoint.read(state, like=self._state(planner))
        batches = planner.count(checked.epoch)
        if checked.cursor > batches:
            raise EventbatchError(f"the state is damaged: its cursor is {checked.cursor}, of {batches} batches.")
        self._planner = planner
        self._position = self._position.resumed(checked.epoch, checked.cursor)

    def _state(self, planner: EpochPlanner) -> LoaderCheckpoint:
        fingerprints, batching = self._store.resume_fingerprints, planner.settings
        return LoaderCheckpoint(
            epoch=self.epoch, cursor=self._position.cursor, fingerprints=fingerprints, batching=batching
        )

    def __iter__(self) -> Generator[Any, None, None]:
        """Yield this rank's batches for one epoch, or for the rest of one after `load_state_dict` or `skip`."""
        began = perf_counter()
        self._check_not_in_worker()
        self._store.check_open()
        options = self._planner.options
        rank, world_size = self._rank_options.rank_and_world_size()
        # The pass moves its own position, so that one left half done cannot disturb a later one.
        position = self._position = self._position.for_next_pass()
        epoch = position.epoch
        try:
            total = self._planner.count(epoch)
            rank_steps = self._planner.rank_steps(epoch, position.cursor, rank, world_size)
        except MemoryError as error:
            raise EventbatchError(
                f"memory ran out while an epoch was planned ({error}). Free some, or shorten epochs with `max_samples`."
            ) from error
        if not (self._may_be_empty or step_count(total, world_size, drop_last=options.drop_last)):
            raise self._empty_epoch_error(total, world_size)
        self._warn_of_uneven_ranks(world_size)
        last = len(rank_steps.fillers) - 1
        if rank_steps.fillers:
            first_step = epoch * len(self) + position.cursor // world_size
            dumper, finalizer, split = self._dumper, self._finalizer, options.split
            dumped_rank = rank if world_size > 1 else None
            planning = perf_counter() - began
            # On a GPU this loop is most of what a batch costs, so it does as little as it can.
            with self._steps(rank_steps) as steps, dumper._nested_loop():  # noqa: SLF001
                for step, tensors in enumerate(steps):
                    store, rows, constants, seconds = rank_steps.take(step)
                    metadata = HostMetadata(store, rows, split, epoch, first_step + step, rank_steps.fillers[step])
                    if store.candidate_ids:
                        metadata.keep_candidates(tensors)
                    batch = nest(tensors | constants if constants else tensors, metadata)
                    dumper.step, dumper.rank = metadata.step, dumped_rank
                    if dumper.folder:
                        dumper.dump("batch", batch, split=split)
                    item = finalizer(batch) if finalizer else batch
                    position.advance(min(position.cursor + world_size, total), is_last=step == last)
                    self.last_batch_profile = BatchProfile(planning, seconds, perf_counter() - began)
                    yield item
                    began, planning = perf_counter(), 0.0
                    if step < last:
                        self._store.check_open()
        if position is self._position:
            self._position = position.next_epoch()

    @contextmanager
    def _steps(self, rank_steps: RankSteps) -> Iterator[Iterator[Tensors]]:
        """Give the tensors of each step: made ahead and moved to another device, if the options ask for that."""
        depth = self._rank_options.prefetch
        process = os.getpid()
        with ExitStack() as stack:
            steps = stack.enter_context(closing(rank_steps.tensors))
            if depth:
                steps = stack.enter_context(closing(self._store.backend.prefetch(steps, depth)))
            if self._delivery:
                steps = stack.enter_context(closing(self._delivery(steps, min(depth, 1))))
            try:
                yield unless_forked(steps, process) if depth or self._delivery else steps
            finally:
                if os.getpid() != process:
                    # The parent's thread may have been inside a generator at the fork. That one cannot be closed.
                    stack.pop_all()

    def _empty_epoch_error(self, batches: int, world_size: int) -> EventbatchError:
        options = self._planner.options
        samples = self._store.split_sizes.get(options.split or ALL_SPLITS, len(self._store))
        if not samples:
            holder = "the dataset" if options.split is None else f"the split {options.split!r}"
            reason = f"{holder} has no samples. Check its filters, or loop over the loader only if it has a length"
        elif batches:
            reason = (
                f"it has fewer batches ({batches}) than ranks ({world_size}), and `drop_last` "
                "drops that step. Lower the size of a batch, or leave out `drop_last`"
            )
        else:
            drawn = min(samples, options.max_samples or samples)
            reason = (
                f"`drop_last` drops a batch that is short of {options.batch_size} samples, and an epoch has {drawn:,}. "
                "Lower `batch_size`, or leave out `drop_last`"
            )
            if len(self._store.members) > 1 and not self._planner.settings.get("mix_shards"):
                reason += ". Under `mix_shards=False`, each shard drops its own short batch"
        return EventbatchError(f"the epoch has no batch: {reason}.")

    def _warn_of_uneven_ranks(self, world_size: int) -> None:
        options = self._planner.options
        if world_size > 1 and options.bucket and options.even_ranks is None and not self._has_warned_of_ranks:
            self._has_warned_of_ranks = True
            _log.warning(
                "Bucketed batches differ in cost, so in each step %d ranks wait for the slowest. Give the loader "
                "`even_ranks=%d` to make them alike, or `even_ranks=1` to keep this order.",
                *(world_size, world_size),
            )

    @staticmethod
    def _check_not_in_worker() -> None:
        if torch.utils.data.get_worker_info() is not None:
            raise EventbatchError(
                "a loader cannot run inside a DataLoader worker: each worker would repeat every batch, and CUDA does "
                "not survive fork. It needs no workers, so loop over it directly, with prefetch= if you like."
            )
