"""Check that no input shows a label.

An input could reach a label's column by its own name, through a link, or in the table that the samples are made from.
So the check first lists every column that would give a label away, and then looks up each column that an input reads.
A derived column shows all that it is made from.
"""

from collections.abc import Iterator

from eventbatch.encode.fields import FieldSource
from eventbatch.join.database import SAMPLES
from eventbatch.join.sample_options import Samples
from eventbatch.join.schema import Route, Schema
from eventbatch.join.where import FILTER
from eventbatch.options import option_error
from eventbatch.spec.resolved import ResolvedSpec

_Leaks = dict[tuple[str | None, str], str]
"""For each (table, column) that would give a label away, the rest of the error message that says why."""

_IS_A_LABEL = "is a label, and as an input it would leak. Remove it."
_DATES_A_LABEL = "says when a label became known, and as an input it would leak. Remove it."


def check_labels_are_hidden(spec: ResolvedSpec) -> None:
    """Raise an error if an input reads a column that gives a label away, or if events are ordered or grouped by one."""
    leaks = _leaks_of_all_labels(spec)

    for source in spec.sources_of(labels=False):
        for table, column in _columns_shown_by(source, spec):
            reason = _reason_to_hide(table, column, leaks, spec.schema)
            if reason is not None:
                raise option_error(source.place, f"{(column or '').removeprefix(FILTER)!r} {reason}")
    for source, label in _labels_in_columns(spec):
        _check_parts_are_hidden(source, label, spec)

    for table, options in spec.tables.items():
        for key, column in (("ties", options.ties.column), ("group", options.group)):
            if (_reason_to_hide(table, column, leaks, spec.schema) or "").endswith(_IS_A_LABEL):
                raise option_error(
                    f"tables.{table}.{key}", f"{column!r} is a label, which the events would show. Remove it."
                )


def _columns_shown_by(source: FieldSource, spec: ResolvedSpec) -> list[tuple[str | None, str | None]]:
    """List each (table, column) that decides a field's values, with the samples' columns that choose its rows."""
    aggregate = source.windowed
    shown = [(source.table, source.by)]
    if aggregate is None:
        shown.append((source.table, source.column))
    else:
        shown += [(aggregate.table, column) for column in aggregate.columns]
    return shown + [(SAMPLES, column) for column in spec.second_key_of(source)]


def _reason_to_hide(table: str | None, column: str | None, leaks: _Leaks, schema: Schema) -> str | None:
    """Look a column up as it is written, and then where its links lead. Return None if it gives nothing away."""
    for name in [] if column is None else schema.lineage(table, column):
        route = schema.route(table, name)
        reason = leaks.get((table, name)) or leaks.get((route.table, route.column))
        if reason is not None:
            return reason if name == column else f"is made from {name!r}, which {reason}"
    return None


def columns_known_anyway(table: str | None, spec: ResolvedSpec) -> set[str | None]:
    """Return the stored columns that say whose a row is and when. A label may be derived from them too."""
    names = [name for key, name in spec.schema.structure(table) if key in ("entity", "time")]
    return {stored for name in names for stored in spec.schema.stored_in(table, name)}


def _check_parts_are_hidden(source: FieldSource, label: str, spec: ResolvedSpec) -> None:
    """Raise an error if inputs show all that a label is derived from. Some of it, such as a due date, they may show."""
    known_anyway = columns_known_anyway(source.table, spec)
    parts = [part for part in spec.schema.stored_in(source.table, label) if part != label and part not in known_anyway]
    places = [_place_that_shows(_leaks_of_label(source, part, spec), spec) for part in parts]
    if places and all(places):
        raise option_error(
            places[0] or "",
            f"the label {label!r} is made from {' and '.join(map(repr, parts))}, so showing that would leak it. "
            "Remove this input.",
        )


def _place_that_shows(leaks: _Leaks, spec: ResolvedSpec) -> str | None:
    for source in spec.sources_of(labels=False):
        if any(_reason_to_hide(*shown, leaks, spec.schema) for shown in _columns_shown_by(source, spec)):
            return source.place
    return None


