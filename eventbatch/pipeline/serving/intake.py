"""Take one table's rows from some requests, in whatever form each gives them, and make a source of them."""

import os
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain, groupby
from typing import Any

import pyarrow as pa

from eventbatch.backend.columns import Column, Lists, is_plain
from eventbatch.backend.protocol import Backend
from eventbatch.encode.conversion import values_of
from eventbatch.errors import EventbatchError, at, choices, suggestion
from eventbatch.log_once import LogOnce
from eventbatch.pipeline.serving import records
from eventbatch.pipeline.serving.plan import Plan
from eventbatch.read import types
from eventbatch.read.arrow import FEW_ROWS, TEXT, few_to_device, is_untyped, to_device
from eventbatch.read.as_trained import as_trained, combine_as_trained
from eventbatch.read.declared import Declared
from eventbatch.read.errors import reading
from eventbatch.read.frames import open_frame
from eventbatch.read.source import Source
from eventbatch.read.table_slice import TableSlice

_KEY_SETS_KEPT = 256


def opened(rows: object) -> Any:
    """Return rows that can be read twice: records, an Arrow table, a path or a `Fragment`."""
    if isinstance(rows, pa.Table):
        return rows if rows.num_columns else []
    if isinstance(rows, str | os.PathLike) or records.are_records(rows):
        return rows
    fragment = open_frame(rows)
    return fragment if fragment.names else []


def names_in(rows: Any) -> list[str]:
    """List the columns of opened rows. Those of a file are not looked up."""
    if isinstance(rows, pa.Table):
        return list(rows.schema.names)
    if isinstance(rows, list | tuple):
        return sorted(records.keys_of(rows))
    return [] if isinstance(rows, str | os.PathLike) else list(rows.names)


