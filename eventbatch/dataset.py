"""`Dataset`: prepared samples on a device, and the way to loaders."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
import torch

from eventbatch import saving
from eventbatch.devices import open_backend, open_delivery
from eventbatch.errors import EventbatchError, at
from eventbatch.fitted import Fitted
from eventbatch.id_lookup import IdLookup
from eventbatch.loading.contents import Contents
from eventbatch.loading.loader import Loader
from eventbatch.loading.options import Batching, Placing, Sharding
from eventbatch.loading.planner import Planner
from eventbatch.loading.shard_planner import ShardPlanner
from eventbatch.loading.shards import Shards
from eventbatch.packing import pack, pack_spec, unpack
from eventbatch.spec import Spec

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from eventbatch.backend.protocol import Backend
    from eventbatch.batch import Batch
    from eventbatch.dumps import Dumper
    from eventbatch.encodings.id_space import Token
    from eventbatch.fitting.state import State

KIND = "dataset"


class Dataset:
    """Made by `prepare`."""

    def __init__(
        self, spec: Spec, fitted: Fitted, contents: Contents, state: State, left_out: dict[str, dict[str, int]]
    ) -> None:
        self.spec, self.fitted = spec, fitted
        self._contents, self._ids = contents, IdLookup(spec, state)
        self.device: str = contents.backend.name
        self.left_out = left_out
        """For each table, how many rows had `no_key` and how many `no_time`."""

    def __len__(self) -> int:
        return len(self._contents)

    def __repr__(self) -> str:
        inputs, targets = list(self.spec.inputs), list(self.spec.targets)
        return f"Dataset({len(self):,} samples on {self.device}, inputs={inputs}, targets={targets})"

    @property
    def splits(self) -> dict[str, int]:
        """The number of samples in each split. Empty where the samples have none."""
        return self._contents.split_sizes

    @property
    def nbytes(self) -> int:
        """The memory that the dataset takes on its device, or in all of its shards."""
        return sum(array.nbytes for array in self._contents.arrays())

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
        resident_shards: int = 4,
        lanes: int = 1,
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
            resident_shards: For a store in shards, how many a lane keeps on the device and shuffles together.
            lanes: For a store in shards, among how many lanes they are dealt: best the number of ranks.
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
            drop_last=drop_last,
            epoch=epoch,
            max_samples=max_samples,
            balance=balance,
            layouts=cast(Any, layouts or {}),
        )
        placing = Placing(rank=rank, world_size=world_size, prefetch=prefetch)
        delivery = None if device is None else open_delivery(self._contents.backend, device)
        sharding = Sharding(resident_shards=resident_shards, lanes=lanes)
        planner = (
            ShardPlanner(self._contents, batching, sharding, weights)
            if isinstance(self._contents, Shards)
            else Planner(self._contents, batching, weights)
        )
        return Loader(self._contents, planner, placing, delivery, finalizer, dumper)

    def vocab_size(self, name: str, field: str | None = None) -> int:
        """Return the number of ids of an input or target, special ones included. `columns` need a `field`."""
        return self._ids.space(name, field).size

    def decode(self, name: str, ids: ArrayLike | torch.Tensor, field: str | None = None) -> list[Token]:
        """Say what each id stands for. Ids of any shape come back as one flat list."""
        space = self._ids.space(name, field)
        with at(name):
            try:
                numbers = np.ravel(ids.cpu() if isinstance(ids, torch.Tensor) else ids)
            except ValueError as error:
                raise EventbatchError("these ids are lists of unequal length. Decode each list by itself.") from error
            if numbers.size and numbers.dtype.kind not in "iu":
                raise EventbatchError(f"ids are integers, and these are {numbers.dtype}.")
            return [space.decode(number) for number in numbers.tolist()]

    def id_range(self, name: str, field: str) -> range:
        """Return the ids of one field, named as `field` or `table.field`, for an output head of its own."""
        return self._ids.range_of(name, field)

    def role_id(self, name: str, role: str) -> int:
        """Return the id of a special role, such as `"mask"` or a marker's."""
        with at(name):
            return self._ids.space(name, None).role_id(role)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the dataset, with its fitted state, to a folder that either backend can load."""
        saving.save(folder, self._pack())

    @classmethod
    def load(cls, folder: str | os.PathLike[str], *, device: str | torch.device = "auto") -> Dataset:
        """Check every file of a saved dataset or a cache's entry, and open it. No source is read."""
        saved, backend = saving.load(folder, KIND), open_backend(device)
        with at(str(folder)):
            return cls._unpack(saved, backend)

    def _pack(self) -> saving.Saved:
        contents, spec = self._contents, pack_spec(self.spec)
        stored = pack({"samples": contents.samples, "built": contents.built}, contents.backend)
        tree = {"spec": spec, "fitted": self.fitted._pack(), "left_out": self.left_out, **stored}
        fingerprints = {"spec": self.spec.fingerprint, "fitted": self.fitted.fingerprint}
        return saving.Saved(KIND, tree, {"spec": spec}, fingerprints, {"samples": len(self), "splits": self.splits})

    @staticmethod
    def _unpack(saved: saving.Saved, backend: Backend, spec: Spec | None = None) -> Dataset:
        """`spec` is the caller's own, which still has its paths."""
        tree = saved.tree
        spec, fitted = spec or Spec.load(tree["spec"]), Fitted._unpack(tree["fitted"])
        if fitted.spec.fingerprint == spec.fingerprint:
            fitted = replace(fitted, spec=spec)
        samples, built = unpack([tree["samples"], tree["built"]], backend)
        contents = Contents(samples, backend, built, {"spec": spec, "fitted": fitted})
        return Dataset(spec, fitted, contents, fitted._state, tree["left_out"])

    def close(self) -> None:
        """Free the dataset's memory. Batches that were delivered stay valid."""
        self._contents.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
