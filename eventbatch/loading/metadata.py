"""The host's part of a batch's metadata."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from eventbatch.loading.contents import Contents


@dataclass(eq=False)
class HostMetadata(Mapping[str, Any]):
    """Nothing is looked up until it is read. Values for each sample come as lists."""

    contents: Contents
    rows: np.ndarray
    split: str | None
    epoch: int
    step: int
    is_filler: bool

    def _readers(self) -> dict[str, Callable[[], Any]]:
        samples, rows = self.contents.samples, self.rows
        in_table = samples.in_table(rows)
        tiles = {} if samples.tiles is None else {"tile": samples.tiles[rows].tolist}
        return tiles | {
            "is_filler": lambda: self.is_filler,
            "sample_id": lambda: (
                samples.numbered(rows).tolist() if samples.ids is None else samples.ids.take(in_table).to_pylist()
            ),
            "entity_id": lambda: samples.entity_keys.take(samples.entities[rows]).to_pylist(),
            "cutoff": lambda: None if samples.cutoffs is None else samples.cutoffs[rows].tolist(),
            "time_unit": lambda: samples.clock,
            "split": lambda: self.split,
            "epoch": lambda: self.epoch,
            "step": lambda: self.step,
            "passthrough": lambda: {
                name: column.take(in_table).to_pylist() for name, column in samples.passthrough.items()
            },
            "fingerprints": lambda: dict(self.contents.fingerprints),
        }

    def __getitem__(self, key: str) -> Any:
        return self._readers()[key]()

    def __iter__(self) -> Iterator[str]:
        return iter(self._readers())

    def __len__(self) -> int:
        return len(self._readers())
