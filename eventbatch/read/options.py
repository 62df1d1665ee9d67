"""The parts of a spec that say where rows come from."""

import codecs
import os
import re
import zoneinfo
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pydantic

from eventbatch.options import Count, Integer, Natural, Options, option_error
from eventbatch.read.files import is_url

_LATER_OPTIONS = {"version", "escape", "pad_rows"}
"""Release 0.1.0 lacks these."""

TypeName = Literal["text", "integer", "float", "boolean"]


def _path_or_url(value: object) -> Path | str:
    if not isinstance(value, str | os.PathLike) or re.search("[\0\ud800-\udc7f\udd00-\udfff]", str(value)):
        raise ValueError(f"expected a path or a URL, got {value!r:.60}.")
    return str(value) if is_url(value) else Path(value)


Location = Annotated[
    Any,
    pydantic.PlainValidator(_path_or_url, json_schema_input_type=str),
    pydantic.PlainSerializer(str, when_used="json-unless-none"),
]
"""A `Path`, or a URL as text, since `Path` would merge its slashes."""


class FileOptions(Options):
    """Where rows are, and how their files are written. What is left out is worked out from each file."""

    path: Location | None = None
    """This is the file, folder, glob or fsspec URL to read.

    In a spec's file, it is relative to that file. Leave it out where `prepare` is given a frame.
    """
    storage_options: dict[str, pydantic.JsonValue] = pydantic.Field(default_factory=dict, repr=False)
    """These options, such as credentials, are passed to the fsspec file system of the URL."""
    version: Natural | None = None
    """This version of a Delta table is read. By default the latest is."""
    format: Literal["parquet", "csv", "jsonl", "arrow"] | None = None
    """This names the files' format, where neither their first bytes nor their names show it."""
    types: dict[str, TypeName] = pydantic.Field(default_factory=dict)
    """This declares the types of columns, where the file's own or the inferred ones will not do.

    For a column of lists, give the type of the items.
    """
    null_spellings: tuple[str, ...] | dict[str, tuple[str, ...]] = ()
    """These values are read as missing. Give one list for all columns, or lists by column."""
    text_encoding: str | None = None
    """A text file is decoded with this Python codec, such as `cp1252`.

    By default the codec is worked out from the file.
    """
    separator: str | None = None
    """This ASCII character, or `tab`, stands between the cells of a CSV file.

    By default it is found from the first lines.
    """
    quoted: bool = True
    """If false, no CSV value is in quotes, and a quote is a character like any other."""
    escape: Literal["\\"] | None = None
    """This character stands before a quote inside a quoted CSV value, as Spark and MySQL write it."""
    pad_rows: bool = False
    """If true, a CSV row may lack its last cells, which are then missing."""
    decimal_mark: Literal[".", ","] | None = None
    """This mark stands before the decimals of a number that is written as text.

    The other mark may then group thousands.
    """
    header_row: Count | None = None
    """This line of a CSV file, counted from 1, names the columns. By default it is found from the first lines."""
    footer_rows: Annotated[Integer, pydantic.Field(ge=0, le=1000)] | None = None
    """This many lines at the end of a CSV file are left out as totals or notes. Blank lines do not count."""

    def with_path(self, change: Callable[[Path], Path | None] | None) -> Self:
        """Change a local path, and leave a URL alone. With no `change`, forget where the rows are."""
        if change is None:
            return self.model_copy(update={"path": None, "storage_options": {}, "version": None})
        return self.model_copy(update={"path": change(self.path)}) if isinstance(self.path, Path) else self

    def cache_key(self, keys: set[str] | None = None) -> dict[str, Any]:
        """Return the options, or those among `keys`, that decide what a given file is read as.

        Where the files are does not matter, and `storage_options` may hold secrets. A later option counts only where it
        is set, so that what earlier releases cached is still found.
        """
        without_path = self.with_path(None)
        options = without_path.model_dump(mode="json", include=keys, exclude=_LATER_OPTIONS)
        return options | without_path.model_dump(mode="json", include=_LATER_OPTIONS, exclude_defaults=True)

    @pydantic.model_validator(mode="after")
    def _check_escape(self) -> Self:
        if self.escape and not self.quoted:
            raise option_error("escape", "applies inside quotes, and `quoted` is false. Remove one of them.")
        return self

    @pydantic.field_validator("text_encoding")
    @classmethod
    def _check_encoding(cls, name: str | None) -> str | None:
        if name is None:
            return None
        try:
            # This fails for codecs that are not for text, such as `base64`.
            "".encode(name).decode(name)
            return codecs.lookup(name).name
        except (LookupError, ValueError):
            raise ValueError(f"unknown encoding {name!r}. Use a name like utf-8, cp1252 or shift_jis.") from None

    @pydantic.field_validator("separator")
    @classmethod
    def _check_separator(cls, separator: str | None) -> str | None:
        separator = "\t" if separator in ("tab", "\\t") else separator
        if separator is not None and (len(separator) != 1 or not separator.isascii() or separator in '"\r\n\0'):
            raise ValueError(f"expected one ASCII character, such as ';', or `tab`, got {separator!r:.60}.")
        return separator


class SourceOptions(FileOptions):
    """What a table and the samples have in common."""

    time: str | None = None
    """This column holds each row's time. For samples, that time is the cut-off."""
    time_unit: Literal["s", "ms", "us", "ns", "ticks"] | None = None
    """A `time` column of numbers counts this unit since 1970. With `ticks`, it counts steps that name no date."""
    time_format: str | None = None
    """Times that are not written in ISO 8601 are read with this `strptime` format, such as `%d/%m/%y`."""
    timezone: str | None = None
    """Times that name no zone are in this one, such as `Europe/Paris`. By default they are in UTC."""
    ambiguous: Literal["earlier", "later"] | None = None
    """This chooses the reading of a local time that a clock change repeats or skips.

    Without it, such a time is an error.
    """

    @pydantic.field_validator("timezone")
    @classmethod
    def _check_zone(cls, name: str | None) -> str | None:
        try:
            return name if name is None else zoneinfo.ZoneInfo(name).key
        except (KeyError, ValueError, OSError):
            raise ValueError(f"unknown zone {name!r}. Use a name like UTC or Europe/Paris.") from None

    @pydantic.model_validator(mode="after")
    def _check_time(self) -> Self:
        given = [key for key in ("time_unit", "time_format", "timezone") if getattr(self, key) is not None]
        if given and self.time is None:
            raise option_error(given[0], "there is no `time` column for it to describe. Add one, or remove this key.")
        if self.ambiguous and self.timezone is None:
            raise option_error("ambiguous", "applies only with a `timezone`. Add one, or remove this key.")
        if self.time_unit and len(given) > 1:
            raise option_error(
                given[1], "does not go with `time_unit`, which counts from 1970 in UTC. Remove one of them."
            )
        return self
