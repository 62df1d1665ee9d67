"""`Dataset`: prepared samples on a device, and the way to loaders."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast

import numpy as np
import torch

from eventbatch import storage
from eventbatch._dataset_state import KIND, DatasetState, HasDatasetState
from eventbatch.backend.device_tree import map_device_arrays
from eventbatch.batch import nest
from eventbatch.devices import open_backend, open_delivery
from eventbatch.errors import EventbatchError, at, choices
from eventbatch.features.ranking.lists import items_of
from eventbatch.filters import FILTERS
from eventbatch.load.augmentation import warn_if_augmented
from eventbatch.load.loader import Loader
from eventbatch.load.options import Batching, RankOptions, Sharding
from eventbatch.load.shards import Shards
from eventbatch.options import fingerprint
from eventbatch.pipeline.embedding_matrix import embedding_matrix
from eventbatch.preview.collect import Choice, preview_dataset

if TYPE_CHECKING:
    import pyarrow as pa
    from numpy.typing import ArrayLike

    from eventbatch.batch import Batch
    from eventbatch.fitted import Fitted
    from eventbatch.load.dumps.dumper import Dumper
    from eventbatch.preview.display import Preview
    from eventbatch.spec import Spec

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Dataset(HasDatasetState):
    """Made by `prepare` or `Dataset.load`. It holds prepared samples on a device, and `loader` gives its batches."""

    def __init__(self, dataset_state: DatasetState) -> None:
        super().__init__(dataset_state)
        self._store = dataset_state.store
        self.spec: Spec = dataset_state.spec
        """This is the spec that the dataset was prepared from."""
        self.fitted: Fitted = dataset_state.fitted
        """This holds the encoders, to be saved with a model and reused on other data."""
        self.device: str = dataset_state.store.backend.name
        """This names the device that holds the dataset."""
        self.inference = dataset_state.inference
        """This is true if the dataset was prepared with `inference=True`, and so has no targets."""
        self.filters = dataset_state.filters
        """This lists each filter that was applied, by name and arguments."""
        self.left_out = dataset_state.left_out
        """For each table, this counts the rows that had `no_key` or `no_time`, were `filtered`, or are
        `unmatched.LINK`.
        """
        self.key_matches = dataset_state.key_matches
        """For each table, this counts its `rows`, `unmatched_rows` and `samples_without_rows`.

        Under `files`, each file has the first two.
        """

    def __len__(self) -> int:
        """Return the number of samples, over all splits."""
        return len(self._store)

    def __repr__(self) -> str:
        inputs = list(self.spec.inputs)
        targets = [] if self.inference else list(self.spec.targets)
        return f"Dataset({len(self):,} samples on {self.device}, inputs={inputs}, targets={targets})"

    @property
    def splits(self) -> dict[str, int]:
        """This counts the samples in each split. It is empty where the samples have no split."""
        return self._store.split_sizes

    @property
    def nbytes(self) -> int:
        """The dataset takes this many bytes on its device, or in all of its shards."""
        return sum(array.nbytes for array in self._store.arrays())

    @property
    def unknown_rates(self) -> dict[str, float]:
        """With a reused state, this has for each field of ids the share of its column's values that the state does not
        know.
        """
        return self._store.unknown_rates

    @property
    def config(self) -> dict[str, Any]:
        """With these arguments, `prepare` makes the dataset again. Frames and `fitted` are not among them."""
        return self._dataset_state.config

    @property
    def fingerprint(self) -> str:
        """This is a hash of the spec, the fitted state, the filters and the stored data."""
        return fingerprint(self._store.fingerprints)

    def loader(
        self,
        split: str | None = None,
        *,
        batch_size: int | None = None,
        max_tokens: int | None = None,
        length_input: str | None = None,
        shuffle: bool = False,
        bucket: bool = False,
        seed: int = 0,
        drop_last: bool = False,
        epoch: int | None = None,
        weights: ArrayLike | str | None = None,
        balance: str | None = None,
        max_samples: int | None = None,
        layouts: Mapping[str, Any] | None = None,
        evaluate: bool | None = None,
        even_ranks: int | None = None,
        mix_shards: bool = True,
        resident_shards: int = 4,
        lanes: int = 1,
        in_order: bool | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        prefetch: int = 0,
        device: str | torch.device | None = None,
        finalizer: Callable[[Batch], Any] | None = None,
        dumper: Dumper | None = None,
    ) -> Loader:
        """Return an iterable of batches.

        Args:
            split: Required where the samples have splits.
            batch_size: The most samples in a batch.
            max_tokens: The most slots of `length_input` in a batch, padding included.
            length_input: The input that `max_tokens` and `bucket` measure, where several have events.
            shuffle: Take the samples in a new order in each epoch.
            bucket: Put samples of similar length together.
            seed: With the epoch, decides the order and the masks.
            drop_last: Drop a last batch short of `batch_size`, and then a last step that not every rank has.
            epoch: Make every pass this epoch, for validation masks that stay the same.
            weights: Draw samples with replacement: one weight for each row of the samples table, or the name of
                a pass-through column.
            balance: Draw samples so that each class of this label is equally likely.
            max_samples: The most samples in an epoch, over all ranks. With weights, the number to draw.
            layouts: Layouts by input, in place of the spec's.
            evaluate: Give the inputs as inference has them, with the labels: no mask, shift, random window or dropout.
                False keeps those, and silences the warning that an unshuffled loader of a later split has them.
            even_ranks: With `bucket`, make each run of this many batches cost alike. Give the number of ranks.
            mix_shards: For a store in shards. If false, each batch has the samples of one shard.
            resident_shards: For a store in shards, how many a lane keeps on the device and shuffles together.
            lanes: For a store in shards, among how many lanes they are dealt: best the number of ranks.
            in_order: For a store in shards. False lets unshuffled samples leave the table's order, which is faster.
            rank: By default torch.distributed's.
            world_size: By default torch.distributed's.
            prefetch: How many batches to make ahead: in a thread on the CPU, on a side stream on a GPU.
            device: A GPU to which a CPU dataset delivers, through pinned memory.
            finalizer: Turns each batch into what the loader yields.
            dumper: Dumps each batch, and is told the step. By default the one that the environment asks for.
        """
        batching = Batching(
            split=split,
            batch_size=batch_size,
            max_tokens=max_tokens,
            length_input=length_input,
            shuffle=shuffle,
            bucket=bucket,
            seed=seed,
            drop_last=drop_last and not self.inference,
            epoch=epoch,
            max_samples=max_samples,
            balance=balance,
            layouts=cast(Any, layouts or {}),
            evaluate=evaluate,
            even_ranks=even_ranks,
        )
        rank_options = RankOptions(rank=rank, world_size=world_size, prefetch=prefetch)
        delivery = None if device is None else open_delivery(self._store.backend, device)
        sharding = Sharding(resident_shards=resident_shards, lanes=lanes, in_order=in_order, mix_shards=mix_shards)
        planner = self._dataset_state.planner(batching, sharding, weights)
        warn_if_augmented(self._store, batching, self._dataset_state.resolved_spec.fit_splits)
        return Loader(self._store, planner, rank_options, delivery, finalizer, dumper)

    def __getitem__(self, position: int) -> Batch:
        """Return a batch of one sample, as a loader's first epoch has it under seed 0."""
        if isinstance(position, str) and position in self.splits:
            raise EventbatchError(f"an index is a sample's position. For a split, use `loader({position!r}, ...)`.")
        return self._dataset_state.batch_at(position)

    def lengths(self, input: str | None = None) -> np.ndarray:
        """Return each sample's `lengths` in an input of events: the most that it has in any epoch."""
        return self._dataset_state.locator.lengths(input)

    def catalogue(self, name: str, *, cutoff: int | None = None) -> dict[str, Any]:
        """Return the items of a `catalogue` or `candidates` input: their keys as `ids`, and their encoded fields.

        With a `cutoff`, as a batch's metadata has it, they are the items that existed then, as they were then.
        """
        known = {}
        for input_name, feature in self._store.members[0].feature_store.parts.items():
            items = items_of(feature)
            if items:
                known[input_name] = items
        if name not in known:
            raise EventbatchError(f"{name!r} is no input with a table of `items` {choices(name, known)}")
        items = known[name]
        if isinstance(self._store, Shards):
            # Every shard has all items, on the host.
            items = map_device_arrays(items, self._store.backend.send)
        with at(name):
            ids, tensors = items.read(cutoff, self._store.backend)
        return {"ids": ids, **nest(tensors, {}).inputs.get(name, {})}

    def embedding_matrix(self, name: str, field: str, *, by: str) -> torch.Tensor:
        """Return an input's embedding `field` with a row for each id, as `nn.Embedding.from_pretrained` takes it.

        `by` names the input's field of ids, such as the item's. Special ids, and those of other fields, get zeros.
        """
        with_ids = self._ids.field_with_ids(name, by)
        with at(name):
            matrix = embedding_matrix(self._store, name, field, with_ids, self._dataset_state.state)
        return torch.as_tensor(self._store.backend.send(matrix))

    def column(self, name: str) -> pa.ChunkedArray:
        """Return a pass-through column, or `sample_index`, `sample_id`, `entity_id`, `cutoff`, `split` or `tile`."""
        return self._dataset_state.locator.column(name)

    def preview(
        self,
        count: int = 2,
        *,
        split: str | None = None,
        positions: Sequence[int] | None = None,
        slots: int = 20,
        sources: bool = True,
        tables: Mapping[str, object] | None = None,
        samples: object | None = None,
    ) -> Preview:
        """Show a few samples: their decoded inputs, beside their labels and their source rows.

        Args:
            count: This many samples are shown.
            split: The first samples of this split are shown.
            positions: The samples at these positions are shown, in place of the first ones.
            slots: This many of each input's last positions are shown. 0 shows all.
            sources: If true, the spec is prepared again to find the source row of each position.
            tables: With `sources`, pass the frames that `prepare` was given again.
            samples: With `sources`, pass the samples' frame again, if `prepare` was given one.
        """

        choice = Choice(count=count, split=split, positions=cast(Any, positions), slots=slots)
        return preview_dataset(self._dataset_state, choice, tables or {}, samples, sources=sources)

    @property
    def filter_by(self) -> storage.FilterBy[Self]:
        """This has a method for each filter. Each gives a new dataset, which shares this one's memory."""
        return storage.FilterBy(FILTERS, self)

    @staticmethod
    def register_filter(function: _Function) -> _Function:
        """Decorate `function(dataset, ...)`, which returns a boolean for each sample or the positions to keep."""
        return FILTERS.register(function)

    def _filtered(self, positions: np.ndarray, record: storage.FilterRecord) -> Self:
        kept_rows = self._dataset_state.locator.of_members(positions)
        return type(self)(self._dataset_state.keeping(kept_rows, (*self.filters, record)))

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the dataset, with its fitted state, to a folder that either backend can load."""
        storage.save(folder, self._dataset_state.pack())

    @classmethod
    def load(cls, folder: str | os.PathLike[str], *, device: str | torch.device = "auto") -> Dataset:
        """Check every file of a saved dataset or a cache's entry, and open it. No source is read."""
        saved, backend = storage.load(folder, KIND), open_backend(device)
        with at(str(folder)):
            return cls(DatasetState.unpack(saved, backend, folder=Path(folder).expanduser().absolute()))

    def close(self) -> None:
        """Free the dataset's memory. Batches that were delivered stay valid."""
        self._store.close()

    def __enter__(self) -> Self:
        """Return the dataset, which is closed when the `with` block ends."""
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
