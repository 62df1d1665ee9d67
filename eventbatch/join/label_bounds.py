"""What labels may be made of: how far the data goes, and where a later split starts."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from eventbatch.backend.array_types import Array
from eventbatch.join.table_rows import TableRows

CensoredCounts = tuple[int, int, int, int]
"""The labels with an event that was seen, and how many of them the end of the data removed. Then both for the rest."""


@dataclass(frozen=True)
class Bounds:
    ends: Mapping[str, Array]
    """For each table that a label reads: the last time that it observes of each entity."""
    limits: Array
    """For each sample: the last time before a later split."""
    current_table: str | None = None
    """The table whose rows the samples are, if they are current events."""
    current_rows: Array | None = None
    tables: Mapping[str, TableRows] = field(default_factory=dict)
    """The tables that labels read, with the rows that are hidden from inputs."""
    censored: dict[str, CensoredCounts] = field(default_factory=dict)
    """By the label's place in the spec. It is filled as the labels are computed."""

    def of_samples(self, rows: Array) -> "Bounds":
        current_rows = None if self.current_rows is None else self.current_rows[rows]
        return replace(self, limits=self.limits[rows], current_rows=current_rows)
