"""Compute a label for each sample, and take away those that cannot be known."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from eventbatch.backend.array_types import Array
from eventbatch.backend.columns import AnyColumn, Lists, Numbers
from eventbatch.backend.device_ragged import take_or_missing
from eventbatch.backend.protocol import Backend
from eventbatch.encode.encodings.aggregates import OF_LISTS, OF_THE_NEXT_ROW, RISING, Aggregate
from eventbatch.features.windows.follow_up import FollowUp, bounds_of
from eventbatch.features.windows.reductions import Reduced, reduce
from eventbatch.features.windows.sample_windows import SampleWindows
from eventbatch.features.windows.values import as_numbers, compared
from eventbatch.features.windows.window_rows import Reduction
from eventbatch.join.database import Database
from eventbatch.join.precision import Precisions

# For a result that can only rise, or only fall: the comparisons that can be failed for good, and what fails them so.
_PASSED_WHEN_RISING = {"less_than": "at_least", "at_most": "greater_than", "equals": "greater_than"}
_PASSED_WHEN_FALLING = {"greater_than": "at_most", "at_least": "less_than", "equals": "less_than"}


def observed_column(aggregate: Aggregate) -> str:
    """Name the samples' column that says whether a `time_to_event` ends with an event."""
    return f"observed {aggregate}"


def label_columns(
    aggregate: Aggregate, source: Reduction, sample_windows: SampleWindows, place: str, fitted: Precisions
) -> dict[str, AnyColumn]:
    """Return the samples' new columns by name. The work is done in the windows' order, and reordered at the end."""
    backend = source.backend
    of_samples = sample_windows.of(aggregate).of_samples
    follow_up = sample_windows.follow_up(aggregate)
    if aggregate.kind == "time_to_event":
        durations, is_observed = follow_up.time_to_event(source.earliest, source.table.event_times)
        observed = Numbers(is_observed, durations.present, pa.bool_())
        return {str(aggregate): durations.select(of_samples), observed_column(aggregate): observed.select(of_samples)}

    reduced = reduce(aggregate, source, place, fitted)
    if aggregate.kind in OF_THE_NEXT_ROW:
        # The next row settles these, even if it has no value.
        reduced = replace(reduced, is_empty=source.earliest == len(source.table))
    if aggregate.window is None:
        is_known = ~reduced.is_empty & (source.times_of(source.earliest) <= follow_up.limits)
    else:
        is_known = known_labels(aggregate, reduced, follow_up, sample_windows.database, place)

    column = reduced.column
    if aggregate.tests:
        column = compared(as_numbers(column, backend), aggregate.tests, backend)
    if isinstance(column, Lists) and aggregate.kind in OF_LISTS:
        # An empty window is a label too.
        column = replace(column, present=backend.xp.full(len(column), True, np.bool_))
    return {str(aggregate): taken_where(is_known[of_samples], column, of_samples, backend)}


def known_labels(aggregate: Aggregate, reduced: Reduced, follow_up: FollowUp, database: Database, place: str) -> Array:
    """Flag the windows that give a label. Unless the spec says what to do, count those that the data's end removes.

    No event keeps a window that runs into a later split. That end is the same for all, so it would bias the rate.
    """
    backend = database.backend
    is_in_split = follow_up.window_ends <= follow_up.limits
    is_complete = follow_up.window_ends <= follow_up.data_ends
    has_event = _is_settled(aggregate, reduced, backend) if aggregate.can_settle_early else ~reduced.is_empty
    if aggregate.censored is None:
        was_followed = is_in_split & (follow_up.data_ends > follow_up.starts_after)
        positives, negatives = was_followed & has_event, was_followed & ~has_event
        counts = backend.count_true_in_each(positives, positives & ~is_complete, negatives, negatives & ~is_complete)
        bounds_of(database).censored[place] = counts[0], counts[1], counts[2], counts[3]
    is_known: Array = is_in_split & is_complete
    if aggregate.censored == "keep_events":
        is_known = is_known | (is_in_split & has_event)
    return is_known


def _is_settled(aggregate: Aggregate, reduced: Reduced, backend: Backend) -> Array:
    """Flag the windows whose rows so far decide the label, whatever rows follow."""
    has_rows = ~reduced.is_empty
    if aggregate.kind in OF_THE_NEXT_ROW:
        return has_rows
    numbers = as_numbers(reduced.column, backend)
    passed_when = _PASSED_WHEN_RISING if aggregate.kind in RISING else _PASSED_WHEN_FALLING
    failures = [(passed_when[name], bound) for name, bound in aggregate.tests if name in passed_when]
    if not failures:
        # Once they all hold, they go on holding.
        all_hold: Array = compared(numbers, aggregate.tests, backend).values == 1
        return has_rows & all_hold
    has_failed = backend.xp.zeros(len(numbers), np.bool_)
    for failure in failures:
        has_failed = has_failed | (compared(numbers, [failure], backend).values == 1)
    return has_rows & has_failed


def taken_where(flags: Array, column: AnyColumn, rows: Array, backend: Backend) -> AnyColumn:
    """Take these rows of the column where the flag is set, and a missing value elsewhere."""
    return take_or_missing(column, backend.xp.where(flags, rows, len(column)), backend)
