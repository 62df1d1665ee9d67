"""The part of a spec that declares a table, and its links to others."""

from typing import Annotated, Literal, Self

import pydantic

from eventbatch.join.expressions.written import Written
from eventbatch.join.where import Where
from eventbatch.options import Count, Integer, Options, option_error
from eventbatch.read.durations import Duration
from eventbatch.read.options import SourceOptions
from eventbatch.read.time_literals import AS_WRITTEN, Date, checked_moment

Names = Annotated[
    tuple[str, ...],
    pydantic.Field(min_length=1),
    pydantic.BeforeValidator(
        lambda names: (names,) if isinstance(names, str | int) else names, json_schema_input_type=str | list[str]
    ),
    pydantic.PlainSerializer(lambda names: names[0] if len(names) == 1 else list(names)),
]
"""One column, or several that make a key together."""

NEEDS_ROLE = "give either `entity` and `time` (a table of events) or `key` (one row for each key)."


class Link(Options):
    """A link is a foreign key. The spec reads a column through it as `link.column`.

    A table's bare name stands for `{table: name}`.
    """

    table: str
    """The link leads to this table."""
    columns: Names | None = None
    """These columns of the linking table hold the other table's key.

    The default is the link's name, or with `many` the linking table's key.
    """
    as_of: Literal["event", "cutoff"] | None = None
    """Where the other table has several versions of a key, this chooses the newest one that was known at the `event`,
    or at the sample's `cutoff`.
    """
    many: Names | None = None
    """These columns of the other table hold the linking table's key. The link then gives a list of rows."""

    @pydantic.model_validator(mode="before")
    @classmethod
    def _spell_out(cls, link: object) -> object:
        return {"table": link} if isinstance(link, str) else link


class Linked(SourceOptions):
    """What a table and the samples have in common, beyond their files."""

    links: dict[str, Link] = pydantic.Field(default_factory=dict)
    """These are the foreign keys, by name. A field reads through one as `link.column`."""
    derive: dict[str, Written] = pydantic.Field(default_factory=dict)
    """This adds columns, by name. Each is computed by an SQL expression over one row."""
    where: Where | None = None
    """Only the rows that meet these conditions are used."""


class Ties(Options):
    """This orders an entity's rows that share a time. With neither key, they keep the order of the source.

    A column's bare name stands for `{column: name}`, and the word `shuffle` for a shuffle.
    """

    column: str | None = None
    """The rows go by this column's values, with missing ones last."""
    shuffle: Integer | None = None
    """The rows go by a hash of this seed and their content. The order is the same in every epoch."""

    @pydantic.model_validator(mode="before")
    @classmethod
    def _spell_out(cls, ties: object) -> object:
        if not isinstance(ties, str):
            return ties
        if ties == "source":
            return {}
        return {"shuffle": 0} if ties == "shuffle" else {"column": ties}

    @pydantic.model_validator(mode="after")
    def _check_one(self) -> Self:
        if self.column is not None and self.shuffle is not None:
            raise option_error("shuffle", "give `column` or `shuffle`, not both.")
        return self


def _moment_or_column(value: object) -> int | str:
    is_column = isinstance(value, str) and "." in value and not value[:1].isdigit()
    return str(value) if is_column else checked_moment(value)


_End = Annotated[int | str, pydantic.PlainValidator(_moment_or_column, json_schema_input_type=int | str), AS_WRITTEN]


class Table(Linked):
    """A table holds events (with `entity` and `time`), one row for each `key`, or rows that links lead to."""

    key: Names | None = None
    """These columns identify a row. In a table with a `time`, later rows of one key are its later versions."""
    entity: str | Annotated[tuple[str, ...], pydantic.Field(min_length=1)] | None = None
    """This column says whose each row is, such as a user's or a patient's.

    With a `sample_key`, it may be several columns.
    """
    sample_key: Names | None = None
    """The table's `entity` is matched with these columns of the samples, and not with the samples' own entity.

    A payment can then see the history of its shop.
    """
    recorded: str | None = None
    """This column says when each row became known, and is written as `time` is.

    No sample sees a row before then. A null means that the row was known at its own time.
    """
    delay: Duration | None = None
    """Each row becomes known this long after its own time."""
    ties: Ties = Ties()
    """This orders an entity's rows that share a time. By default they keep the order of the source."""
    group: str | None = None
    """Rows that share this column's value, their entity and their time are one event, such as the lines of an order."""
    static_rows: bool = False
    """If true, rows with no time describe their entity. Under an input's `entity`, the table then gives those rows."""
    observed_until: _End | None = None
    """The data ends at this time, or for each entity at the time in a keyed table's `table.column`.

    No label reads a later row. The default is the table's latest time.
    """
    min_rows: dict[str, Count] = pydantic.Field(default_factory=dict)
    """For each column named here, a value must occur in this many rows, or its rows are dropped.

    That repeats until no row goes. Rows after a cut-off count too.
    """

    @property
    def observed_column(self) -> tuple[str, str] | None:
        if not isinstance(self.observed_until, str) or isinstance(self.observed_until, Date):
            return None
        table, _, column = self.observed_until.partition(".")
        return table, column

    @pydantic.field_validator("entity", mode="wrap")
    @classmethod
    def _check_entity(cls, names: object, validate: pydantic.ValidatorFunctionWrapHandler) -> object:
        """A union would report a fault once for each of its members."""
        try:
            entity = validate(names)
        except pydantic.ValidationError:
            raise ValueError(f"expected a column, or a list of some, got {names!r:.60}.") from None
        return entity[0] if isinstance(entity, tuple) and len(entity) == 1 else entity

    @pydantic.model_validator(mode="after")
    def _check_role(self) -> Self:
        if self.entity is not None and self.time is None and self.key is None:
            raise ValueError(NEEDS_ROLE)
        if not self.has_events and (self.group is not None or self.ties != Ties()):
            raise option_error("ties" if self.group is None else "group", "applies only to events. Remove it.")
        for key in ("recorded", "delay"):
            if self.time is None and getattr(self, key) is not None:
                raise option_error(key, "makes a row known after its `time`, and this table has none. Add one.")
        return self

    @pydantic.model_validator(mode="after")
    def _check_sample_key(self) -> Self:
        if self.sample_key is None:
            if len(self.entity_columns) > 1:
                raise option_error("entity", "has several columns. Name as many of the samples' under `sample_key`.")
        elif len(self.sample_key) > 1 and not self.has_events:
            raise option_error("sample_key", "only events can have several columns here. Link the samples to it.")
        elif len(self.sample_key) != len(self.entity_columns):
            raise option_error("sample_key", "name as many columns here as under `entity`, in the same order.")
        return self

    @property
    def has_events(self) -> bool:
        return self.entity is not None and self.time is not None

    @property
    def entity_columns(self) -> tuple[str, ...]:
        """A keyed table's key stands for the entity, unless it names another column."""
        if self.entity is None:
            return self.key if self.key is not None and len(self.key) == 1 else ()
        return (self.entity,) if isinstance(self.entity, str) else self.entity

    @property
    def entity_column(self) -> str | None:
        """The first of the `entity_columns`. Only a table with a `sample_key` can have more."""
        return next(iter(self.entity_columns), None)
