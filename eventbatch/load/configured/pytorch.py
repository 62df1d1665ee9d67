"""The `pytorch` kind: a `torch.utils.data.DataLoader` over any datasets of rows.

The main process decides the order, and workers only fetch and process. So the rows and their order are the same
with any number of workers, even for an iterable that would otherwise be read once by each.
"""

import itertools
import pickle
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, IterableDataset

from eventbatch.backend.randomness import Purpose, epoch_key, order_of, random_words
from eventbatch.errors import EventbatchError
from eventbatch.load.configured.base import ConfiguredLoader, LoaderOptions, Processing
from eventbatch.load.configured.combining import combine, combined_length, fractions
from eventbatch.load.configured.dealing import Dealing
from eventbatch.load.configured.pytorch_options import TorchOptions
from eventbatch.load.position import Position

_Lookup = int
"""A row of a dataset with random access, which a worker will fetch. Such datasets' rows are numbered end to end."""

_AT_ONCE = 2**14


@dataclass(frozen=True)
class _Read:
    """A row of an iterable, which the main process has read. It is pickled if it goes to a worker."""

    row: Any
    is_pickled: bool


@dataclass(frozen=True)
class _Pass:
    """What workers must know of a pass. Those that outlive a pass have their own copies of the datasets."""

    epoch: int
    first_rows: list[int]


@dataclass(frozen=True)
class _InPass:
    """An order for a worker that persists."""

    order: Any
    current: _Pass


def _has_random_access(dataset: object) -> bool:
    return hasattr(dataset, "__getitem__") and hasattr(dataset, "__len__") and not isinstance(dataset, IterableDataset)


def _first_rows(datasets: Sequence[Any]) -> list[int]:
    """Return the `_Lookup` of each dataset's first row, and then the total."""
    sizes = (len(dataset) if _has_random_access(dataset) else 0 for dataset in datasets)
    return list(itertools.accumulate(sizes, initial=0))


def _random_order(key: np.uint64, count: int) -> Iterator[np.ndarray]:
    """Yield a permutation, a part at a time, so that it never takes a Python object for each row."""
    words = np.empty(count, np.uint64)
    for first in range(0, count, _AT_ONCE):
        words[first : first + _AT_ONCE] = random_words(key, min(_AT_ONCE, count - first), first=first)
    order = order_of(words)
    del words
    for first in range(0, count, _AT_ONCE):
        yield order[first : first + _AT_ONCE]


def _announce(epoch: int, datasets: Sequence[Any]) -> None:
    for dataset in datasets:
        if hasattr(dataset, "set_epoch"):
            dataset.set_epoch(epoch)


def _unchanged(item: Any) -> Any:
    return item


class _Items(Dataset[Any]):
    """The DataLoader's dataset. It takes what `_RowSampler` yields as its index, and returns the processed item."""

    def __init__(self, datasets: Sequence[Any], process: Processing) -> None:
        # Iterables stay behind: a worker has no use for them, and a generator could not travel.
        self._datasets = [dataset if _has_random_access(dataset) else None for dataset in datasets]
        self._process = process
        self.first_rows = _first_rows(datasets)
        self._epoch: int | None = None

    def _enter(self, current: _Pass) -> None:
        self.first_rows = current.first_rows
        if current.epoch != self._epoch:
            self._epoch = current.epoch
            _announce(current.epoch, self._datasets)

    def _row(self, order: _Lookup | _Read) -> Any:
        if isinstance(order, _Read):
            return pickle.loads(order.row) if order.is_pickled else order.row
        number = bisect_right(self.first_rows, order) - 1
        return self._datasets[number][order - self.first_rows[number]]  # type: ignore[index]

    def __getitem__(self, order: Any) -> Any:
        return self.__getitems__([order])[0]

    def __getitems__(self, orders: list[Any]) -> list[Any]:
        """Make a batch's items. The DataLoader asks for them at once, which saves several calls for each."""
        if isinstance(orders[0], _InPass):
            self._enter(orders[0].current)
            orders = [own.order for own in orders]
        try:
            if len(self._datasets) == 1 and isinstance(orders[0], int):
                fetch = self._datasets[0].__getitem__  # type: ignore[index]
            else:
                fetch = self._unprocessed
            if self._process.is_empty:
                return [fetch(order) for order in orders]
            return [self._process(fetch(order)) for order in orders]
        except StopIteration as error:
            # The DataLoader would take this for the end of the pass.
            raise RuntimeError("a dataset or a preprocessor raised StopIteration") from error

    def _unprocessed(self, order: Any) -> Any:
        if isinstance(order, tuple):
            return tuple([self._row(part) for part in order])
        return self._row(order)


