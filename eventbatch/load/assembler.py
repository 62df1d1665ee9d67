"""Make the tensors of one rank's batches. All uploading is done here, once an epoch."""

from collections.abc import Mapping
from time import perf_counter

import numpy as np

from eventbatch.backend.placement import BatchKey, Entries
from eventbatch.backend.protocol import Tensors
from eventbatch.features.base import Epoch, EpochFeature, Sequences
from eventbatch.features.layouts.base import Layout
from eventbatch.load.plan import Plan
from eventbatch.load.store import Store

Step = tuple[Store, np.ndarray, dict[BatchKey, int], dict[str, float]]
"""What the host knows of a batch: its store, its samples, its plain integers, and the seconds that each part took.

It is a plain tuple, as that is the quickest to make for every batch.
"""


class Assembler:
    def __init__(
        self,
        store: Store,
        plan: Plan,
        layouts: Mapping[str, Layout],
        seed: int,
        epoch_number: int,
        *,
        evaluate: bool | None = None,
    ) -> None:
        """Upload the plan, and let each stored feature get ready for the epoch."""
        backend = store.backend
        self._rows = plan.rows
        self._offsets = plan.offsets.tolist()
        features = {}
        with backend.planning():
            entries = Entries(backend.send(plan.rows), self._offsets)
            epoch = Epoch(backend, plan.rows, plan.offsets, entries, layouts, seed, epoch_number)
            for name, stored in store.feature_store.parts.items():
                prefix = "inputs" if isinstance(stored, Sequences) else "parts"
                features[f"{prefix}.{name}"] = (stored.for_evaluation() if evaluate else stored).bind(epoch)
            features["samples"] = EpochFeature([backend.gather_samples(store.sample_columns, entries)])
        self._gathers = [(name, feature.gathers) for name, feature in features.items()]
        self._constants = [item for feature in features.values() for item in feature.constants.items()]
        self._seconds: dict[int, dict[str, float]] = {}
        """The time that each feature took, for steps that were made and not yet described."""

    def tensors(self, step: int) -> Tensors:
        """Make the tensors of one step, and time each feature."""
        tensors: Tensors = {}
        seconds = self._seconds[step] = {}
        began = perf_counter()
        for name, gathers in self._gathers:
            for gather in gathers:
                tensors |= gather(step)
            ended = perf_counter()
            seconds[name] = ended - began
            began = ended
        return tensors

    def constants(self, step: int) -> dict[BatchKey, int]:
        """Return the plain integers of one step, such as the longest length in a packed batch."""
        if not self._constants:
            return {}
        return {batch_key: values[step] for batch_key, values in self._constants}

    def describe(self, store: Store, step: int) -> Step:
        """Return what the host knows of a step. Call it once for each step, after `tensors`."""
        rows = self._rows[self._offsets[step] : self._offsets[step + 1]]
        return store, rows, self.constants(step), self._seconds.pop(step)
