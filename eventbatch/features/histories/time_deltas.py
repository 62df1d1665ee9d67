"""Time deltas. An *age* is the time from an event to the cut-off, and a *gap* is the time since the event before.

Both depend on the sample, so they are not stored. This module gathers the values that their encoders are fitted on, and
turns a fitted encoder into an `Elapsed`. From that, `cpu_fallback/sources.py` and `gpu/kernels/sources.cuh` compute the
values of each batch.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from eventbatch.backend.array_types import Array
from eventbatch.backend.columns import Numbers
from eventbatch.backend.device_ragged import owners_of, spread
from eventbatch.backend.event_ranges import UNDATED
from eventbatch.backend.sources import Curve, Elapsed
from eventbatch.backend.special_ids import MISSING
from eventbatch.encode.encodings.buckets import BucketEncoder
from eventbatch.encode.encodings.logarithm import log1p
from eventbatch.encode.encodings.time_fields import Age
from eventbatch.encode.encodings.zscore import ZScoreEncoder
from eventbatch.encode.fields import Field
from eventbatch.encode.transform import Encoders
from eventbatch.features.histories.selection import Selection
from eventbatch.features.histories.slices import slices_in_chunks
from eventbatch.join.database import Database
from eventbatch.read.durations import on_clock
from eventbatch.read.memory import check_room

_JUST_ABOVE_ZERO = 1e-300
_BYTES_TO_FIT_ONE = 32
"""The least memory that one time delta takes in fitting: itself, its copy among all the others, and two floats."""
_FLOAT32 = np.dtype(np.float32)


def fitted_on(field: Field, selection: Selection, is_fitted: Array, database: Database) -> Numbers:
    """Return the column to fit on: a time delta for each event of each sample that `is_fitted` [samples] flags."""
    if not field.encoding.learns:
        return in_units(field, [], database)
    _check_memory(field, selection, is_fitted, database)
    return in_units(field, list(_durations(field, selection, is_fitted, database)), database)


def in_units(field: Field, chunks: list[Array], database: Database) -> Numbers:
    """Join chunks of durations on the clock into one float64 column, in the field's unit and after its `soft_log`."""
    backend = database.backend
    time_delta = field.time_delta
    assert time_delta is not None
    values = backend.xp.concatenate([backend.xp.zeros(0, np.int64), *chunks]).astype(np.float64)
    values = values / time_delta.unit_on(database.clock)
    if time_delta.soft_log:
        values = 8 * log1p(values / 8, backend)
    return Numbers(values, backend.xp.full(len(values), True, np.bool_), pa.float64())


def _check_memory(field: Field, selection: Selection, is_fitted: Array, database: Database) -> None:
    backend = database.backend
    event_counts = backend.as_working(selection.event_ranges.counts)
    total = int(backend.xp.where(is_fitted, event_counts, 0).sum())
    task = f"{field.place}: fitting on the {total:,} events that the fit split's samples keep"
    remedy = "Lower `max_events`, or give the encoding its `boundaries`, or its `mean` and `scale`."
    check_room(total * _BYTES_TO_FIT_ONE, task, remedy, backend)


def _durations(field: Field, selection: Selection, is_fitted: Array, database: Database) -> Iterator[Array]:
    """Yield the ages or the gaps of the fit samples' events, on the clock, for one chunk of samples at a time."""
    backend = database.backend
    times = selection.timeline.times
    cutoffs = database.samples.times
    has_field = selection.times_of(field) != UNDATED  # [events]
    tokens = selection.tokens
    gap_rule = tokens.order.event_items.gap_rule if tokens and field == tokens.gap_field else None
    for slices in slices_in_chunks(selection.event_ranges, backend):
        counts = backend.xp.where(is_fitted[slices.samples], slices.counts, 0)
        events, offsets = spread(slices.starts, counts, backend)
        if slices.event_ids is not None:
            events = slices.event_ids[events]
        owners = owners_of(offsets, backend)

        if isinstance(field.time_delta, Age) and cutoffs is not None:
            yield (cutoffs[slices.samples][owners] - times[events])[has_field[events]]
        else:
            earlier, later = events[:-1], events[1:]
            if selection.event_ranges.is_descending:
                earlier, later = later, earlier
            in_one_history = owners[1:] == owners[:-1]
            gaps = (times[later] - times[earlier])[in_one_history & has_field[later]]
            yield gaps if gap_rule is None else gaps[gaps >= gap_rule.least]


def history_time_delta(field: Field, selection: Selection, encoders: Encoders) -> tuple[Elapsed, np.dtype]:
    """Return the source of an age or a gap of a history's events, and the dtype of its values."""
    # A gap runs across tables, so it needs the times of all events.
    times = selection.times_of(field) if isinstance(field.time_delta, Age) else selection.timeline.times
    return time_delta_source(field, times, encoders)


def time_delta_source(field: Field, times: Array, encoders: Encoders) -> tuple[Elapsed, np.dtype]:
    """Return the source of an age or a gap of rows with these `times`, and the dtype of its values."""
    database = encoders.database
    encoder = encoders.state.encoders[field.key]
    time_delta = field.time_delta
    assert time_delta is not None
    cutoffs = database.samples.times if isinstance(time_delta, Age) else None
    unit = time_delta.unit_on(database.clock)

    if isinstance(encoder, BucketEncoder):
        cuts = database.backend.upload(_bucket_cuts(encoder))
        first_id = encoders.ids(field).start
        source = Elapsed(times, cutoffs, "ids", Curve(unit), cuts=cuts, first=first_id, absent=MISSING)
        return source, np.dtype(np.int32)
    if isinstance(encoder, ZScoreEncoder):
        curve = Curve(unit, time_delta.soft_log, encoder.log, encoder.mean, encoder.scale, encoder.limit)
        return Elapsed(times, cutoffs, "float", curve), _FLOAT32
    if time_delta.wave and time_delta.period:
        period = on_clock(time_delta.period, database.clock)
        return Elapsed(times, cutoffs, time_delta.wave, period=period), _FLOAT32
    if time_delta.unit or time_delta.soft_log:
        return Elapsed(times, cutoffs, "float", Curve(unit, time_delta.soft_log)), _FLOAT32
    return Elapsed(times, cutoffs, "exact"), np.dtype(np.int64)


def _bucket_cuts(encoder: BucketEncoder) -> np.ndarray:
    """Return cuts such that a duration's bucket is the number of them at or below it. The last is infinite."""
    cuts = encoder.cuts_for(np.dtype(np.float64))
    if encoder.separate_zero:
        # No duration is negative, so one more cut just above zero gives zero the first bucket for itself.
        cuts = np.maximum(np.append(0.0, cuts), _JUST_ABOVE_ZERO)
    return np.append(cuts, np.inf)
