"""Open the tables' sources, and collect which columns each must read, counting those that links lead to."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from eventbatch.backend.columns import Column, Lists
from eventbatch.backend.protocol import Backend
from eventbatch.errors import EventbatchError
from eventbatch.join.database import SAMPLES
from eventbatch.join.derived_columns import without_rows
from eventbatch.join.expressions.written import parsed
from eventbatch.join.precision import Precisions
from eventbatch.join.schema import Hop, Schema, place_of
from eventbatch.join.table_options import Table
from eventbatch.read.errors import BadValueError
from eventbatch.read.keys import read_keys
from eventbatch.read.source import Source
from eventbatch.read.times import read_times


class TableReader:
    """One table's source, and what is wanted of it. Opening it reads only the headers of its files.

    To want `link.column` of one reader is to want the link's keys at both ends, and `column` of the other reader.
    """

    def __init__(
        self, name: str | None, schema: Schema, frame: object | None, readers: dict[str | None, "TableReader"]
    ) -> None:
        self.name = name
        self.schema = schema
        self.options = schema.options[name]
        self.key = schema.key_of(name)
        self.source = Source(place_of(name), self.options, frame)
        self._readers = readers

        self.named: dict[str, str] = {}
        """The columns that are wanted, linked ones included, each with the first place in the spec that names it."""
        self.derived: dict[str, str] = {}
        """Its derived columns that are wanted and that read no other table, each with the first place that asks."""
        self.derived_in_use: set[tuple[str | None, str]] = set()
        """Each derived column, as (table, column), that any of its wanted columns is or reads."""
        self.followed: set[str] = set()
        """The links that are wanted."""
        self.needs: set[str] = set()
        """The tables that those links lead to."""
        self.is_used = False
        """Whether the spec uses the table directly, and not only through links."""
        self.is_joined = False
        """Whether the table is joined to the samples' entities."""

    def want_structure(self) -> None:
        """Ask for the key, entity, times and filter, and check that all links' columns exist.

        These may lie in other tables, so call this once every reader is open.
        """
        place = self.source.place
        for column in self.key:
            self._want_own(column, f"{place}.key")
        for column in self.options.min_rows if isinstance(self.options, Table) else ():
            self._want_own(column, f"{place}.min_rows")
        for key, name in self.schema.structure(self.name):
            self._want_route(name, f"{place}.{key}")
        for link in self.options.links:
            for reader, column, link_place in self._link_columns(self.schema.hop(self.name, link)):
                if column not in reader.options.derive:
                    reader.source.check(column, link_place)
        for name, text in self.options.derive.items():
            for read, within in parsed(text).names.items():
                route = self.schema.route(self.name, read)
                if self.schema.expression(self.name, read) is None:
                    self._readers[route.table].source.check(route.column, f"{place}.derive.{name}: {within}")

    def want(self, name: str, place: str) -> None:
        """Ask for a column, which may be `link.column`, so that `WholeTable.columns` has it."""
        self._want_route(name, place)
        self.named.setdefault(name, place)

    def want_link(self, name: str) -> None:
        """Ask for the columns at both ends of a link, so that `WholeTable.link` can follow it."""
        hop = self.schema.hop(self.name, name)
        self.needs.add(hop.link.table)
        self.followed.add(name)
        for reader, column, place in self._link_columns(hop):
            reader._want_own(column, place)  # noqa: SLF001

    def use(self, *, joined: bool) -> None:
        """Have the table read. With `joined`, also have it joined to the samples' entities, if it has entities."""
        self.is_used = True
        if joined and isinstance(self.options, Table) and self.options.entity_column is not None:
            self.is_joined = True
            for column in self.options.sample_key or ():
                samples = self._readers[SAMPLES]
                if column != samples.options.entity:
                    samples.want(column, f"{self.source.place}.sample_key")

    def close(self) -> None:
        """Make the readers that were opened together forget each other, once nothing more is wanted of them.

        They refer to each other, which would keep their frames in memory until a garbage collection.
        """
        self._readers.clear()

    def _want_route(self, name: str, place: str) -> None:
        route = self.schema.route(self.name, name)
        for hop in route.hops:
            self._readers[hop.table].want_link(hop.name)
        if self.schema.is_derived_through_links(self.name, name):
            self._want_what_is_read(name, place)
        else:
            self._readers[route.table]._want_own(route.column, place)  # noqa: SLF001

    def _want_own(self, column: str, place: str) -> None:
        """Ask for a column that is stored in this table, or derived from such columns alone."""
        if self.schema.expression(self.name, column) is not None:
            self.derived.setdefault(column, place)
            self._want_what_is_read(column, place)
            return
        try:
            self.source.want(column, place)
        except EventbatchError as error:
            prefix, dot, _ = column.partition(".")
            if dot and prefix in self.source.names:
                error.args = (f"{error} To follow {prefix!r} to another table, add it to {self.source.place}.links.",)
            elif self.options.derive:
                error.args = (f"{error} Its derived columns are: {', '.join(self.options.derive):.200}.",)
            raise

    def _want_what_is_read(self, name: str, place: str) -> None:
        """Ask for the stored columns that a derived one is made of, and for the links to them."""
        schema = self.schema
        for hop in schema.hops(self.name, name):
            self._readers[hop.table].want_link(hop.name)
        for derived in schema.lineage(self.name, name):
            expression = schema.expression(self.name, derived)
            if expression is None:
                continue
            end = schema.route(self.name, derived)
            self.derived_in_use.add((end.table, end.column))
            for read, within in expression.names.items():
                route = schema.route(self.name, schema.links_in(self.name, derived) + read)
                holder = self._readers[route.table]
                if route.column not in holder.options.derive:
                    asked_at = schema.place_of_derived(self.name, derived) or place
                    holder._want_own(route.column, f"{asked_at}: {within}")  # noqa: SLF001
                    holder.source.read_by_expressions.add(route.column)

    def _link_columns(self, hop: Hop) -> Iterator[tuple["TableReader", str, str]]:
        """Yield the reader, the name and the place in the spec of each column that a link compares."""
        own_columns, target_columns = self.schema.ends(hop)
        for column in own_columns:
            yield self, column, hop.place
        target_place = f"{hop.place}.many" if hop.link.many else f"tables.{hop.link.table}.key"
        for column in target_columns:
            yield self._readers[hop.link.table], column, target_place


