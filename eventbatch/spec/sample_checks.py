"""Check the `samples` against the tables and fields. What a sample may read depends on how it is made.

- Samples from a file of their own may read any of its columns.
- Samples that are the events of a table may read their own row, so that row must not be in their history too.
- With `every: event`, an event gives only a cut-off and labels.
- Scheduled samples get their cut-offs from the spec, and are no rows of any table of events.
"""

from eventbatch.encode.fields import FieldSource
from eventbatch.errors import choices
from eventbatch.features.inputs.events import event_inputs
from eventbatch.join.database import SAMPLES
from eventbatch.join.sample_options import Samples
from eventbatch.join.schema import Hop, Route
from eventbatch.join.splits import Split
from eventbatch.options import option_error
from eventbatch.spec.resolved import ResolvedSpec


def check_samples(spec: ResolvedSpec) -> None:
    """Raise an error if the samples name something that is not there, or if a field reads what they cannot give."""
    if spec.inputs_until is not None and not spec.has_cutoffs:
        raise option_error("inputs_until", "the samples have no cut-offs. Give them some, or filter with `where`.")
    samples = spec.samples
    if samples is None:
        return
    _check_names(spec, samples)
    if samples.is_scheduled:
        _check_schedule(spec, samples)
        _check_columns_of_scheduled_samples(spec, samples)
        return

    _check_linked_rows_are_visible(spec, samples)
    if samples.table is None or samples.time is None:
        return
    if samples.table not in spec.event_tables:
        raise option_error(
            "samples.table", f"{samples.table!r} holds versions, not events. Give the samples a schedule."
        )
    if samples.are_current_events:
        _check_current_event_is_not_history(spec, samples)
    else:
        _check_samples_at_every_event(spec, samples)


def _check_names(spec: ResolvedSpec, samples: Samples) -> None:
    for name in spec.fit_splits:
        if isinstance(samples.split, Split) and name not in samples.split.names:
            raise option_error("fit_split", f"there is no split {name!r} {choices(name, samples.split.names)}")
    if samples.active and samples.active.table not in spec.event_tables:
        known = choices(samples.active.table, spec.event_tables)
        raise option_error("samples.active.table", f"{samples.active.table!r} is no table of events {known}")


def _sample_columns(spec: ResolvedSpec, *, labels: bool) -> dict[str, str]:
    """List the samples' columns that labels read, or that all other fields read. Each has one such field's place."""
    places = {}
    for source in spec.sources_of(labels=labels):
        if source.table is SAMPLES:
            for column in source.columns:
                places[column] = source.place
    return places


def _second_keys(spec: ResolvedSpec, sources: list[FieldSource]) -> dict[str, str]:
    """Likewise list the samples' columns that choose these fields' rows, as a table's `sample_key`."""
    return {column: source.place for source in sources for column in spec.second_key_of(source)}


def _all_sample_columns(spec: ResolvedSpec) -> dict[str, str]:
    read = _sample_columns(spec, labels=True) | _sample_columns(spec, labels=False)
    return _second_keys(spec, spec.field_sources) | read


def _check_linked_rows_are_visible(spec: ResolvedSpec, samples: Samples) -> None:
    """Check that no column of the samples is linked to rows whose time is the cut-off, which hides those rows."""
    if samples.time is None or spec.sees_own_time:
        return
    for column, place in _all_sample_columns(spec).items():
        routes = [spec.schema.route(SAMPLES, name) for name in spec.schema.lineage(SAMPLES, column)]
        hop = next(
            filter(None, (_hop_to_rows_at_the_cutoff(route, spec, samples, samples.time) for route in routes)), None
        )
        if hop is not None:
            raise option_error(
                place,
                f"{column!r} would always be missing: the sample shares its time with {hop.link.table!r}, and sees "
                "only earlier rows. Declare that table a second time with no `time`, and link to that.",
            )


