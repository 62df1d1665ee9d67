"""What a prepared dataset holds, shared by all of its loaders."""

import hashlib
from collections.abc import Mapping
from functools import cached_property
from typing import Protocol

import numpy as np

from eventbatch.backend.protocol import Backend, Kept
from eventbatch.backend.stores import StoredColumn
from eventbatch.backend.trees import kept_arrays
from eventbatch.errors import EventbatchError
from eventbatch.store.parts import Built, Sequences
from eventbatch.store.samples import SampleIndex

SAMPLE_INDEX = ("metadata", "sample_index")

_HASHED_AT_ONCE = 2**24


class Fingerprinted(Protocol):
    @property
    def fingerprint(self) -> str: ...


class Contents:
    def __init__(
        self, samples: SampleIndex, backend: Backend, built: Built, made_by: Mapping[str, Fingerprinted]
    ) -> None:
        self.samples, self.backend, self._made_by = samples, backend, made_by
        self._built: Built | None = built

    def __len__(self) -> int:
        return len(self.samples)

    @property
    def split_sizes(self) -> dict[str, int]:
        return {name: len(rows) for name, rows in (self.samples.splits or {}).items()}

    def close(self) -> None:
        self._built = None

    @property
    def built(self) -> Built:
        if self._built is None:
            raise EventbatchError("this dataset is closed. Use it inside its `with` block, or prepare it again.")
        return self._built

    def refuse_if_closed(self) -> None:
        _ = self.built

    @property
    def sequences(self) -> dict[str, Sequences]:
        return {name: part for name, part in self.built.parts.items() if isinstance(part, Sequences)}

    @property
    def sample_columns(self) -> list[StoredColumn]:
        return self.built.columns

    def arrays(self) -> list[Kept]:
        return kept_arrays(self.built)

    @cached_property
    def fingerprints(self) -> dict[str, str]:
        """Hashes of what the dataset was made by, and of everything that batches are made from."""
        digest = hashlib.sha256(self.samples.keys.tobytes())
        for name, rows in (self.samples.splits or {}).items():
            digest.update(name.encode() + rows.tobytes())
        for array in self.arrays():
            for first in range(0, len(array), _HASHED_AT_ONCE):
                digest.update(np.ascontiguousarray(self.backend.fetch(array[first : first + _HASHED_AT_ONCE])).data)
        return {name: maker.fingerprint for name, maker in self._made_by.items()} | {"data": digest.hexdigest()}
