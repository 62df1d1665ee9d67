"""Point out what may leak although the spec is obeyed: what the spec cannot know, or says wrongly."""

import re
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pyarrow as pa
import torch

from eventbatch._dataset_state import resolved_spec_of
from eventbatch.backend.columns import Lists
from eventbatch.backend.device_ragged import owners_of
from eventbatch.dataset import Dataset
from eventbatch.encode.calendar import calendar_column
from eventbatch.encode.encodings.time_fields import Calendar
from eventbatch.encode.fields import FieldSource
from eventbatch.errors import EventbatchError, counted
from eventbatch.join.database import SAMPLES
from eventbatch.join.schema import place_of
from eventbatch.join.source_tables import Relations, WholeTable
from eventbatch.read import durations
from eventbatch.read.arrow import TEXT
from eventbatch.read.options import SourceOptions
from eventbatch.read.time_literals import column_on_clock
from eventbatch.spec.label_checks import columns_known_anyway
from eventbatch.spec.resolved import ResolvedSpec
from eventbatch.tools.audit.future_rows import known_times

_NAMES_A_TIME = re.compile(r"(?i)(time|date|stamp)$|(^|[_ ])(at|on|ts|until|since|time|date)$")
_COMPARED_SAMPLES = 4096
_MIN_MINORITY_SAMPLES = 20
"""With fewer samples outside the label's commonest value, an input may well agree with it by chance."""
_FEW_VALUES = 10


def find_suspects(
    data: Dataset, relations: Relations, input_tables: set[str | None], earliest_cutoff: int | None
) -> list[str]:
    """Return a message for each suspect. `input_tables` are the tables that the inputs read."""
    spec = resolved_spec_of(data)
    found = []
    if earliest_cutoff is None:
        found.append("samples: they have no cut-offs, so each sees everything, and nothing can be verified.")
    else:
        for name in spec.tables:
            if name in input_tables:
                found += _missing_or_coarse_times(relations[name])
        found += _columns_with_later_times(spec, relations, input_tables, earliest_cutoff)
    found += _cohorts_chosen_by_later_rows(spec, relations)
    found += _columns_shared_with_labels(spec)
    found += _inputs_that_give_labels_away(data)
    return list(dict.fromkeys(found))


def _missing_or_coarse_times(table: WholeTable) -> Iterator[str]:
    known = known_times(table)
    if known is None or table.times is None:
        yield (
            f"{table.place}: has no `time`, so every cut-off sees all of it, and it cannot be verified. "
            "Check that the columns in use never change, and that no row was added or removed for what happened later."
        )
        return

    clock = table.relations.clock
    if clock == "ticks" or not table.kept.any():
        return
    times = table.times[table.kept]
    zone = table.reader.schema.time_options(table.name, table.options.time or "").timezone or "UTC"
    second_of_day = calendar_column(times, Calendar(part="second_of_day", zone=zone), clock, table.backend).codes
    within_second = times % durations.on_clock("1s", clock)
    all_at_midnight = not second_of_day.any() and not within_second.any()
    some_known_at_once = (known[table.kept] == times).any()
    if all_at_midnight and some_known_at_once:
        yield (
            f"{table.place}.time: holds only dates, so a cut-off within a day, or at its start with "
            "`include_cutoff`, sees the whole of that day. Add `delay: 1d`."
        )


def _cohorts_chosen_by_later_rows(spec: ResolvedSpec, relations: Relations) -> Iterator[str]:
    for name, table in spec.tables.items():
        if table.min_rows and name in relations.tables:
            yield (
                f"tables.{name}.min_rows: counts later rows too, so the future decides which rows and samples there "
                "are. That suits a benchmark that asks for it, and flatters a model that is to be deployed."
            )


def _input_sources(spec: ResolvedSpec) -> list[FieldSource]:
    """List what the inputs read straight from columns."""
    fields = [field for name in spec.inputs for field in spec.fields[name] if not field.is_label]
    return [source for field in fields for source in field.field_sources if source.columns and not source.aggregate]


def _label_sources(spec: ResolvedSpec) -> list[FieldSource]:
    """List what the labels read straight from columns."""
    fields = [field for name in spec.targets for field in spec.fields[name] if field.is_label and field.use == "values"]
    return [source for field in fields for source in field.field_sources if source.columns and not source.windowed]


def _columns_with_later_times(
    spec: ResolvedSpec, relations: Relations, input_tables: set[str | None], earliest_cutoff: int
) -> Iterator[str]:
    """Find the columns of inputs and filters that hold a time after their row became known, such as `closed_at`."""
    schema = spec.schema
    used_columns = []  # (place in the spec, table, column)
    for source in _input_sources(spec):
        used_columns += [(source.place, source.table, column) for column in source.columns]
    for place, aggregate in spec.aggregates:
        if aggregate.where is not None and not aggregate.is_future:
            used_columns += [(f"{place}.where", aggregate.table, column) for column in aggregate.where.columns]
    for table in schema.options:
        if table in input_tables:
            filtered_on = [column for key, column in schema.structure(table) if key == "where"]
            used_columns += [(f"{place_of(table)}.where", table, column) for column in filtered_on]

    stored = [(place, table, read) for place, table, name in used_columns for read in schema.stored_in(table, name)]
    for place, table, column in stored:
        route = schema.route(table, column)
        holder = relations[route.table]
        known, description = _when_read(holder, earliest_cutoff)
        count = _count_later(holder, route.column, known)
        if count:
            yield (
                f"{place}: {column!r} holds {counted(count, 'time')} later than {description}. Unless they were "
                "planned ahead, they were filled in afterwards: leave the column out, or make an event of it."
            )