def _labels_in_columns(spec: ResolvedSpec) -> Iterator[tuple[FieldSource, str]]:
    for field in spec.all_fields:
        if not field.is_label or field.use != "values":
            continue
        for source in field.field_sources:
            # A label that is computed from later events is in no column.
            if source.column and not source.windowed:
                yield source, source.column


def _leaks_of_all_labels(spec: ResolvedSpec) -> _Leaks:
    leaks: _Leaks = {}
    for source, label in _labels_in_columns(spec):
        # Where two labels name one column, the first reason stays.
        leaks = _leaks_of_label(source, label, spec) | leaks
    return leaks


def _leaks_of_label(source: FieldSource, label: str, spec: ResolvedSpec) -> _Leaks:
    """List the columns that would give away the label that `source` reads from the column `label`."""
    leaks: _Leaks = {(source.table, label): _IS_A_LABEL}
    route = spec.schema.route(source.table, label)
    if _leads_to_the_entitys_own_rows(route, spec):
        leaks[route.table, route.column] = _IS_A_LABEL
    if source.table is SAMPLES and spec.samples is not None:
        leaks = _leaks_of_sample_label(label, source.known_at, spec.samples, spec) | leaks
    return leaks


def _leaks_of_sample_label(label: str, known_at: str | None, samples: Samples, spec: ResolvedSpec) -> _Leaks:
    """List what would give away a label among the samples' columns, in every table that has the samples' rows."""
    reasons = {label: _IS_A_LABEL}
    if known_at is not None and known_at != samples.time:
        reasons[known_at] = _DATES_A_LABEL
    leaks: _Leaks = {(SAMPLES, column): reason for column, reason in reasons.items()}

    for name, table in spec.tables.items():
        makes_the_samples = name == samples.table
        is_same_file = table.path is not None and table.path in samples.paths
        # Such a table shows the samples' rows to other samples, as in a target encoding.
        is_by_other_key = is_same_file and (bool(table.sample_key) or name in spec.item_event_tables)
        is_by_entity = is_same_file and table.entity_column == samples.entity
        has_same_time = is_by_other_key and table.time == samples.time and not table.delay
        if table.time is None and (makes_the_samples or is_by_entity or is_by_other_key):
            # With no time, no cut-off hides the sample's own row.
            for column, reason in reasons.items():
                leaks[name, column] = reason
        elif (makes_the_samples or has_same_time) and spec.sees_own_time:
            leaks[name, label] = _IS_A_LABEL
        elif makes_the_samples and known_at not in (None, table.time, table.recorded):
            # Earlier rows are visible from their own time on, which is before their labels were known.
            for column in reasons:
                leaks[name, column] = (
                    f"is not known until {known_at!r}, so earlier rows would leak it. "
                    f"Declare this table a second time with `recorded: {known_at}`, and read it there."
                )
        elif is_by_other_key and known_at is not None and known_at not in (table.time, table.recorded):
            for column in reasons:
                leaks[name, column] = (
                    f"is not known until {known_at!r}, so earlier rows would leak it. "
                    f"Add `recorded: {known_at}` to tables.{name}."
                )
    return leaks


def _leads_to_the_entitys_own_rows(route: Route, spec: ResolvedSpec) -> bool:
    """Say whether a label's links end at events, or follow nothing but the entity's key.

    A label from some other row, such as the category of the next item, says nothing about that column elsewhere. So
    an input may still show the categories of earlier items.
    """
    if route.table is not SAMPLES and spec.tables[route.table].has_events:
        return True
    for hop in route.hops:
        link_columns, _ = spec.schema.ends(hop)
        if link_columns != (_entity_column(hop.table, spec),):
            return False
    return True


def _entity_column(table: str | None, spec: ResolvedSpec) -> str | None:
    if table is not SAMPLES:
        return spec.tables[table].entity_column
    if spec.samples is None:
        return None
    return spec.samples.entity