class _RowSampler:
    """The DataLoader's sampler: says what each item of a pass is made from."""

    def __init__(self, options: TorchOptions, datasets: Sequence[Any], seed: int) -> None:
        self._options, self._datasets, self._seed = options, datasets, seed
        self.position = Position.start(None)
        self._used_up: set[int] = set()

    def set_epoch(self, epoch: int) -> None:
        self.position = self.position.at_epoch(epoch)

    def __len__(self) -> int:
        length = combined_length([len(dataset) for dataset in self._datasets], self._options)
        return self.dealing().count(min(length, self._options.max_samples or length))

    def dealing(self) -> Dealing:
        options = self._options
        return Dealing(*options.rank_and_world_size(), drop_last=options.drop_last, fill_last=options.fill_last)

    def __iter__(self) -> Iterator[Any]:
        options, epoch = self._options, self.position.epoch
        first_rows = _first_rows(self._datasets)
        streams = [self._stream(index, first_rows) for index in range(len(self._datasets))]
        keys = random_words(epoch_key(self._seed, epoch, Purpose.SHUFFLE), len(streams))
        # Zipped rows stay together, and mixed ones keep their shares.
        if options.shuffle and options.combine == "mix":
            streams = [self._shuffled(stream, key) for stream, key in zip(streams, keys, strict=True)]
        if options.shuffle and options.combine != "mix":
            orders = self._combined_and_shuffled(streams, keys[0])
        else:
            orders = combine([iter(stream) for stream in streams], options, self._seed, epoch)
        orders = self.dealing().share_of(itertools.islice(orders, options.max_samples))
        if options.persistent_workers and options.num_workers:
            current = _Pass(epoch, first_rows)
            return (_InPass(order, current) for order in orders)
        return orders

    def _stream(self, index: int, first_rows: Sequence[int]) -> Iterable[Any]:
        """A dataset with random access gives a `range`."""
        dataset = self._datasets[index]
        if _has_random_access(dataset):
            return range(first_rows[index], first_rows[index + 1])
        if index in self._used_up:
            raise EventbatchError(f"dataset {index} is an iterator, and an earlier pass used it up. Give an iterable.")
        return self._read(index)

    def _read(self, index: int) -> Iterator[_Read]:
        dataset, travels = self._datasets[index], self._options.num_workers > 0
        for row in dataset:
            # A row that fails to pickle inside the DataLoader's queue would hang the pass, and not raise.
            yield _Read(pickle.dumps(row) if travels else row, travels)
        if isinstance(dataset, Iterator):
            self._used_up.add(index)

    def _combined_and_shuffled(self, streams: Sequence[Iterable[Any]], key: np.uint64) -> Iterator[Any]:
        ranges = [stream for stream in streams if isinstance(stream, range)]
        if len(ranges) < len(streams):
            orders = combine([iter(stream) for stream in streams], self._options, self._seed, self.position.epoch)
            return self._shuffled(orders, key)
        if self._options.combine == "chain" or len(ranges) == 1:
            return self._shuffled(range(ranges[-1].stop), key)
        rows = self._shuffled(range(min(map(len, ranges))), key)
        return (tuple(own[row] for own in ranges) for row in rows)

    def _shuffled(self, orders: Iterable[Any], key: np.uint64) -> Iterator[Any]:
        """Shuffle a range as a whole, and anything else through a buffer."""
        if not isinstance(orders, range):
            return self._through_buffer(iter(orders), key)
        parts = ((orders.start + part).tolist() for part in _random_order(~key, len(orders)))
        return itertools.chain.from_iterable(parts)

    def _through_buffer(self, orders: Iterator[Any], key: np.uint64) -> Iterator[Any]:
        buffer = list(itertools.islice(orders, self._options.shuffle_buffer))
        for order, draw in zip(orders, fractions(key), strict=False):
            place = int(draw * len(buffer))
            yield buffer[place]
            buffer[place] = order
        yield from map(buffer.__getitem__, order_of(random_words(~key, len(buffer))).tolist())


class TorchLoader(ConfiguredLoader, DataLoader[Any]):
    """Each pass is a new epoch, and is announced to the datasets that have `set_epoch`."""

    options_type: ClassVar[type[LoaderOptions]] = TorchOptions

    def __init__(self, options: TorchOptions, datasets: Sequence[Any], process: Processing, seed: int) -> None:
        for dataset in datasets:
            name = type(dataset).__name__
            if hasattr(dataset, "columns"):
                raise EventbatchError(f"a {name} is indexed by column. Give its rows, as a list of dicts.")
            if not (_has_random_access(dataset) or isinstance(dataset, Iterable)):
                raise EventbatchError(f"a {name} has no rows. For prepared data use the kind `device`.")
        ConfiguredLoader.__init__(self, options, datasets, process, seed)
        self._row_sampler, self._generator = _RowSampler(options, self.datasets, seed), torch.Generator()
        self._items = _Items(datasets, process)
        DataLoader.__init__(
            self,
            self._items,
            sampler=self._row_sampler,
            collate_fn=options.collate_fn or (None if options.batch_size else _unchanged),
            generator=self._generator,
            **options.for_torch(),
        )

    def set_epoch(self, epoch: int) -> None:
        self._row_sampler.set_epoch(epoch)

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        position = self._row_sampler.position = self._row_sampler.position.for_next_pass()
        _announce(position.epoch, self.datasets)
        # A dataset's length may change with the epoch.
        self._items.first_rows = _first_rows(self.datasets)
        # Each rank's workers get seeds of their own.
        rank = self._row_sampler.dealing().rank
        key = epoch_key(self.seed, position.epoch, Purpose.WORKERS)
        self._generator.manual_seed(int(random_words(key, rank)[-1] if rank else key))
        for item in DataLoader.__iter__(self):
            # A pass may have no end, so it counts as soon as it has given anything.
            position.is_finished = True
            yield item
