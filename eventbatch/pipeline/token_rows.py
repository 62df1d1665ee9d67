"""`Fitted.to_rows`: a table of events from sequences of ids, such as a model has sampled."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eventbatch.backend.special_ids import FIRST_ID, IGNORE, MISSING, UNKNOWN
from eventbatch.encode.encodings import Buckets, Gap
from eventbatch.encode.encodings.base import IdEncoder
from eventbatch.encode.encodings.tuples import TupleEncoder
from eventbatch.encode.fields import Field
from eventbatch.encode.state import FittedState
from eventbatch.errors import EventbatchError, choices
from eventbatch.features.inputs import Composite
from eventbatch.features.inputs.fields import used_as
from eventbatch.features.inputs.streams import Stream
from eventbatch.pipeline.token_parsing import FieldPattern, Grammar, ParsedRow
from eventbatch.pipeline.token_values import FieldDecoder, RowDecoder
from eventbatch.read.clock import Clock
from eventbatch.read.types import ARROW_ERRORS
from eventbatch.spec.resolved import ResolvedSpec

_OWN_COLUMNS = ("sequence", "position", "table", "time", "problem")


@dataclass
class _Event:
    sequence: int
    position: int
    problem: str | None
    table: int | None = None
    values: list[object] = field(default_factory=list)
    elapsed: int | None = None
    """The time since the sequence's start, on the clock, if it is known."""


