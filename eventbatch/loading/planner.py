"""Check a loader's options against its dataset once, then plan any epoch."""

import hashlib
import logging
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from eventbatch.errors import EventbatchError, at, choices
from eventbatch.layouts.base import Layout
from eventbatch.loading import sampling
from eventbatch.loading.assembler import Assembler
from eventbatch.loading.contents import Contents
from eventbatch.loading.even_epochs import EvenEpochs
from eventbatch.loading.options import Batching
from eventbatch.loading.plan import Plan, deal, plan_epoch
from eventbatch.loading.shares import Share, Step
from eventbatch.store.parts import Sizing

_log = logging.getLogger("eventbatch")


class Planner:
    def __init__(self, contents: Contents, options: Batching, weights: object | None) -> None:
        self._contents, self.options = contents, options
        self._rows = contents.samples.rows(options.split)
        self.layouts = self._checked_layouts()
        self._length_input = self._checked_length_input()
        self._sizing = self._checked_sizing(self._length_input) if self._length_input else None
        self._weights = self._checked_weights(weights)
        self._latest: tuple[int, Plan] | None = None
        self._warn_of_empty_batches()

    def plan(self, epoch: int) -> Plan:
        if self._latest is None or self._latest[0] != epoch:
            self._latest = epoch, self._plan(epoch)
        return self._latest[1]

    def count(self, epoch: int) -> int:
        return len(self.plan(epoch))

    def share(self, epoch: int, cursor: int, rank: int, world_size: int) -> Share:
        """Return a rank's steps, from the batch `cursor` on."""
        return self.share_of(self.plan(epoch), epoch, cursor, rank, world_size)

    def share_of(self, whole: Plan, epoch: int, cursor: int, rank: int, world_size: int) -> Share:
        plan, fillers = deal(whole, cursor, rank, world_size, drop_last=self.options.drop_last)
        if not len(plan):
            return Share.empty()
        assembler = Assembler(self._contents, plan, self.layouts, self.options.seed, epoch)
        tensors = (assembler.tensors(step) for step in range(len(plan)))
        return Share(fillers, tensors, partial(Step.of, self._contents, plan, assembler))

    def shuffled(self, epoch: int) -> Plan:
        """Plan an epoch with as few batches as it needs."""
        options, contents = self._binding_options, self._contents
        rows = sampling.choose(self._rows, contents.samples.keys, self._weights, options, epoch)
        return plan_epoch(rows, self._sizing, options, epoch, contents.backend)

    @cached_property
    def _plan(self) -> Callable[[int], Plan]:
        options = self._binding_options
        varies = options.max_tokens and (options.shuffle or self._weights is not None)
        return EvenEpochs(self.shuffled).plan if varies else self.shuffled

    @cached_property
    def _binding_options(self) -> Batching:
        """The options with a budget that counts slots, and with none if no batch can reach it."""
        options, sizing, rows = self.options, self._sizing, self._rows
        if sizing and options.max_tokens:
            options = options.model_copy(update={"max_tokens": max(options.max_tokens // sizing.scale, 1)})
        if sizing and options.max_tokens and options.batch_size:
            widest = int(sizing.layout.slots_alone(sizing.lengths[rows].max(initial=0, keepdims=True))[0])
            if widest * options.batch_size <= options.max_tokens:
                options = options.model_copy(update={"max_tokens": None})
        return options

    @cached_property
    def settings(self) -> dict[str, Any]:
        """As JSON, all that decides the plans besides the dataset."""
        weights = None if self._weights is None else hashlib.sha256(self._weights.tobytes()).hexdigest()
        layouts = {name: layout.model_dump(mode="json") for name, layout in self.layouts.items()}
        resolved = {"length_input": self._length_input, "layouts": layouts, "weights": weights}
        return self.options.model_dump(mode="json") | resolved

    def _refuse_longer(self, name: str, slots: np.ndarray, limit: int, advice: str) -> None:
        over = np.flatnonzero(slots > limit)
        if len(over):
            sample = self._contents.samples.describe(int(self._rows[over[0]]))
            raise EventbatchError(
                f"{sample} takes {slots[over[0]]:,} slots of {name!r}, over the {advice} to {slots.max():,}, "
                f"or {self._contents.sequences[name].how_to_shorten(name)}."
            )

    def count_empty(self) -> int:
        """Count the samples that bucketing could put in a batch with no label at all."""
        if self._sizing and self.options.bucket and self._contents.sequences[self._length_input or ""].has_labels:
            return int(np.count_nonzero(self._sizing.lengths[self._rows] == 0))
        return 0

    def _warn_of_empty_batches(self) -> None:
        warn_of_empty_batches(self.count_empty())

    def _checked_layouts(self) -> dict[str, Layout]:
        histories = self._contents.sequences
        for name in self.options.layouts:
            if name not in histories:
                raise EventbatchError(f"layouts: {name!r} is no input of events {choices(name, histories)}")
        layouts: dict[str, Layout] = {name: history.layout for name, history in histories.items()}
        layouts |= self.options.layouts
        for name, layout in layouts.items():
            with at("layouts"):
                histories[name].check(layout)
            if layout.longest:
                advice = f"layout's width of {layout.longest:,}. Raise `width`"
                self._refuse_longer(name, histories[name].lengths[self._rows], layout.longest, advice)
        return layouts

    def _checked_length_input(self) -> str | None:
        name, known = self.options.length_input, list(self.layouts)
        if name is not None and name not in known:
            raise EventbatchError(f"length_input: {name!r} is no input of events {choices(name, known)}")
        if not (self.options.max_tokens or self.options.bucket):
            return None
        leading = [each for each, history in self._contents.sequences.items() if history.is_leading] or known
        if name is None and len(leading) != 1:
            raise EventbatchError(f"length_input: name the input of events to size batches by {choices('', known)}")
        return name or leading[0]

    def _checked_sizing(self, name: str) -> Sizing:
        sizing = self._contents.sequences[name].sizing(self.layouts[name])
        if budget := self.options.max_tokens:
            slots = sizing.layout.slots_alone(sizing.lengths[self._rows]) * sizing.scale
            self._refuse_longer(name, slots, budget, f"budget of {budget:,}. Raise `max_tokens`")
        return sizing

    def _checked_weights(self, given: object | None) -> np.ndarray | None:
        weights = sampling.weights_of(given, self.options.balance, [(self._contents, self._rows)])
        return weights[0] if weights else None


def warn_of_empty_batches(count: int) -> None:
    if count:
        _log.warning("%d samples have no tokens. Bucketing can make a batch of only those, whose loss is NaN", count)