Readers = dict[str | None, TableReader]


def open_readers(schema: Schema, frames: Mapping[str | None, object]) -> Readers:
    """Open every declared table, and the samples. A table that has a frame in `frames` reads that, and no file."""
    readers: Readers = {}
    for name in schema.options:
        readers[name] = TableReader(name, schema, frames.get(name), readers)
    for reader in readers.values():
        reader.want_structure()
    return readers


def in_use(readers: Readers) -> Readers:
    """Return the readers of the tables that are used, and of all that their wanted links lead to."""
    reached: set[str | None] = set()
    pending = [name for name, reader in readers.items() if reader.is_used]
    while pending:
        name = pending.pop()
        if name not in reached:
            reached.add(name)
            pending.extend(readers[name].needs)
    return {name: reader for name, reader in readers.items() if name in reached}


@contextmanager
def naming_files(readers: Readers) -> Iterator[None]:
    """Add the file's name to an error about a value. The later stages that raise it know only tables and columns."""
    try:
        yield
    except BadValueError as error:
        table, name = error.origin or (None, "")
        if table in readers and name in readers[table].named:
            route = readers[table].schema.route(table, name)
            file = readers[route.table].source.holder(route.column, error.value)
            if file:
                error.args = (str(error).replace(f"column {name!r}", f"{file}: column {name!r}", 1),)
        raise


def read_heads(readers: Readers, fitted: Precisions, backend: Backend) -> dict[str | None, dict[str, Column | Lists]]:
    """Return the first few values of each wanted column, after checking that keys and times can be read.

    No link is followed. A linked column gets the first values of the table that has it, which show its type. A derived
    column gets its type, and no values. `fitted` has the types that expressions were fitted with.
    """
    stored = {name: reader.source.head(backend) for name, reader in readers.items()}
    heads = {name: dict(columns) for name, columns in stored.items()}
    for name, reader in readers.items():
        wanted = {column: f"{reader.source.place}.{key}" for key, column in reader.schema.structure(name)}
        wanted |= reader.named | reader.derived
        derived = {column: place for column, place in wanted.items() if reader.schema.expression(name, column)}
        for column in [column for column in derived if reader.schema.is_list_of_derived(name, column)]:
            route = reader.schema.route(name, column)
            items = without_rows(
                {route.column: derived.pop(column)}, reader.schema, route.table, stored, fitted, backend
            )
            heads[name][column] = items[route.column]
        heads[name] |= without_rows(derived, reader.schema, name, stored, fitted, backend)
        _check_entity_and_time(reader, heads[name], backend)
    for name, reader in readers.items():
        routes = {column: reader.schema.route(name, column) for column in reader.named if column not in heads[name]}
        heads[name] |= {column: heads[route.table][route.column] for column, route in routes.items()}
    return heads


def _check_entity_and_time(reader: TableReader, head: Mapping[str, Column | Lists], backend: Backend) -> None:
    """Read the table's entity and time from its first rows, unless they lie behind links."""
    options = reader.options
    source = reader.source
    option = "key" if options.entity is None else "entity"
    for entity in options.entity_columns if reader.is_joined or options.entity is not None else ():
        if entity in head:
            with source.at(entity, f"{source.place}.{option}"):
                read_keys(head[entity], backend)
    if options.time is not None and options.time in head:
        with source.at(options.time, f"{source.place}.time"):
            read_times(head[options.time], options, backend)
