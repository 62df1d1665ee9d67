"""Check that each field can be read from its table, and that fields which share an encoder agree on it."""

from eventbatch.encode.encodings import Age, Buckets, Raw, Threshold, ZScore
from eventbatch.encode.encodings.time_fields import TimeDelta
from eventbatch.encode.fields import Field, FieldSource
from eventbatch.encode.fit import by_key
from eventbatch.join.database import SAMPLES
from eventbatch.options import option_error
from eventbatch.spec.resolved import ResolvedSpec
from eventbatch.spec.static_checks import check_first_in_group, check_static_rows


def check_field_sources(spec: ResolvedSpec) -> None:
    """Check that the spec has the samples and the times that its fields read."""
    for field in spec.all_fields:
        for source in field.field_sources:
            _check_samples_exist(source, spec)
            _check_time_field(field, source, spec)
    check_static_rows(spec)
    check_first_in_group(spec)


def _check_samples_exist(source: FieldSource, spec: ResolvedSpec) -> None:
    if source.table is not SAMPLES or spec.samples is not None:
        return
    # An aggregate counts as a column of the samples, but is computed from events. So it needs no samples table.
    if source.columns or not source.aggregate:
        raise option_error(source.place, "reads the samples table, but the spec has no `samples`. Add them.")


def _check_time_field(field: Field, source: FieldSource, spec: ResolvedSpec) -> None:
    """Check a field that encodes an age, a gap or a part of the calendar in place of a column."""
    encoding = source.encoding
    time = encoding.time
    if time is None:
        return

    # A sample's time is its cut-off, which has a calendar but no age and no gap.
    is_delta_of_samples = field.time_delta is not None and source.table is SAMPLES
    if is_delta_of_samples or not _rows_have_times(source, spec):
        raise option_error(
            f"{source.place}.time",
            f"`{time.kind}` needs rows with a time of their own, and these have none. For the time since a date of "
            "an entity, declare its table as events too, and use `aggregate: time_since_last`.",
        )
    if isinstance(time, Age) and not spec.has_cutoffs:
        raise option_error(
            f"{source.place}.time", "an age is measured at the cut-off, and the samples have no `time`. Add one."
        )
    if isinstance(encoding, Raw) and encoding.size:
        raise option_error(f"{source.place}.size", "a time is one number. Remove this key.")
    if encoding.gives_pieces:
        raise option_error(source.place, f"a time is a number, and `{encoding.kind}` takes words. Use `vocabulary`.")
    if field.time_delta is not None:
        _check_time_delta(field.time_delta, source, is_label=field.is_label)


def _rows_have_times(source: FieldSource, spec: ResolvedSpec) -> bool:
    if source.table is None:
        return spec.has_cutoffs
    table = spec.tables[source.table]
    if source.lookup_name:
        # A lookup table is joined to no entity, so a time is all that it needs.
        return table.has_events or bool(table.time)
    return table.has_events


def _check_time_delta(time_delta: TimeDelta, source: FieldSource, *, is_label: bool) -> None:
    """Check the encoding of an age or a gap."""
    encoding = source.encoding
    if is_label:
        raise option_error(source.place, f"`{time_delta.kind}` cannot be a label here. Use a `next_event` target.")
    if not isinstance(encoding, Raw | ZScore | Buckets | Threshold) or source.by is not None:
        raise option_error(
            source.place, f"`{time_delta.kind}` takes `raw`, `zscore`, `buckets` or `threshold`, with no `by`."
        )
    if time_delta.wave and not isinstance(encoding, Raw):
        raise option_error(source.place, "a `wave` is already between -1 and 1. Use `raw`.")
    if time_delta.soft_log and encoding.gives_ids:
        raise option_error(f"{source.place}.time.soft_log", "would not change the order that buckets go by. Remove it.")


def check_shared_encoders(fields: list[Field]) -> None:
    """Check that the fields of one encoder all ask for the same fit."""
    fields_by_encoder = by_key(fields)
    for field in fields:
        first = fields_by_encoder[field.key][0]
        if field.settings() != first.settings():
            raise option_error(
                field.place,
                f"shares an encoder with {first.place}, by its name or in their id space, but has another encoding, "
                "`by` or unit. Make them equal, or rename one.",
            )
