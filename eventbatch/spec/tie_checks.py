"""Check `earlier_ties` and `one_sequence`, under which a history holds rows of its sample's own time."""

from eventbatch.join.schema import Schema
from eventbatch.options import option_error
from eventbatch.spec.resolved import ResolvedSpec


def check_ties(spec: ResolvedSpec) -> None:
    samples = spec.samples
    if samples is None or not (samples.earlier_ties or samples.has_sequences):
        return
    place = "samples.earlier_ties" if samples.earlier_ties else "samples.split.one_sequence"
    if not samples.are_events or samples.table not in spec.event_tables:
        raise option_error(place, "needs samples that are the rows of a `table` of events, with no schedule.")
    if samples.offset or spec.include_cutoff:
        raise option_error(place, "needs each cut-off to be its row's time, with no `offset` or `include_cutoff`.")
    if samples.has_sequences and spec.tables[samples.table].group and not samples.every:
        raise option_error(
            "samples.split.one_sequence",
            "a group's rows could be in several splits, and a sequence would show them all. Add `every: event`.",
        )
    for source in spec.field_sources:
        if source.aggregate and source.aggregate.is_future and source.aggregate.table == samples.table:
            raise option_error(
                source.place,
                f"its window would start with rows that `{place}` puts in the history. Name the sample's own `column`.",
            )
    _check_lists_of_ties(spec, samples.table, place)


def _check_lists_of_ties(spec: ResolvedSpec, table: str, place: str) -> None:
    """An event's list holds rows of its own time. A tie's time is the cut-off, so only its own rows are safe."""
    for source in spec.sources_of(labels=False):
        if source.table != table or source.view is not None or source.windowed:
            continue
        for column in source.columns:
            if _lists_rows_of_others(spec.schema, table, column):
                raise option_error(
                    source.place,
                    f"under `{place}`, this list would show rows of the sample's own time, and perhaps its own row. "
                    "Give those rows an input of their own, or use an aggregate.",
                )


def _lists_rows_of_others(schema: Schema, table: str, column: str) -> bool:
    """Say whether a column lists timed rows by anything but the key of its own row, as an order's lines are listed."""
    for name in schema.stored_in(table, column):
        hops = schema.route(table, name).hops
        for position, hop in enumerate(hops):
            is_by_own_key = position == 0 and schema.ends(hop)[0] == schema.key_of(table)
            if hop.link.many and not is_by_own_key and any(later.is_timed for later in hops[position:]):
                return True
    return False
