"""Bind one rank's plan to the backend's gathers. All uploading is done here, once an epoch."""

import time
from collections.abc import Mapping

import numpy as np

from eventbatch.backend.protocol import Gather, Tensors
from eventbatch.backend.stores import Address, Entries, Placement
from eventbatch.errors import EventbatchError
from eventbatch.layouts.base import Layout
from eventbatch.loading.contents import Contents
from eventbatch.loading.plan import Plan
from eventbatch.ragged import running_totals

_MOST_SLOTS = 2**31 - 1


class Assembler:
    def __init__(self, contents: Contents, plan: Plan, layouts: Mapping[str, Layout], mask_key: np.uint64) -> None:
        backend = contents.backend
        entries = Entries(backend.send(plan.rows), plan.edges.tolist())
        self._gathers: dict[str, Gather] = {}
        self._constants: dict[Address, list[int]] = {}
        for name, store in contents.histories.items():
            layout, lengths = layouts[name], store.lengths[plan.rows]
            owned, shapes = layout.place(lengths, plan.edges)
            if (largest := np.add.reduceat(owned, plan.edges[:-1]).max()) > _MOST_SLOTS:
                raise EventbatchError(f"a batch of {name!r} would have {largest:,} slots. Set `max_tokens` below 2^31.")
            totals = backend.send(running_totals(lengths))
            spans = totals if owned is lengths else backend.send(running_totals(owned))
            outputs = layout.outputs | set(contents.spec.inputs[name].extras)
            placement = Placement(entries, totals, spans, shapes, layout.pad_left, outputs)
            self._gathers[f"inputs.{name}"] = store.gather(placement, mask_key, backend)
            if "max_seqlen" in outputs:
                self._constants[*store.address, "max_seqlen"] = np.maximum.reduceat(lengths, plan.edges[:-1]).tolist()
        self._gathers["samples"] = backend.gather_samples(contents.sample_columns, entries)
        self.seconds: dict[int, dict[str, float]] = {}
        """The time that each gather took, for steps that were made and not yet collected."""

    def tensors(self, step: int) -> Tensors:
        tensors: Tensors = {}
        seconds = self.seconds[step] = {}
        for name, gather in self._gathers.items():
            began = time.perf_counter()
            tensors |= gather(step)
            seconds[name] = time.perf_counter() - began
        return tensors

    def constants(self, step: int) -> dict[Address, int]:
        return {address: values[step] for address, values in self._constants.items()}
