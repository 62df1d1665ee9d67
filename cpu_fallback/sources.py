"""Compute an output's values from its source: stored values, versions, time deltas and counts."""

import numpy as np

from eventbatch.backend.event_ranges import UNDATED
from eventbatch.backend.output_groups import Output
from eventbatch.backend.ragged import ranges
from eventbatch.backend.sources import ByTable, Counted, Curve, Elapsed, Linked, Source, Stored, Versioned
from eventbatch.cpu_fallback.array_kinds import as_numpy
from eventbatch.cpu_fallback.event_ranges import ChunkEvents
from eventbatch.cpu_fallback.sequences import ChunkSequences
from eventbatch.cpu_fallback.windows import find_stops


def element_values(output: Output, sequences: ChunkSequences) -> np.ndarray:
    """Return the output's value for each item and marker [elements, ...]."""
    match output.source:
        case Counted("real"):
            return np.ones(sequences.size, bool)
        case Counted("position"):
            return sequences.positions
        case Counted("sample"):
            return sequences.slots.samples.repeat(sequences.lengths)
    return sequences.with_markers(_item_values(output, sequences), output.marker_fill)


def _item_values(output: Output, sequences: ChunkSequences) -> np.ndarray:
    """Return the output's value for each item [items, ...]."""
    match output.source:
        case Counted("place"):
            return ranges(np.zeros_like(sequences.item_counts), sequences.item_counts)
        case Stored(data, "piece"):
            return sequences.read(data)
        case Linked(data, rows, "piece"):
            starts = as_numpy(rows).take(sequences.events.ids).astype(np.int64)  # [events]
            return np.asarray(as_numpy(data).take(ranges(starts, sequences.item_counts), axis=0))
    values = event_values(output.source, sequences.events)  # [events, ...]
    if output.is_next:
        values = np.roll(values, -1, axis=0).astype(output.dtype, copy=False)
        values[sequences.events.lasts] = output.fill
    return sequences.from_events(values)


def event_values(source: Source, events: ChunkEvents) -> np.ndarray:
    """Return the source's value for each event [events, ...]."""
    match source:
        case Stored(data):
            return np.asarray(as_numpy(data).take(events.ids, axis=0))
        case Linked(data, rows):
            return np.asarray(as_numpy(data).take(as_numpy(rows).take(events.ids), axis=0))
        case ByTable(data, positions):
            indices = as_numpy(positions).take(events.ids) - source.first
            # The missing value is stored last, so clipping finds it for the events of later tables.
            return np.asarray(as_numpy(data).take(np.where(indices < 0, len(data), indices), axis=0, mode="clip"))
        case Versioned():
            visible_until = events.event_ranges.visible_until
            assert visible_until is not None
            return latest_versions(source, events.ids, events.from_samples(visible_until))
        case Elapsed():
            deltas, present = _time_deltas(source, events)
            return encode_time_deltas(source, deltas, present)
        case Counted(what):
            assert what == "event"
            return events.positions


def latest_versions(source: Versioned, rows: np.ndarray, visible_until: np.ndarray) -> np.ndarray:
    """Return the last version of each of `rows` that is known by its `visible_until`, or the missing value.

    >>> data, known = np.array([10, 20, -1]), np.array([3, 7])
    >>> source = Versioned(data, starts=np.array([0]), stops=np.array([2]), known=known)
    >>> latest_versions(source, np.array([0, 0, 0]), np.array([2, 3, 9])).tolist()
    [-1, 10, 20]
    """
    starts = as_numpy(source.starts).take(rows)
    stops = find_stops(as_numpy(source.known), starts, as_numpy(source.stops).take(rows), visible_until)
    # The index -1 selects the missing value, which is stored last.
    versions = np.where(stops > starts, stops, 0) - 1
    return np.asarray(as_numpy(source.data).take(versions))


def _time_deltas(source: Elapsed, events: ChunkEvents) -> tuple[np.ndarray, np.ndarray]:
    """Return each event's age or gap [events], and whether it has one."""
    times = as_numpy(source.times).take(events.ids)
    if source.cutoffs is not None:
        return events.from_samples(source.cutoffs) - times, times != UNDATED

    if events.event_ranges.is_descending:
        previous_times, oldest = np.roll(times, -1), events.lasts
    else:
        previous_times, oldest = np.roll(times, 1), events.firsts
    # A history's oldest event has no gap.
    present = np.ones(len(times), bool)
    present[oldest] = False
    return times - previous_times, present


def encode_time_deltas(source: Elapsed, deltas: np.ndarray, present: np.ndarray) -> np.ndarray:
    """Turn int64 `deltas`, which it overwrites, into the source's `form`. An absent one gives 0, or the `absent` id.

    >>> buckets = Elapsed(np.zeros(0), None, "ids", cuts=np.array([10.0]), first=4, absent=2)
    >>> encode_time_deltas(buckets, np.array([9, 10, 99]), np.array([True, True, False])).tolist()
    [4, 5, 2]
    """
    if source.form == "present":
        return present
    deltas *= present
    if source.form == "exact":
        return deltas
    if source.cuts is not None:
        buckets = as_numpy(source.cuts).searchsorted(deltas / source.curve.unit, "right")
        return np.where(present, source.first + buckets, source.absent)
    if source.form == "float":
        values = _apply_curve(deltas, source.curve)
    else:
        angles = 2 * np.pi * (deltas % source.period / source.period)
        values = np.sin(angles) if source.form == "sin" else np.cos(angles)
    return np.where(present, values, 0).astype(np.float32)


def _apply_curve(deltas: np.ndarray, curve: Curve) -> np.ndarray:
    """Turn time deltas into float64 values, by the steps that `Curve` lists.

    >>> _apply_curve(np.array([0, 16]), Curve(unit=2.0, soft_log=True)).round(3).tolist()
    [0.0, 5.545]
    """
    values: np.ndarray = deltas / curve.unit
    if curve.soft_log:
        values = 8 * np.log1p(values / 8)
    if curve.log:
        values = np.log1p(values)
    with np.errstate(over="ignore"):
        standardised = (values - curve.mean) / curve.scale
    return np.asarray(np.clip(standardised, -curve.clip, curve.clip))