class Intake:
    """What one table's requests share. All tables of a state share one `log`."""

    def __init__(self, plan: Plan, table: str | None, log: LogOnce) -> None:
        self._plan, self._table, self._log = plan, table, log
        self.planned = plan.readers[table].source
        self.place = self.planned.place
        self.options = plan.readers[table].options
        self._names = plan.columns[table]
        self._wanted = self.planned.places
        self._trained = plan.trained[table]
        self._declared = {name: Declared.of(name, self.options) for name in self._wanted}
        self._spellings = lru_cache(_KEY_SETS_KEPT)(self._find_spellings)
        # A service gives the same types again and again, so what follows from the latest ones is kept.
        self._plain_schema: pa.Schema | None = None
        self._latest_direct: tuple[pa.Schema, list[tuple[str, int, bool]]] = pa.schema([]), []

    def pieces(self, given: Sequence[Any]) -> tuple[list[pa.Table], list[int]]:
        """Return the opened rows of all requests as a few Arrow tables, and the number of rows of each request."""
        pieces: list[pa.Table] = []
        sizes: list[int] = []
        for spellings, run in groupby(given, self._spellings_in):
            requests = list(run)
            if spellings is not None:
                # Converting a column has a fixed cost, so the records of neighbouring requests are converted together.
                pieces.append(self._of_records(list(chain.from_iterable(requests)), spellings))
                sizes += map(len, requests)
                continue
            for rows in requests:
                tables = self._of_frame(rows)
                pieces += tables
                sizes.append(sum(map(len, tables)))
        return list(_joined_where_alike([piece for piece in pieces if len(piece)])), sizes

    def _spellings_in(self, rows: Any) -> dict[str, str] | None:
        if not isinstance(rows, list | tuple):
            return None
        return self._spellings(records.keys_of(rows)) if rows else dict.fromkeys(self._names, "")

    def _find_spellings(self, keys: frozenset[str]) -> dict[str, str]:
        """Find the key that holds each column. JSON may omit a missing value, but never a row's key or time."""
        with at(self.place):
            spellings = records.spellings_of(self._names, sorted(keys))
        for name, place in self._plan.required[self._table].items():
            if name in self._names and name not in spellings:
                raise EventbatchError(f"{place}: the frame has no column {name!r} {choices(name, sorted(keys))}")
        for name in self._wanted:
            hint = "" if name in spellings else suggestion(name, keys - set(spellings.values()))
            if hint:
                message = "%s: no row has %r, so it is missing in all.%s"
                self._log.warning((self.place, "omitted", name), message, self.place, name, hint)
        return spellings

    def _of_records(self, rows: records.Records, spellings: dict[str, str]) -> pa.Table:
        columns = []
        with at(self.place):
            for name in self._names:
                values, trained = records.values_of(rows, spellings.get(name)), self._trained.get(name)
                empty_is_missing = trained is not None and trained.empty_text != "value"
                columns.append(records.to_array(name, values, empty_is_missing=empty_is_missing))
        return pa.Table.from_arrays(columns, self._names)

    def _of_frame(self, rows: Any) -> list[pa.Table]:
        if isinstance(rows, pa.Table) and self._is_plain(rows.schema):
            return [rows if rows.num_columns == len(self._names) else rows.select(self._names)]
        source = Source(self.place, self.options, rows)
        for name, place in self._wanted.items():
            source.want(name, place)
            if name in self._trained and self._trained[name].type == TEXT:
                source.spell_uuids(name)
        for name in records.spellings_of(self._names, source.names):
            source.check(name, self.place)
        with at(self.place):
            return [_with_columns(table, self._names) for table in source.named_columns()]

    def _is_plain(self, schema: pa.Schema) -> bool:
        """Say whether a table has all columns under their own names, and as types that mean what they store."""
        known = self._plain_schema
        if known is not None and schema.equals(known, check_metadata=True):
            return True
        if any(schema.names.count(name) != 1 for name in self._names):
            return False
        for field in map(schema.field, self._names):
            if field.metadata or not (is_plain(field.type) or field.type in (pa.string(), TEXT)):
                return False
        self._plain_schema = schema
        return True

    def read(self, pieces: Sequence[pa.Table], backend: Backend) -> dict[str, Column | Lists]:
        """Bring the wanted columns to the device, with the types that they had in training."""
        columns: dict[str, Column | Lists] = {}
        if len(pieces) == 1 and len(pieces[0]) <= FEW_ROWS:
            for name, position, is_key in self._as_in_training(pieces[0].schema):
                values = pieces[0].column(position)
                values = values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
                columns[name] = few_to_device(values, backend, as_codes=is_key)
        for name, place in self._wanted.items():
            if name not in columns:
                with reading(f"{place}: column {name!r}"):
                    parts = [self._column(name, piece, backend) for piece in pieces]
                    columns[name] = combine_as_trained(parts, self._trained.get(name), backend)
        return columns

    def _as_in_training(self, schema: pa.Schema) -> list[tuple[str, int, bool]]:
        """List the columns that need no conversion: their names, their positions, and whether they are integer keys."""
        known_schema, columns = self._latest_direct
        if schema.equals(known_schema, check_metadata=True):
            return columns
        columns = []
        for name in self._wanted:
            field, trained, declared = schema.field(name), self._trained.get(name), self._declared[name]
            if trained is None or field.metadata or declared.type or declared.nulls or declared.decimal_mark:
                continue
            is_same_text = field.type in (pa.string(), TEXT) and trained.takes_text_as_it_is
            if is_same_text or (is_plain(field.type) and field.type == trained.type):
                columns.append((name, schema.get_field_index(name), trained.is_key and field.type == pa.int64()))
        self._latest_direct = schema, columns
        return columns

    def _column(self, name: str, piece: pa.Table, backend: Backend) -> Column | Lists:
        untyped = is_untyped(piece.field(name))
        column = to_device(self.planned.values_in(piece, name), backend, untyped=untyped)
        declared, trained = self._declared[name], self._trained.get(name)
        if declared.type or declared.nulls or declared.decimal_mark:
            column = declared.on_device(column, backend, is_written=untyped)
        if trained is None:
            return column
        converted = as_trained(column, trained, declared.decimal_mark, backend)
        if converted is not column:
            self._warn_of_type(name, values_of(column), values_of(converted))
        return converted

    def _warn_of_type(self, name: str, given: Column, converted: Column) -> None:
        """Warn of numbers whose type is not the fitted one. These rows converted exactly, but the next may not."""
        place = self._plan.place_of(self._table, name)
        if place and is_plain(given.type) and given.type != converted.type:
            now, then = types.type_name(given.type), types.type_name(converted.type)
            message = "%s: holds %s, and was fitted on %s. These rows convert exactly."
            self._log.warning((self.place, name, given.type), message, place, now, then)


def _with_columns(table: pa.Table, names: Sequence[str]) -> pa.Table:
    """Select these columns. Metadata that only other requests have is missing here."""
    for name in set(names) - set(table.schema.names):
        table = table.append_column(name, pa.nulls(len(table)))
    return table.select(names)


def _joined_where_alike(pieces: list[pa.Table]) -> Iterator[pa.Table]:
    """Put neighbouring tables that have the same types end to end."""
    first = 0
    for stop in range(1, len(pieces) + 1):
        if stop == len(pieces) or not pieces[stop].schema.equals(pieces[first].schema, check_metadata=True):
            run = pieces[first:stop]
            yield run[0] if len(run) == 1 else pa.concat_tables(run).combine_chunks()
            first = stop


class RequestSource(Source):
    """The planned source of a table, with the rows of some requests. It has opened and checked nothing of its own."""

    def __init__(self, intake: Intake, pieces: Sequence[pa.Table]) -> None:
        vars(self).update(vars(intake.planned))
        self._intake, self._pieces = intake, pieces

    def read(self, backend: Backend) -> dict[str, Column | Lists]:
        return self._intake.read(self._pieces, backend)

    def read_on_host(self, names: list[str]) -> dict[str, pa.ChunkedArray]:
        if not (names and self._pieces):
            return dict.fromkeys(names, pa.chunked_array([], pa.null()))
        return Source(self.place, self._intake.options, TableSlice(tuple(self._pieces), 0)).read_on_host(names)
