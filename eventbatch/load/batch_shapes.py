"""A loader's layouts and the input that sizes its batches, checked against its samples."""

import numpy as np

from eventbatch.errors import EventbatchError, at, choices
from eventbatch.features.base import Sequences, Sizing
from eventbatch.features.layouts.base import Layout
from eventbatch.load.options import Batching
from eventbatch.load.store import Store


class BatchShapes:
    def __init__(self, store: Store, options: Batching, rows: np.ndarray) -> None:
        self._store, self._options, self._rows = store, options, rows
        self.layouts = self._checked_layouts()
        self.length_input = self._checked_length_input()
        self.sizing = self._checked_sizing(self.length_input) if self.length_input else None

    @property
    def _sequences(self) -> dict[str, Sequences]:
        """The inputs of events, as this loader has them."""
        sequences = self._store.sequences
        if self._options.evaluate:
            return {name: stored.for_evaluation() for name, stored in sequences.items()}
        return sequences

    def count_empty(self) -> int:
        """Count the samples that bucketing could put in a batch with no label at all."""
        if self.sizing and self._options.bucket and self._sequences[self.length_input or ""].has_labels:
            return int(np.count_nonzero(self.sizing.lengths[self._rows] == 0))
        return 0

    def _checked_layouts(self) -> dict[str, Layout]:
        histories = self._sequences
        for name in self._options.layouts:
            if name not in histories:
                raise EventbatchError(f"layouts: {name!r} is no input of events {choices(name, histories)}")
        layouts: dict[str, Layout] = {name: history.layout for name, history in histories.items()}
        layouts |= self._options.layouts
        for name, layout in layouts.items():
            with at("layouts"):
                histories[name].check(layout)
            if layout.longest:
                advice = f"layout's width of {layout.longest:,}. Raise `width`"
                self._check_lengths(name, histories[name].lengths[self._rows], layout.longest, advice)
        return layouts

    def _checked_length_input(self) -> str | None:
        name, known = self._options.length_input, list(self.layouts)
        if name is not None and name not in known:
            raise EventbatchError(f"length_input: {name!r} is no input of events {choices(name, known)}")
        if not (self._options.max_tokens or self._options.bucket):
            return None
        if name is None:
            name = self._store.leading_input
        if name is None:
            raise EventbatchError(f"length_input: name the input of events to size batches by {choices('', known)}")
        return name

    def _checked_sizing(self, name: str) -> Sizing:
        sizing = self._sequences[name].sizing(self.layouts[name])
        budget = self._options.max_tokens
        if budget:
            slots = sizing.layout.slots_alone(sizing.lengths[self._rows]) * sizing.scale
            self._check_lengths(name, slots, budget, f"budget of {budget:,}. Raise `max_tokens`")
        return sizing

    def _check_lengths(self, name: str, slots: np.ndarray, limit: int, advice: str) -> None:
        """Raise an error that names the first sample that takes more than `limit` slots."""
        over = np.flatnonzero(slots > limit)
        if len(over):
            sample = self._store.samples.describe(int(self._rows[over[0]]))
            raise EventbatchError(
                f"{sample} takes {slots[over[0]]:,} slots of {name!r}, over the {advice} to {slots.max():,}, "
                f"or {self._store.sequences[name].how_to_shorten(name)}."
            )
