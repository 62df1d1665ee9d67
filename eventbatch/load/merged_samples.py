"""Make one `SampleIndex` of some samples of several shards, for the metadata of batches that mix them."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from eventbatch.features.merging.axes import concatenate_arrow
from eventbatch.join.sample_index import SampleIndex


def merge_samples(parts: Sequence[tuple[SampleIndex, np.ndarray | slice]]) -> SampleIndex:
    """Each part is a shard's samples, and the rising rows to take of them. Each sample gets its own entity number."""
    chosen = [(samples, np.arange(rows.stop) if isinstance(rows, slice) else rows) for samples, rows in parts]
    first, _ = chosen[0]
    count = sum(len(rows) for _, rows in chosen)

    def of_samples(read: Callable[[SampleIndex], np.ndarray | None]) -> np.ndarray:
        return np.concatenate([np.asarray(read(samples))[rows] for samples, rows in chosen])

    def of_table(read: Callable[[SampleIndex], pa.ChunkedArray]) -> pa.ChunkedArray:
        pieces = [read(samples).take(samples.in_table(rows)) for samples, rows in chosen]
        return pa.chunked_array([concatenate_arrow(pieces)])

    def passed_through(name: str) -> pa.ChunkedArray:
        return of_table(lambda samples: samples.passthrough[name])

    return replace(
        first,
        entity_keys=concatenate_arrow([samples.entity_keys.take(samples.entities[rows]) for samples, rows in chosen]),
        entities=np.arange(count),
        cutoffs=None if first.cutoffs is None else of_samples(lambda samples: samples.cutoffs),
        keys=of_samples(lambda samples: samples.keys),
        splits=None if first.splits is None else {name: _rows_of_split(chosen, name) for name in first.splits},
        ids=None if first.ids is None else of_table(lambda samples: samples.ids),
        passthrough={name: passed_through(name) for name in first.passthrough},
        table_rows=None,
        tiles=None if first.tiles is None else of_samples(lambda samples: samples.tiles),
        numbers=np.concatenate([samples.numbered(rows) for samples, rows in chosen]),
        kept=None,
    )


def _rows_of_split(chosen: Sequence[tuple[SampleIndex, np.ndarray]], name: str) -> np.ndarray:
    flags = []
    for samples, rows in chosen:
        in_split = (samples.splits or {})[name]
        flags.append(in_split.searchsorted(rows, "right") > in_split.searchsorted(rows))
    return np.flatnonzero(np.concatenate(flags))
