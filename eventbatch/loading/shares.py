"""A share: the steps that one rank takes in an epoch."""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from eventbatch.backend.protocol import Tensors
from eventbatch.backend.stores import Address
from eventbatch.loading.assembler import Assembler
from eventbatch.loading.contents import Contents
from eventbatch.loading.plan import Plan


class Step(NamedTuple):
    """What the host knows of a batch."""

    contents: Contents
    rows: np.ndarray
    constants: dict[Address, int]
    seconds: dict[str, float]

    @classmethod
    def of(cls, contents: Contents, plan: Plan, assembler: Assembler, step: int) -> "Step":
        rows = plan.rows[plan.edges[step] : plan.edges[step + 1]]
        return cls(contents, rows, assembler.constants(step), assembler.seconds.pop(step))


@dataclass(frozen=True)
class Share:
    fillers: list[bool]
    """For each step, whether it is a repeat that evens out the ranks."""
    tensors: Generator[Tensors, None, None]
    take: Callable[[int], Step]
    """May be called once for each step, after its tensors were made."""

    @classmethod
    def empty(cls) -> "Share":
        return cls([], (tensors for tensors in list[Tensors]()), list[Step]().pop)
