"""The ids of a history's tokens.

Most ids are stored. Those of ages, gaps and values as of the cut-off depend on the sample, so the backend computes them
for each batch. The store holds a placeholder for such a token: the id `-1 - n` stands for the nth of `computed_ids`.
"""

from collections.abc import Callable, Sequence

import numpy as np

from eventbatch.backend.array_types import Array
from eventbatch.backend.sources import Source
from eventbatch.backend.special_ids import MISSING
from eventbatch.encode.encodings.base import Encoded
from eventbatch.encode.fields import Field
from eventbatch.encode.transform import Encoders
from eventbatch.errors import EventbatchError
from eventbatch.features.histories.event_outputs import versioned_source
from eventbatch.features.histories.item_order import GapTokenOrder, ItemColumn, ItemOrder
from eventbatch.features.histories.missing_values import MissingPolicy, check_none_missing, tokens_of_rows
from eventbatch.features.histories.selection import SelectedTokens, Selection
from eventbatch.features.histories.time_deltas import history_time_delta
from eventbatch.features.histories.timeline import Timeline


def select_tokens(
    timeline: Timeline,
    fields_by_table: Sequence[Sequence[Field]],
    encode: Callable[[Field, str | None], Encoded],
    encoders: Encoders,
    *,
    missing: MissingPolicy,
    max_event_tokens: int | None,
    keeps_last: bool,
) -> SelectedTokens:
    """Give each event the tokens of its table's fields. `encode` takes a field and the name of a table."""
    backend = encoders.backend
    columns = []
    fields = []
    ids_by_column = []
    placeholder = -1
    for table_number, events in enumerate(timeline.tables):
        for field in fields_by_table[table_number]:
            if missing != "emit" and encoders.has_versions(field):
                raise EventbatchError(f"{field.place}: a value as of the cut-off needs `missing: emit`.")
            if encoders.depends_on_sample(field):
                ids, offsets = backend.xp.full(events.row_count, placeholder, np.int32), None
                placeholder -= 1
            else:
                if missing == "error":
                    check_none_missing(field, encoders)
                ids, offsets = tokens_of_rows(encode(field, events.table), missing, backend)
            columns.append(ItemColumn(table_number, len(ids), offsets))
            fields.append(field)
            ids_by_column.append(ids)
    order = ItemOrder(timeline, columns, max_event_tokens, keeps_last=keeps_last)
    return SelectedTokens(order, fields, ids_by_column)


def with_gap_tokens(
    tokens: SelectedTokens, field: Field, timeline: Timeline, least_gap: int, encoders: Encoders
) -> SelectedTokens:
    """Put a gap token before each event's own tokens. Which of them a history shows is settled for each batch."""
    placeholder = -1 - sum(map(encoders.depends_on_sample, tokens.fields))
    ids = encoders.backend.xp.full(len(timeline), placeholder, np.int32)
    order = GapTokenOrder(tokens.order, timeline, least_gap)
    return SelectedTokens(order, [*tokens.fields, field], [*tokens.ids, ids])


def stored_ids(tokens: SelectedTokens, encoders: Encoders) -> Array:
    """Return the ids of all tokens in the order of the timeline, each in its field's block of the id space."""
    shifted = [encoders.shifted(field, ids) for field, ids in zip(tokens.fields, tokens.ids, strict=True)]
    return tokens.order.arrange(shifted)


def computed_ids(selection: Selection, encoders: Encoders) -> tuple[Source, ...]:
    """Return the sources of the ids that depend on the sample, in the order of their placeholders."""
    assert selection.tokens is not None
    sources: list[Source] = []
    for field in selection.tokens.fields:
        if field.time_delta:
            source, _ = history_time_delta(field, selection, encoders)
            sources.append(source)
        elif encoders.has_versions(field):
            sources.append(_versioned_ids(field, selection.timeline, encoders))
    return tuple(sources)


def _versioned_ids(field: Field, timeline: Timeline, encoders: Encoders) -> Source:
    ids = encoders.final(field, field.table).values  # [versions + 1]
    by_table = []
    for events in timeline.tables:
        if events.table == field.table:
            by_table.append(ids)
        else:
            by_table.append(encoders.backend.xp.full(events.row_count, MISSING, np.int32))
    return versioned_source(field, by_table, MISSING, timeline, encoders)