def _when_read(table: WholeTable, earliest_cutoff: int) -> tuple[np.ndarray, str]:
    """Return the earliest time at which a sample may read each row, and words for that time."""
    if table.name is SAMPLES and table.times is not None:
        offset = durations.on_clock(getattr(table.options, "offset", None) or 0, table.relations.clock)
        return table.times + offset, "their sample's cut-off"
    known = known_times(table)
    if known is None:
        return np.full(len(table), earliest_cutoff), "the earliest cut-off"
    return known, "their own row became known"


def _count_later(table: WholeTable, name: str, known: np.ndarray) -> int:
    """Count a column's values that are times after `known`. A column that holds no times has none."""
    column = table.own[name]
    rows = np.arange(len(table))
    if isinstance(column, Lists):
        rows = owners_of(column.offsets, table.backend)
        column = column.items
    for options in _ways_to_read_as_times(table, name, column.type):
        with suppress(EventbatchError):
            times, present = column_on_clock(column, options, table.relations.clock, table.backend, round_up=False)
            return int((present & table.has_time[rows] & (times > known[rows])).sum())
    return 0


def _ways_to_read_as_times(table: WholeTable, name: str, column_type: pa.DataType) -> Iterator[SourceOptions]:
    """Yield the options of the table's own time, and then those of ISO text. Numbers count only by their name."""
    counts_ticks = table.relations.counts_ticks
    own_options = SourceOptions()
    if table.options.time:
        own_options = table.reader.schema.time_options(table.name, table.options.time)

    if _NAMES_A_TIME.search(name) or (own_options.time_format and column_type == TEXT):
        yield SourceOptions(time=name, time_unit="ticks") if counts_ticks else own_options
    if not counts_ticks and (column_type == TEXT or pa.types.is_timestamp(column_type)):
        yield SourceOptions(time=name, timezone=own_options.timezone or "UTC", ambiguous="earlier")


def _columns_shared_with_labels(spec: ResolvedSpec) -> Iterator[str]:
    def columns_of(source: FieldSource) -> list[str]:
        names = spec.schema.stored_in(source.table, source.column or "")
        return [spec.schema.route(source.table, name).column for name in names]

    label_places: dict[str, str] = {}
    for source in _label_sources(spec):
        known_anyway = columns_known_anyway(source.table, spec) - {source.column}
        label_places |= {column: source.place for column in columns_of(source) if column not in known_anyway}
    for source in _input_sources(spec):
        for column in filter(label_places.__contains__, columns_of(source)):
            yield (
                f"{source.place}: reads a column {column!r}, and so does the label {label_places[column]}. "
                "If it is the same fact, say when each row's was `recorded`, or leave it out."
            )


def _inputs_that_give_labels_away(data: Dataset) -> Iterator[str]:
    """Find the values of a sample or its entity that are a label under another name or encoding."""
    split = next(iter(resolved_spec_of(data).fit_splits), None)
    loader = data.loader(split, batch_size=_COMPARED_SAMPLES, shuffle=True, rank=0, world_size=1)
    batch = next(iter(loader))
    one_per_sample = (len(batch.metadata["sample_index"]),)

    candidates = []  # (input, field, values)
    for input_name, node in batch.inputs.items():
        if "lengths" in node:
            continue
        for field, values in node.get("values", {}).items():
            if values.shape == one_per_sample and field not in node.get("value_offsets", ()):
                candidates.append((input_name, field, values))

    for name, label in batch.targets.items():
        truth = label.get("values")
        is_scalar = isinstance(truth, torch.Tensor) and truth.shape == one_per_sample
        if not is_scalar or data.spec.targets[name].kind != "label":
            continue
        known_truth = truth.double()[label["present"]].cpu().numpy()
        for input_name, field, values in candidates:
            if _determines(values.double()[label["present"]].cpu().numpy(), known_truth):
                yield (
                    f"inputs.{input_name}: {field!r} gives away the label {name!r} in every sample compared. "
                    "Check that it was known at the cut-off."
                )


def _determines(values: np.ndarray, labels: np.ndarray) -> bool:
    """Say whether each value has only one label, and not just because values seldom repeat."""
    if not len(labels):
        return False
    _, label_counts = np.unique(labels, return_counts=True)
    if len(labels) - label_counts.max() < _MIN_MINORITY_SAMPLES:
        return False

    distinct_values = len(np.unique(values))
    distinct_pairs = np.unique(np.stack([labels, values]), axis=1).shape[1]
    if distinct_pairs != distinct_values:
        return False
    # Many distinct values have one label each by chance, but then the label does not rise or fall with them.
    steps = np.diff(labels[np.argsort(values)])
    is_monotonic = bool((steps >= 0).all() or (steps <= 0).all())
    return distinct_values <= _FEW_VALUES or is_monotonic
