"""A `time_to_event` for each event of a history. Each event is taken as a sample whose cut-off is its own time."""

from eventbatch.backend.array_types import Array
from eventbatch.backend.device_ragged import appended
from eventbatch.backend.event_ranges import ALWAYS
from eventbatch.encode.encodings.aggregates import Aggregate
from eventbatch.encode.fields import Field
from eventbatch.encode.transform import Encoders
from eventbatch.features.windows.find_windows import Windows, gap_and_length
from eventbatch.features.windows.follow_up import FollowUp, bounds_of, observed_rows
from eventbatch.features.windows.per_id import Cells, ids_of_rows, times_to_each_id
from eventbatch.features.windows.window_rows import Reduction
from eventbatch.join.database import Database


def times_from_events(
    aggregate: Aggregate, codes: Field | None, entities: Array, times: Array, encoders: Encoders
) -> dict[str, Array]:
    """Return `values`, `observed` and `present` for events with these entities and times: [events] or [events, ids]."""
    database = encoders.database
    windows = Windows(entities, times, database.entity_count_of(aggregate.table), database.backend)
    follow_up = FollowUp.of(aggregate, windows, windows.visible_until, _limits(aggregate, windows, database), database)

    table = observed_rows(aggregate, database)
    ranges = windows.future(table, *gap_and_length(aggregate, database.clock))
    column = None if codes is None else ids_of_rows(codes, encoders)
    source = Reduction(ranges, table, column, follow_up.cutoffs, windows.visible_until, follow_up.unit)
    if codes is not None:
        return times_to_each_id(source, follow_up, Cells.of(codes, windows, encoders))

    durations, is_observed = follow_up.time_to_event(source.earliest, table.event_times)
    tensors = {"values": durations.values, "observed": is_observed, "present": durations.present}
    return {key: values[windows.of_samples] for key, values in tensors.items()}


def _limits(aggregate: Aggregate, windows: Windows, database: Database) -> Array:
    """Give each event the least limit of the samples whose cut-offs follow it. It has one label for them all."""
    backend = database.backend
    limits = bounds_of(database).limits
    by_limit = backend.argsort(limits)
    entities = database.sample_entities(aggregate.table)[by_limit]
    samples = windows.holding(by_limit, entities, None, database.visible_until[by_limit])
    return appended(limits, ALWAYS, backend)[samples.firsts(len(limits))]