def _hop_to_rows_at_the_cutoff(route: Route, spec: ResolvedSpec, samples: Samples, time_column: str) -> Hop | None:
    """Find the link on `route` that leads to rows with the sample's own time, if there is one."""
    schema = spec.schema

    # The sample may take its time from a linked row, as an order's line takes it from the order.
    time_route = schema.route(SAMPLES, time_column)
    if time_route.table is not SAMPLES and time_route.column == spec.tables[time_route.table].time:
        passes_that_row = route.hops[: len(time_route.hops)] == time_route.hops
        return time_route.hops[-1] if passes_that_row else None

    # Or a list of linked rows may take their time from the sample, as the lines do when the sample is the order.
    if not route.hops:
        return None
    hop = route.hops[0]
    if not (hop.link.many and hop.is_timed):
        return None
    linked_table = hop.link.table
    their_time = schema.route(linked_table, spec.tables[linked_table].time or "")
    if len(their_time.hops) != 1:
        return None
    sample_columns, linked_columns = schema.ends(hop)
    leads_back = schema.ends(their_time.hops[0]) == (linked_columns, sample_columns)
    is_sample_time = their_time.table == samples.table and their_time.column == time_column
    return hop if leads_back and is_sample_time else None


def _check_current_event_is_not_history(spec: ResolvedSpec, samples: Samples) -> None:
    if spec.sees_own_time:
        place = "samples.offset" if samples.offset else "include_cutoff"
        raise option_error(
            place, "would put the current event in its own history. Remove this key, or use `samples.every: event`."
        )


def _check_samples_at_every_event(spec: ResolvedSpec, samples: Samples) -> None:
    """Check that no input reads the sample's row directly, nor sees its label in the history."""
    input_places = list(_sample_columns(spec, labels=False).values())
    input_places += _second_keys(spec, spec.sources_of(labels=False)).values()
    if input_places:
        raise option_error(
            input_places[0], "with `every: event`, a row gives only a cut-off. To read the row, remove `every`."
        )
    if not spec.sees_own_time:
        return

    shown_columns = set[str | None]()
    for source in spec.sources_of(labels=False):
        # An aggregate names the table and the column that it is computed from.
        aggregate = source.windowed
        if (aggregate or source).table == samples.table:
            shown_columns.update(aggregate.columns if aggregate else [source.column])
    for column, place in _sample_columns(spec, labels=True).items():
        if column in shown_columns:
            raise option_error(
                place, f"an input shows {column!r} of this very row, so the label would leak. Remove it."
            )


def _check_schedule(spec: ResolvedSpec, samples: Samples) -> None:
    for cutoff in samples.at:
        is_tick = isinstance(cutoff, int)
        if is_tick != spec.counts_ticks:
            raise option_error(
                "samples.at", "use plain numbers with `time_unit: ticks`, and dates such as 2024-06-01 otherwise."
            )
    for name, options in event_inputs(spec.inputs).items():
        if options.stride and samples.random:
            raise option_error(
                f"inputs.{name}.stride", "random cut-offs would give each epoch other tiles. Remove one."
            )


def _check_columns_of_scheduled_samples(spec: ResolvedSpec, samples: Samples) -> None:
    """Scheduled samples only have columns if their table has one row for each entity, and only those that are fixed."""
    places = _all_sample_columns(spec)  # column -> the place in the spec that reads it
    if isinstance(samples.split, str):
        places[samples.split] = "samples.split"
    if samples.id is not None:
        places[samples.id] = "samples.id"
    for column in samples.passthrough:
        places[column] = "samples.passthrough"

    if samples.time is not None:
        if places:
            first_place = next(iter(places.values()))
            raise option_error(
                first_place, f"scheduled samples are no rows of {samples.table!r}, so they have no columns."
            )
        return

    if samples.where:
        for column in samples.where.columns:
            places[column] = "samples.where"
    for column, place in places.items():
        if any(hop.is_timed for hop in spec.schema.hops(SAMPLES, column)):
            raise option_error(
                place, f"{column!r} changes over time. Read it under `entity`, which goes by the cut-off."
            )
