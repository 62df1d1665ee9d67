"""What a prepared dataset holds, shared by all of its loaders."""

import hashlib
from functools import cached_property

import numpy as np

from eventbatch.backend.protocol import Backend, Kept
from eventbatch.backend.stores import Histories, StoredColumn
from eventbatch.errors import EventbatchError
from eventbatch.fitted import Fitted
from eventbatch.spec import Spec
from eventbatch.store.samples import SampleIndex

SAMPLE_INDEX = ("metadata", "sample_index")

_HASHED_AT_ONCE = 2**24


class Contents:
    def __init__(
        self,
        spec: Spec,
        fitted: Fitted,
        samples: SampleIndex,
        backend: Backend,
        histories: dict[str, Histories],
        sample_columns: list[StoredColumn],
    ) -> None:
        self.spec, self.fitted, self.samples, self.backend = spec, fitted, samples, backend
        self._stores: tuple[dict[str, Histories], list[StoredColumn]] | None = (histories, sample_columns)

    def close(self) -> None:
        self._stores = None

    def _open_stores(self) -> tuple[dict[str, Histories], list[StoredColumn]]:
        if self._stores is None:
            raise EventbatchError("this dataset is closed. Use it inside its `with` block, or prepare it again.")
        return self._stores

    def refuse_if_closed(self) -> None:
        self._open_stores()

    @property
    def histories(self) -> dict[str, Histories]:
        return self._open_stores()[0]

    @property
    def sample_columns(self) -> list[StoredColumn]:
        return self._open_stores()[1]

    def arrays(self) -> list[Kept]:
        kept = [array for store in self.histories.values() for array in store.arrays()]
        return kept + [column.data for column in self.sample_columns]

    @cached_property
    def fingerprints(self) -> dict[str, str]:
        """Hashes of the spec, of the fitted state, and of everything that batches are made from."""
        digest = hashlib.sha256(self.samples.keys.tobytes())
        for name, rows in (self.samples.splits or {}).items():
            digest.update(name.encode() + rows.tobytes())
        for store in self.histories.values():
            digest.update(store.lengths.tobytes())
        for array in self.arrays():
            for first in range(0, len(array), _HASHED_AT_ONCE):
                digest.update(np.ascontiguousarray(self.backend.fetch(array[first : first + _HASHED_AT_ONCE])).data)
        return {"spec": self.spec.fingerprint, "fitted": self.fitted.fingerprint, "data": digest.hexdigest()}
