"""Read the small Parquet files of a standard's folder, and check the columns of the large ones."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from eventbatch.errors import EventbatchError, choices


class ColumnKind(NamedTuple):
    name: str
    includes: Callable[[pa.DataType], bool]


def is_text(kind: pa.DataType) -> bool:
    if pa.types.is_dictionary(kind):
        kind = kind.value_type
    return kind in (pa.string(), pa.large_string(), pa.string_view())


BOOLEANS = ColumnKind("booleans", pa.types.is_boolean)
INTEGERS = ColumnKind("integers", pa.types.is_integer)
FLOATS = ColumnKind("floats", pa.types.is_floating)
TEXT = ColumnKind("text", is_text)
TIMESTAMPS = ColumnKind("timestamps", pa.types.is_timestamp)


def as_path(path: object, argument: str) -> Path:
    """Return an absolute path, so that a spec keeps working after a change of folder."""
    if not isinstance(path, str | os.PathLike):
        raise EventbatchError(f"{argument}: expected a path, got {path!r:.60}.")
    return Path(path).expanduser().absolute()


@contextmanager
def opened(path: Path) -> Iterator[pq.ParquetFile]:
    if not path.is_file():
        raise EventbatchError(f"there is no file {path}.")
    try:
        with pq.ParquetFile(path) as file:
            yield file
    except (OSError, pa.ArrowException) as error:
        raise EventbatchError(f"{path} cannot be read as Parquet ({error}). Write it again.") from error


def schema_of(path: Path) -> pa.Schema:
    with opened(path) as file:
        return file.schema_arrow


def read_whole(path: Path) -> pa.Table:
    with opened(path) as file:
        return file.read()


def check_has_column(path: Path, schema: pa.Schema, name: str) -> None:
    if name not in schema.names:
        raise EventbatchError(f"{path} has no column {name!r} {choices(name, schema.names)}")


def check_kinds(path: Path, schema: pa.Schema, kinds: Mapping[str, ColumnKind]) -> None:
    """Check the types of those columns that the file has. A column with no values may have the type null."""
    for field in schema:
        kind = kinds.get(field.name)
        if kind and not (kind.includes(field.type) or pa.types.is_null(field.type)):
            raise EventbatchError(f"{path}: column {field.name!r} must hold {kind.name}, and it holds {field.type}.")
