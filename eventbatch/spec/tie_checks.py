"""Check `earlier_ties` and `one_sequence`, under which a history holds rows of its sample's own time."""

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
