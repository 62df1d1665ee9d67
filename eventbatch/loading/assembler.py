"""Bind one rank's plan to the backend's gathers. All uploading is done here, once an epoch."""

import time
from collections.abc import Mapping

from eventbatch.backend.protocol import Tensors
from eventbatch.backend.stores import Address, Entries
from eventbatch.layouts.base import Layout
from eventbatch.loading.contents import Contents
from eventbatch.loading.plan import Plan
from eventbatch.store.parts import Bound, Epoch, Sequences


class Assembler:
    def __init__(self, contents: Contents, plan: Plan, layouts: Mapping[str, Layout], seed: int, number: int) -> None:
        backend = contents.backend
        entries = Entries(backend.send(plan.rows), plan.edges.tolist())
        epoch = Epoch(backend, plan.rows, plan.edges, entries, layouts, seed, number)
        self._bound = {
            f"inputs.{name}" if isinstance(part, Sequences) else f"parts.{name}": part.bind(epoch)
            for name, part in contents.built.parts.items()
        }
        self._bound["samples"] = Bound([backend.gather_samples(contents.sample_columns, entries)])
        self._constants = {key: values for bound in self._bound.values() for key, values in bound.constants.items()}
        self.seconds: dict[int, dict[str, float]] = {}
        """The time that each part took, for steps that were made and not yet collected."""

    def tensors(self, step: int) -> Tensors:
        tensors: Tensors = {}
        seconds = self.seconds[step] = {}
        for name, bound in self._bound.items():
            began = time.perf_counter()
            for gather in bound.gathers:
                tensors |= gather(step)
            seconds[name] = time.perf_counter() - began
        return tensors

    def constants(self, step: int) -> dict[Address, int]:
        return {address: values[step] for address, values in self._constants.items()}
