"""For each encoding that learns: a partition's partial statistics, and how those of all give the whole's encoder."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eventbatch.backend.columns import Codes, Column, Numbers
from eventbatch.backend.protocol import Backend
from eventbatch.backend.ragged import running_totals
from eventbatch.backend.special_ids import FIRST_ID
from eventbatch.devices import open_backend
from eventbatch.encode.encodings import Buckets, Text, Threshold, Vocabulary, ZScore
from eventbatch.encode.encodings.base import Encoder
from eventbatch.encode.encodings.buckets import DEFAULT_BINS, BucketEncoder
from eventbatch.encode.encodings.groups import Groupable, GroupedEncoder
from eventbatch.encode.encodings.keys import KeyCounts, Keys
from eventbatch.encode.encodings.popularity import IdCounts
from eventbatch.encode.encodings.text import TextEncoder
from eventbatch.encode.encodings.tuples import TupleEncoder, Tuples
from eventbatch.encode.fit_data import FitData, IdCountData, TupleFitData
from eventbatch.errors import EventbatchError
from eventbatch.pipeline.serialize import pack, unpack
from eventbatch.pipeline.sharded.counting import (
    MemoryBudget,
    PartialStatistics,
    fit_vocabulary,
    most_frequent,
    partial_counts,
    total_counts,
)
from eventbatch.pipeline.sharded.merging import SortedRuns
from eventbatch.read import types
from eventbatch.read.arrow import BYTES, TEXT
from eventbatch.read.keys import positions_in, read_keys, sorted_distinct
from eventbatch.read.values import comparable, wide


def _on_host(values: np.ndarray, kind: pa.DataType) -> Numbers:
    return Numbers(values, np.ones(len(values), np.bool_), kind)


def _partial_sorted(_: object, column: Column, backend: Backend) -> PartialStatistics:
    numbers = column.as_numbers(backend)
    values = backend.xp.sort(wide(numbers.values, backend)[numbers.present])
    return {"type": column.type, "sorted": backend.download(values)}


def _fit_buckets(
    encoding: Buckets, partials: Sequence[PartialStatistics], memory_budget: MemoryBudget
) -> BucketEncoder:
    """Cut at the exact quantiles of all partitions' values, as `Buckets` does in memory."""
    runs = [statistics["sorted"] for statistics in partials]
    if encoding.separate_zero:
        zero = runs[0].dtype.type(0)
        negatives = [run[: run.searchsorted(zero)] for run in runs]
        positives = [run[run.searchsorted(zero, "right") :] for run in runs]
        runs = negatives + positives

    values = SortedRuns(runs)
    if encoding.boundaries is None:
        cuts = _quantile_cuts(values, encoding.bins or DEFAULT_BINS)
        encoder = BucketEncoder(partials[0]["type"], tuple(cuts), encoding.separate_zero)
    else:
        encoder = encoding.at_boundaries(partials[0]["type"])
    if not encoding.medians:
        return encoder
    return encoder.with_medians(
        len(values),
        runs[0].dtype,
        count_below=lambda cuts: np.sum([run.searchsorted(cuts) for run in runs], axis=0),
        value_at=values.at,
    )


