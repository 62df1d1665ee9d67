"""What a dataset keeps in order to build its samples again, at new cut-offs."""

from collections.abc import Mapping
from dataclasses import dataclass

import pyarrow as pa

from eventbatch.backend.array_types import Array
from eventbatch.features.base import Epoch, EpochFeature, StoredFeature
from eventbatch.features.windows.schedules import CutoffSampler
from eventbatch.join.label_bounds import Bounds
from eventbatch.join.lookup_tables import LookupKind, LookupName, LookupTable
from eventbatch.join.table_rows import TableRows

RANDOM_CUTOFFS = "samples.random"
"""Its name among a store's features."""


@dataclass(frozen=True)
class NamedArray:
    """Only a field can be annotated `Array`, so these stand in for a dict of arrays."""

    name: str
    array: Array


def _listed(arrays: Mapping[str, Array]) -> list[NamedArray]:
    return [NamedArray(*entry) for entry in arrays.items()]


def _by_name(arrays: list[NamedArray]) -> dict[str, Array]:
    return {each.name: each.array for each in arrays}


@dataclass(frozen=True)
class StoredLookupTable:
    table: str
    kind: LookupKind
    rows: TableRows
    keys: pa.Array | None
    links: list[NamedArray]


@dataclass(frozen=True)
class RandomCutoffs(StoredFeature):
    """It makes no tensors. As a stored feature, it is kept, counted, hashed and saved with those that do."""

    cutoff_sampler: CutoffSampler
    samples: TableRows
    """Before any column was computed."""
    tables: dict[str, TableRows]
    stored_lookup_tables: list[StoredLookupTable]
    ends: list[NamedArray]
    limits: Array

    @classmethod
    def of(
        cls,
        cutoff_sampler: CutoffSampler,
        samples: TableRows,
        tables: dict[str, TableRows],
        lookup_tables: Mapping[LookupName, LookupTable],
        bounds: Bounds,
    ) -> "RandomCutoffs":
        stored = [
            StoredLookupTable(*name, each.rows, each.keys, _listed(each.links)) for name, each in lookup_tables.items()
        ]
        return cls(cutoff_sampler, samples, tables, stored, _listed(bounds.ends), bounds.limits)

    @property
    def lookup_tables(self) -> dict[LookupName, LookupTable]:
        return {
            (each.table, each.kind): LookupTable(each.table, each.rows, each.keys, _by_name(each.links))
            for each in self.stored_lookup_tables
        }

    @property
    def bounds(self) -> Bounds:
        return Bounds(_by_name(self.ends), self.limits)

    def bind(self, epoch: Epoch) -> EpochFeature:
        return EpochFeature([])