class StreamReader:
    """Reads the ids of one input of kind `tokens` or `composite`."""

    def __init__(self, name: str, spec: ResolvedSpec, state: FittedState, clock: Clock) -> None:
        streams = {key: part for key, part in spec.inputs.items() if isinstance(part, Stream) and part.events}
        name = spec.owner_of(name)
        if name not in streams:
            raise EventbatchError(f"{name!r} is no input with one stream of `events` {choices(name, streams)}")
        options, tokens = streams[name], used_as("tokens", spec.fields[name])
        assert tokens[0].space
        self._clock = clock
        self._space = state.spaces[tokens[0].space.key]

        def decoder_of(own: Field) -> FieldDecoder:
            is_list = own.encoding.gives_pieces or state.shapes.get(own.place, "value") != "value"
            return FieldDecoder(own, cast(IdEncoder, state.encoders[own.key]), is_list)

        self._gap = decoder_of(tokens[0]) if options.gap_token else None
        self._tuples = tokens[-1] if isinstance(options, Composite) else None
        self._tuple_encoder = cast(TupleEncoder, state.encoders[tokens[-1].key]) if self._tuples else None
        columns = used_as("members", spec.fields[name]) or tokens
        self._tables = [
            RowDecoder(table, [decoder_of(own) for own in columns if own.table == table]) for table in options.events
        ]

        has_groups = any(spec.tables[table].group for table in options.events)
        markers = options.markers.as_ids({role: self._space.role_id(role) for role in options.markers.roles})
        gap_ids = self._ids(tokens[0]) if self._gap else range(0)
        self._grammar = Grammar(self._patterns(options), markers, gap_ids, has_groups)

        # Each row of a group repeats its event's gap, and nothing says which rows are one event.
        gap_fields = [_gap_field(table) for table in self._tables]
        self._gap_fields = None if has_groups or None in gap_fields else cast(list[int], gap_fields)

    def _ids(self, own: Field) -> range:
        return self._space.ranges[own.key]

    def _patterns(self, options: Stream) -> list[list[FieldPattern]]:
        if self._tuples:
            return [[FieldPattern(self._ids(self._tuples))]]
        return [
            [
                FieldPattern(self._ids(each.field), options.missing == "omit" or each.is_list, each.is_list)
                for each in table.fields
            ]
            for table in self._tables
        ]

    def read(self, ids: Any, start: Any) -> pa.Table:
        sequences = _as_sequences(ids, self._space.size)
        events = [event for number, sequence in enumerate(sequences) for event in self._events(number, sequence)]
        columns = {
            "sequence": pa.array([event.sequence for event in events], pa.int64()),
            "position": pa.array([event.position for event in events], pa.int64()),
            "table": pa.array([self._table_name(event) for event in events], pa.string()),
        }
        if self._gap or self._gap_fields:
            columns["time"] = self._times(events, start, len(sequences))
        elif start is not None:
            raise EventbatchError("start: these tokens do not say when events happen. Give the input a `gap_token`.")
        columns |= self._value_columns(events)
        return pa.table(columns | {"problem": pa.array([event.problem for event in events], pa.string())})

    def _table_name(self, event: _Event) -> str | None:
        return None if event.table is None else self._tables[event.table].table

    def _events(self, number: int, ids: Sequence[int]) -> Iterator[_Event]:
        elapsed: int | None = 0
        for index, row in enumerate(self._grammar.parse(ids)):
            event = self._event(number, row)
            gap = self._gap_before(row, event, is_first=index == 0)
            elapsed = None if gap is None or elapsed is None else elapsed + gap
            event.elapsed = elapsed
            yield event

    def _event(self, sequence: int, row: ParsedRow) -> _Event:
        if row.table is None:
            return _Event(sequence, row.start, row.problem)
        table, ids_by_field = self._own_ids(row.table, row.ids)
        if table is None:
            return _Event(sequence, row.start, "an unknown tuple, of any of the tables")
        values = self._tables[table].values(ids_by_field)
        if values is None:
            return _Event(sequence, row.start, "a bucket that the row's group does not have")
        return _Event(sequence, row.start, None, table, values)

    def _own_ids(self, table: int, ids: Sequence[tuple[int, int]]) -> tuple[int | None, list[list[int]]]:
        """Return a row's table, and each field's ids as if it had a space of its own."""
        if self._tuples and self._tuple_encoder:
            ((_, number),) = ids
            if number in (UNKNOWN, MISSING):
                return (0 if len(self._tables) == 1 else None), [[UNKNOWN] for _ in self._tables[0].fields]
            table, *members = self._tuple_encoder.tuples[self._ids(self._tuples).index(number)].tolist()
            return table, [[member] for member in members[: len(self._tables[table].fields)]]

        decoders = self._tables[table].fields
        ids_by_field: list[list[int]] = [[] for _ in decoders]
        for position, number in ids:
            shift = 0 if number in (UNKNOWN, MISSING) else FIRST_ID - self._ids(decoders[position].field).start
            ids_by_field[position].append(number + shift)
        return table, ids_by_field

    def _gap_before(self, row: ParsedRow, event: _Event, *, is_first: bool) -> int | None:
        """Return the time since the row before, on the clock, or None if the tokens do not say."""
        if self._gap:
            if row.gap is None:
                return 0
            decoder = self._gap
            gap = decoder.value([FIRST_ID + self._ids(decoder.field).index(row.gap)])
        elif self._gap_fields and event.table is not None:
            position = self._gap_fields[event.table]
            decoder, gap = self._tables[event.table].fields[position], event.values[position]
            if gap is None and is_first:
                return 0
        else:
            return None
        assert decoder.field.time_delta
        return None if gap is None else round(cast(float, gap) * decoder.field.time_delta.unit_on(self._clock))

    def _times(self, events: Sequence[_Event], start: Any, sequence_count: int) -> pa.Array:
        counts_ticks = self._clock == "ticks"
        try:
            elapsed = pa.array([event.elapsed for event in events], pa.int64())
            if start is None:
                return elapsed if counts_ticks else elapsed.cast(pa.duration(self._clock))
            starts = start.tolist() if hasattr(start, "tolist") else start
            starts = starts if isinstance(starts, list | tuple | pa.Array) else [starts] * sequence_count
            if len(starts) != sequence_count:
                raise EventbatchError(f"start: has {len(starts)} times for {sequence_count} sequences. Give one each.")
            kind = pa.int64() if counts_ticks else pa.timestamp(self._clock, "UTC")
            own_starts = pa.array(starts).cast(kind).take(pa.array([event.sequence for event in events], pa.int64()))
            return pc.add_checked(own_starts.cast(pa.int64()), elapsed).cast(kind)
        except (*ARROW_ERRORS, OverflowError) as error:
            raise EventbatchError(
                f"start: expected datetimes, or numbers as in a batch's `cutoff`, with room for the gaps ({error})."
            ) from error

    def _value_columns(self, events: Sequence[_Event]) -> dict[str, pa.Array]:
        """A column has its field's name, or `table.field` where that name is taken."""
        uses = Counter([*_OWN_COLUMNS, *(each.field.name for table in self._tables for each in table.fields)])
        columns = {}
        for number, table in enumerate(self._tables):
            for position, decoder in enumerate(table.fields):
                name = decoder.field.name if uses[decoder.field.name] == 1 else f"{table.table}.{decoder.field.name}"
                values = pa.array([event.values[position] if event.table == number else None for event in events])
                columns[name] = values if decoder.type is None else values.cast(decoder.type, safe=False)
        return columns


def _gap_field(table: RowDecoder) -> int | None:
    """Find the table's field that has each row's gap in buckets."""
    for position, decoder in enumerate(table.fields):
        if isinstance(decoder.field.time_delta, Gap) and isinstance(decoder.field.encoding, Buckets):
            return position
    return None


def _as_sequences(ids: Any, id_count: int) -> list[list[int]]:
    """Take one sequence or several, as a tensor, an array or lists of any lengths."""
    rows = ids.tolist() if hasattr(ids, "tolist") else ids
    if not isinstance(rows, list | tuple):
        raise EventbatchError(f"ids: expected one sequence of ids or several, got {ids!r:.60}.")
    if rows and np.isscalar(rows[0]):
        rows = [rows]
    sequences = [row.tolist() if hasattr(row, "tolist") else row for row in rows]
    for sequence in sequences:
        for number in sequence if isinstance(sequence, list | tuple) else [None]:
            if not isinstance(number, int | np.integer) or isinstance(number, bool):
                raise EventbatchError("ids: expected integers, of shape [length] or [sequences, length].")
            if not 0 <= number < id_count and number != IGNORE:
                raise EventbatchError(f"ids: there is no id {number}: ids run from 0 to {id_count - 1}.")
    return [list(map(int, sequence)) for sequence in sequences]