def _quantile_cuts(values: SortedRuns, bins: int) -> list[float]:
    cuts = []
    if len(values):
        previous, *quantiles = values.at(np.arange(bins) * len(values) // bins)
        for quantile in quantiles:
            # A quantile that repeats the last cut moves up to the next distinct value.
            previous = quantile if quantile > previous else values.after(previous)
            if previous is None:
                break
            # Adding 0 turns -0.0 into 0.0.
            cuts.append(previous.item() + 0)
    return cuts


def _fit_median(encoding: Threshold, partials: Sequence[PartialStatistics], memory_budget: MemoryBudget) -> Encoder:
    runs = [statistics["sorted"] for statistics in partials]
    if runs[0].dtype.kind == "f":
        runs = [run[run.searchsorted(-np.inf, "right") : run.searchsorted(np.inf)] for run in runs]
    sorted_runs = SortedRuns(runs)
    count = len(sorted_runs)
    middle = sorted_runs.at(np.array([(count - 1) // 2, count // 2])) if count else runs[0]
    return encoding.fit_encoder(_on_host(middle, partials[0]["type"]), open_backend("cpu"))


def _partial_sums(encoding: ZScore, column: Column, backend: Backend) -> PartialStatistics:
    return {"type": column.type, "sums": [Fraction(s).as_integer_ratio() for s in encoding.sums(column, backend)]}


def _fit_zscore(encoding: ZScore, partials: Sequence[PartialStatistics], memory_budget: MemoryBudget) -> Encoder:
    count, total, squares = (sum((Fraction(*t["sums"][n]) for t in partials), Fraction()) for n in range(3))
    return encoding.of_sums(partials[0]["type"], int(count), total, squares)


def _partial_text(_: object, column: Column, backend: Backend) -> PartialStatistics:
    return partial_counts(types.convert(column, TEXT, backend), backend)


def _fit_text(encoding: Text, partials: Sequence[PartialStatistics], memory_budget: MemoryBudget) -> Encoder:
    return TextEncoder(TEXT, encoding.trained(total_counts(partials, memory_budget)), encoding.empty == "unknown")


def _fit_key_counts(encoding: Keys, partials: Sequence[PartialStatistics], memory_budget: MemoryBudget) -> Encoder:
    """Count the rows of each item. Several spellings may be one key, which shows only once all are together."""
    host = open_backend("cpu")
    batches = list(total_counts(partials, memory_budget))
    if not any(len(counts) for _, counts in batches):
        return encoding.fit_encoder(Codes.missing(0, pa.null(), host), host)
    values = pa.concat_arrays([values for values, _ in batches])
    counts = np.concatenate([counts for _, counts in batches])

    keys = read_keys(Codes(np.arange(len(values)), values, partials[0]["untyped"]), host).dictionary
    distinct = sorted_distinct([keys])
    positions = positions_in(distinct, keys)
    totals = np.zeros(len(distinct), np.int64)
    np.add.at(totals, positions[positions >= 0], counts[positions >= 0])
    return KeyCounts(pa.null(), distinct, totals)


@dataclass(frozen=True)
class Method:
    """How an encoding is fitted in partitions: `statistics` runs on each, and `fit` on the results of all."""

    statistics: Callable[[Any, Column, Backend], PartialStatistics]
    fit: Callable[[Any, Sequence[PartialStatistics], MemoryBudget], Encoder]


METHODS: dict[type, Method] = {
    Vocabulary: Method(lambda _, column, backend: partial_counts(column, backend), fit_vocabulary),
    Keys: Method(lambda _, column, backend: partial_counts(column, backend), _fit_key_counts),
    Text: Method(_partial_text, _fit_text),
    Buckets: Method(_partial_sorted, _fit_buckets),
    Threshold: Method(_partial_sorted, _fit_median),
    ZScore: Method(_partial_sums, _fit_zscore),
}


def partial_groups(encoding: Groupable, column: Column, groups: Column, backend: Backend) -> PartialStatistics:
    """Return the statistics of all groups together, and the values themselves, sorted by group and then by value."""
    numbers = column.as_numbers(backend)
    numbers, coded = numbers.select(numbers.present), groups.select(numbers.present).as_codes(backend)
    counted, values = partial_counts(coded, backend), wide(numbers.values, backend)
    places = pc.index_in(comparable(coded.dictionary), counted["values"]).fill_null(len(counted["values"]))
    order = backend.xp.argsort(values)
    order = order[backend.argsort(coded.look_up(places.to_numpy(), backend)[order])]
    pooled = METHODS[type(encoding)].statistics(encoding, numbers, backend)
    return {
        "type": (column.type, groups.type),
        "pooled": pooled,
        "groups": counted,
        "by_group": backend.download(values[order]),
    }


def fit_groups(
    encoding: Groupable, partials: Sequence[PartialStatistics], memory_budget: MemoryBudget
) -> GroupedEncoder:
    """Fit an encoder for each group that is large enough, and a pooled one for the rest."""
    host, method, kind = open_backend("cpu"), METHODS[type(encoding)], partials[0]["pooled"]["type"]
    groups = fit_vocabulary(
        Vocabulary(min_count=encoding.min_group_rows), [t["groups"] for t in partials], memory_budget
    )
    runs: list[list[np.ndarray]] = [[] for _ in range(groups.size)]
    for statistics in partials:
        counted, offsets = statistics["groups"], running_totals(statistics["groups"]["counts"])
        own = Codes(np.arange(len(offsets) - 1), counted["values"].cast(counted["type"]), counted["untyped"])
        ids = groups.encode(groups.convert(own, host), host).values - FIRST_ID
        for place in np.flatnonzero(ids >= 0).tolist():
            runs[ids[place]].append(statistics["by_group"][offsets[place] : offsets[place + 1]])

    def member(own: list[np.ndarray]) -> Encoder:
        if sum(map(len, own)) <= memory_budget.values:
            return encoding.fit_encoder(_on_host(np.concatenate(own), kind), host)
        if method.statistics is _partial_sorted:
            return method.fit(encoding, [{"type": kind, "sorted": run} for run in own], memory_budget)
        return method.fit(
            encoding, [method.statistics(encoding, _on_host(run, kind), host) for run in own], memory_budget
        )

    return encoding.grouped(
        groups, [method.fit(encoding, [t["pooled"] for t in partials], memory_budget), *map(member, runs)]
    )


def partial_tuples(data: TupleFitData, backend: Backend) -> PartialStatistics:
    """Count one partition's tuples. Each is written as big-endian bytes, which sort as the tuple does."""
    parts = data.parts
    tuples, counts = data.encoding.counted(parts, backend)
    content = np.ascontiguousarray(backend.download(backend.xp.stack([p[tuples] for p in parts], axis=1)), ">i4")
    values = pa.Array.from_buffers(pa.binary(4 * len(parts)), len(content), [None, pa.py_buffer(content.tobytes())])
    return {
        "type": len(parts),
        "values": values.cast(BYTES),
        "counts": backend.download(counts),
        "kinds": pack(data.kinds),
    }


def fit_tuples(encoding: Tuples, partials: Sequence[PartialStatistics], memory_budget: MemoryBudget) -> TupleEncoder:
    kept, width = most_frequent(total_counts(partials, memory_budget), BYTES, encoding.top_k), partials[0]["type"]
    tuples = np.frombuffer(kept.buffers()[2] or b"", ">i4", len(kept) * width).reshape(-1, width).astype(np.int32)
    return TupleEncoder(pa.null(), tuples, unpack(partials[0]["kinds"]))


def fit_id_counts(partials: Sequence[PartialStatistics]) -> IdCounts:
    totals: dict[str, np.ndarray] = {}
    for statistics in partials:
        for key, counts in statistics["counts"].items():
            totals[key] = totals.get(key, 0) + counts
    return IdCounts(pa.null(), totals)


def statistics_of(data: FitData, backend: Backend) -> PartialStatistics:
    """Reduce one partition's data to what fitting on all partitions needs of it."""
    if isinstance(data, TupleFitData):
        return partial_tuples(data, backend)
    if isinstance(data, IdCountData):
        return {"type": None, "counts": data.counts}
    encoding = data.encoding
    if type(encoding) not in METHODS:
        raise EventbatchError(f"`{encoding.kind}` is fitted on all rows at once. Give `fitted`, or no memory limit.")
    if data.groups is None:
        return METHODS[type(encoding)].statistics(encoding, data.values, backend)
    assert isinstance(encoding, Groupable)
    return partial_groups(encoding, data.values, data.groups, backend)
