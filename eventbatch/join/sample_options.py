"""The part of a spec that says what a sample is."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pydantic

from eventbatch.errors import choices
from eventbatch.join.splits import AnySplit, LastSplit, Split, SplitInTime
from eventbatch.join.table_options import Linked, Table
from eventbatch.options import Count, Options, option_error
from eventbatch.read import durations
from eventbatch.read.options import Location, SourceOptions
from eventbatch.read.time_literals import Moment

_OF_THE_TABLE = (*SourceOptions.model_fields, "links", "entity")
_GENERATING = ("every", "at", "random", "start", "end")

_RULE: pydantic.TypeAdapter[Split] = pydantic.TypeAdapter(AnySplit)
_DURATION: pydantic.TypeAdapter[int | str] = pydantic.TypeAdapter(durations.Duration)

_Every = Annotated[
    int | str,
    pydantic.PlainValidator(
        lambda value: value if value == "event" else _DURATION.validate_python(value),
        json_schema_input_type=Literal["event"] | int | str,
    ),
    durations.PLAIN,
]


def _check_paths(paths: object) -> object:
    if not isinstance(paths, Mapping):
        return _LOCATION.validate_python(paths)
    if not paths:
        raise ValueError("names no split. Write it as in {train: train.csv, test: test.csv}.")
    return _BY_SPLIT.validate_python(paths)


def _paths_as_text(paths: object) -> object:
    return {split: str(path) for split, path in paths.items()} if isinstance(paths, dict) else str(paths)


_LOCATION: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(Location)
_BY_SPLIT: pydantic.TypeAdapter[dict[str, Any]] = pydantic.TypeAdapter(dict[str, Location])
_Paths = Annotated[
    Any,
    pydantic.PlainValidator(_check_paths, json_schema_input_type=str | dict[str, str]),
    pydantic.PlainSerializer(_paths_as_text, when_used="json-unless-none"),
]


class _Inherited(str):
    """The expression of a column that the samples have from their `table`, and so do not write into their spec."""


class Active(Options):
    """An entity is active at a cut-off if it can see a row of `table` in the `window` before."""

    table: str
    """A row of this table makes its entity active."""
    window: durations.Duration
    """The row must lie within this time before the cut-off."""


class Samples(Linked):
    """A sample is an entity at a cut-off, which is the time up to which it sees the data.

    Samples are the rows of a file of their own, or are made from a `table`, whose path, entity, time, links and derived
    columns they then have. With no cut-off, a sample sees its entity's whole history.
    """

    path: _Paths | None = None
    """This is the file, folder, glob or URL to read, or one for each split.

    In that case, the rows get a column `split` that names theirs.
    """
    entity: str = ""
    """This column says whose each sample is. It is required, unless the samples are made from a `table`."""
    table: str | None = None
    """The samples are made from this table: one for each of its rows, unless `every`, `at` or `random` is given."""
    every: _Every | None = None
    """Each entity gets a cut-off at this interval, from `start` to `end`.

    With `event`, each row of the `table` gives a cut-off.
    """
    at: tuple[Moment, ...] = ()
    """Each entity gets a cut-off at each of these times."""
    random: Count | None = None
    """Each entity gets this many cut-offs, which are drawn anew in each epoch."""
    start: Moment | None = None
    """This is the earliest cut-off that `every` or `random` may give."""
    end: Moment | None = None
    """This is the latest cut-off that `every` or `random` may give."""
    active: Active | None = None
    """A sample is kept only if its entity had a row in a window before the cut-off."""
    offset: durations.Offset | None = None
    """This duration, which may be negative, is added to every cut-off."""
    split: str | AnySplit | None = None
    """This is the column that names each sample's split, such as `train`, or a rule that assigns it."""
    id: str | None = None
    """This column gives each sample's `sample_id` in `batch.metadata`. By default that is its row number."""
    passthrough: tuple[str, ...] = ()
    """These columns reach `batch.metadata["passthrough"]` as they are."""
    earlier_ties: bool | None = None
    """If true, a sample also sees the rows of its own time that come before its own row.

    False keeps them hidden, and silences the warning about them.
    """

    @pydantic.field_validator("offset")
    @classmethod
    def _drop_zero(cls, offset: int | str | None) -> int | str | None:
        return offset or None

    @pydantic.field_validator("split", mode="wrap")
    @classmethod
    def _check_split(cls, split: object, as_column: pydantic.ValidatorFunctionWrapHandler) -> object:
        """A union would report a rule's fault once for each of its members."""
        return _RULE.validate_python(split) if isinstance(split, Mapping | Split) else as_column(split)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _check_source(cls, data: Any) -> Any:
        given = [key for key, value in data.items() if value not in (None, (), [])] if isinstance(data, Mapping) else []
        for key in given:
            if "table" in given and key in _OF_THE_TABLE:
                raise option_error(key, "samples take this from their `table`. Remove it here.")
            if "table" not in given and key in _GENERATING:
                raise option_error(key, "makes samples for the entities of a `table`. Name one, in place of `path`.")
        if "path" in given and isinstance(data["path"], Mapping):
            split = data.get("split") or "split"
            if not isinstance(split, str):
                raise option_error("split", "the files under `path` are the splits. Remove this rule.")
            return {**data, "split": split}
        return data

    @pydantic.model_validator(mode="after")
    def _check_cutoffs(self) -> Self:
        if self.table is None and not self.entity:
            raise option_error("entity", "this key is required, unless the samples are made from a `table`. Add it.")
        if self.every == "event" and (self.at or self.random):
            raise option_error("at" if self.at else "random", "does not go with `every: event`. Remove one of them.")
        if self.at and self.every:
            raise option_error("at", "give `at` or `every`, not both.")
        for key in ("start", "end"):
            if (getattr(self, key) is not None) != (self.is_scheduled and not self.at):
                raise option_error(
                    key, "`start` and `end` go together with `random`, or with a duration under `every`."
                )
        if self.is_scheduled and self.offset:
            raise option_error("offset", "a schedule names its own cut-offs. Move those, and remove this key.")
        if self.random and isinstance(self.split, LastSplit):
            raise option_error("split", "random cut-offs have no last ones. Split them by `time` or by `hash`.")
        if self.table is None:
            _check_time_is_there(self)
        return self

    @pydantic.model_serializer(mode="wrap")
    def _keep_kind(self, dump: pydantic.SerializerFunctionWrapHandler) -> Any:
        """Leave out what is the table's."""
        dumped = dump(self)
        if self.table is None:
            return dumped
        own = {key: value for key, value in dumped.items() if key not in (*_OF_THE_TABLE, "derive")}
        return own | {"derive": self._own_derive} if self._own_derive else own

    @property
    def _own_derive(self) -> dict[str, str]:
        return {name: text for name, text in self.derive.items() if not isinstance(text, _Inherited)}

    @property
    def paths(self) -> list[Any]:
        """The one path, or those of the splits."""
        return list(self.path.values()) if isinstance(self.path, dict) else [self.path]

    def with_path(self, change: Callable[[Path], Path | None] | None) -> Self:
        if change is None or not isinstance(self.path, dict):
            return super().with_path(change)
        paths = {split: change(path) if isinstance(path, Path) else path for split, path in self.path.items()}
        return self.model_copy(update={"path": paths})

    def among(self, tables: Mapping[str, Table]) -> Self:
        """Take from the `table` all that says how its rows are read."""
        if self.table is None:
            return self
        usable = {name: table for name, table in tables.items() if table.entity_column is not None}
        table = usable.get(self.table)
        if table is None:
            raise option_error("table", f"{self.table!r} is no table with entities {choices(self.table, usable)}")
        links = {
            name: link.model_copy(update={"columns": link.columns or table.key}) if link.many else link
            for name, link in table.links.items()
        }
        taken = {key: getattr(table, key) for key in _OF_THE_TABLE} | {"entity": table.entity_column, "links": links}
        for name in self._own_derive.keys() & table.derive.keys():
            raise option_error(f"derive.{name}", f"{self.table!r} derives this column already. Choose another name.")
        taken["derive"] = {name: _Inherited(text) for name, text in table.derive.items()} | self._own_derive
        samples = self.model_copy(update=taken)
        _check_time_is_there(samples)
        return samples

    def for_serving(self) -> Self:
        """Return options under which each row of a request is one sample, in no split."""
        fields = type(self).model_fields
        plain = {
            key: fields[key].default for key in ("split", "where", "table", "active", "earlier_ties", *_GENERATING)
        }
        if self.is_scheduled and self.time is None:
            counts_ticks = isinstance(self.at[0] if self.at else self.start, int)
            plain |= {"time": "cutoff", "time_unit": "ticks" if counts_ticks else None}
        return self.model_copy(update=plain)

    @property
    def entity_columns(self) -> tuple[str, ...]:
        return (self.entity,)

    @property
    def is_scheduled(self) -> bool:
        """Whether the cut-offs come from the spec, and not from rows."""
        return bool(self.at or self.random) or self.every not in (None, "event")

    @property
    def has_cutoffs(self) -> bool:
        return self.time is not None or self.is_scheduled

    @property
    def are_events(self) -> bool:
        """Whether each sample is made of a row of an event table, at that row's time."""
        return self.table is not None and self.time is not None and not self.is_scheduled

    @property
    def are_current_events(self) -> bool:
        return self.are_events and self.every is None

    @property
    def has_sequences(self) -> bool:
        return isinstance(self.split, LastSplit) and self.split.one_sequence

    @property
    def shift(self) -> int:
        """The offset, in microseconds or ticks."""
        return durations.on_clock(self.offset or 0, "us")


def _check_time_is_there(samples: Samples) -> None:
    """Raise an error for an option that needs cut-offs, if the samples have none."""
    if samples.has_cutoffs:
        return
    if samples.offset:
        raise option_error("offset", "there is no `time` column to shift. Add one, or remove this key.")
    needs_time = {"active": samples.active, "every": samples.every, "split": isinstance(samples.split, SplitInTime)}
    for key, is_given in needs_time.items():
        if is_given:
            raise option_error(key, "goes by the samples' cut-offs, and they have no `time`. Add one.")
