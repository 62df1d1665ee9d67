"""Give each file of a table the columns that the spec names, however that file spells or stores them."""

import copy
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa

from eventbatch.backend.columns import Column
from eventbatch.backend.protocol import Backend
from eventbatch.errors import EventbatchError
from eventbatch.read.arrow import TEXT, is_untyped, mark_untyped
from eventbatch.read.errors import reading
from eventbatch.read.extensions import as_meant, is_uuid, uuids_as_text
from eventbatch.read.fragments import Fragment
from eventbatch.read.nested import Part, as_parts
from eventbatch.read.text_files import HEAD_BYTES, TextFragment


def folded(name: str) -> str:
    """Drop what people vary in a name. A sign or an underscore at either end has meaning, and stays.

    >>> folded(" User ID ") == folded("user_id") == folded("userId") != folded("_user_id")
    True
    """
    return re.sub(r"(?<=[^\W_])[\s_-]+(?=[^\W_])", "", unicodedata.normalize("NFKC", name).strip()).casefold()


class NamedFragment(Fragment):
    """A column is the file's own, a part of a nested one, or from a folder such as `year=2024`. Else it is missing."""

    def __init__(self, label: str, fragment: Fragment, partitions: Mapping[str, str | None]) -> None:
        self.label, self._fragment, self._partitions = label, fragment, partitions
        self.is_tiny = fragment.is_tiny
        self.row_group_offsets = fragment.row_group_offsets
        self.spelled_uuids: set[str] = set()
        """The names of the columns whose UUIDs, if they have any, are given as text."""
        self._found: dict[str, str | None] = {}
        self._list_names()

    def _list_names(self) -> None:
        own = set(map(folded, self._fragment.names)) if self._partitions else set()
        self.names = self._fragment.names + [name for name in self._partitions if folded(name) not in own]

    def find(self, name: str) -> str | None:
        """Return this file's spelling of a column's name."""
        if name not in self._found:
            if not self._matches(name):
                self._fragment.search_names(lambda other: folded(other) == folded(name))
                self._list_names()
            matches = self._matches(name)
            if len(matches) > 1:
                spellings = " or ".join(map(repr, dict.fromkeys(matches)))
                raise EventbatchError(f"{self.label} has several columns named {spellings}. Rename all but one.")
            self._found[name] = matches[0] if matches else self._find_part(name)
        return self._found[name]

    def _find_part(self, name: str) -> Part | None:
        for part in as_parts(name):
            columns = [own for own in self._matches(part.column) if own in self._fragment.names]
            if len(columns) == 1:
                part.column = columns[0]
                with reading(self.label):
                    return part if self._has_part(part) else None
        return None

    def _has_part(self, part: Part) -> bool:
        """Where types are not stored, a field may first show far down."""
        fragment = self._fragment
        if fragment.schema is not None:
            return part.is_in(fragment.schema.field(part.column).type)
        if fragment.takes_parts:
            blocks = (table[part] for table in fragment.tables([part], HEAD_BYTES))
            return part.steps[-1].is_optional or any(values.null_count < len(values) for values in blocks)
        if isinstance(fragment, TextFragment):
            return False
        return any(part.is_in(table[part.column].type) for table in fragment.tables([part.column]))

    def _matches(self, name: str) -> list[str]:
        return [own for own in self.names if own == name] or [own for own in self.names if folded(own) == folded(name)]

    def type_of(self, name: str) -> pa.DataType:
        """Return a column's type, as far as it is known with little reading. A text file's columns count as text."""
        found = self.find(name)
        if found is None:
            return pa.null()
        schema = self._fragment.schema
        if schema is not None and found in schema.names:
            return schema.field(found).type
        if isinstance(self._fragment, TextFragment):
            return TEXT
        return self.head([name])[name].type

    def row_groups(self, start: int, stop: int) -> "NamedFragment":
        some = copy.copy(self)
        some._fragment = self._fragment.row_groups(start, stop)  # noqa: SLF001
        return some

    def hint(self, name: str) -> str:
        return self._fragment.hint(name)

    def _stored(self, names: Sequence[str]) -> list[str]:
        """Return the file's spellings of the `names` that it has. If it has none, any one column shows its length."""
        own = self._fragment.names
        stored = []
        for found in map(self.find, names):
            if isinstance(found, Part):
                stored.append(found if self._fragment.takes_parts else found.column)
            elif found is not None and found in own:
                stored.append(found)
        return list(dict.fromkeys(stored)) or own[:1]

    def _renamed(self, table: pa.Table, names: Sequence[str]) -> pa.Table:
        columns, untyped = {}, []
        for name in names:
            found = self.find(name)
            if found is None:
                columns[name] = pa.nulls(len(table))
            elif isinstance(found, Part) and not self._fragment.takes_parts:
                columns[name] = found.of_column(table[found.column])
            elif isinstance(found, Part) or found in self._fragment.names:
                columns[name] = as_meant(table[found], table.field(found))
                if name in self.spelled_uuids and is_uuid(columns[name].type):
                    columns[name] = uuids_as_text(columns[name])
                if is_untyped(table.field(found)):
                    untyped.append(name)
            else:
                value = pa.array([self._partitions[found]], pa.string())
                columns[name] = pa.DictionaryArray.from_arrays(np.zeros(len(table), np.int32), value)
                untyped.append(name)
        return mark_untyped(pa.table(columns), untyped)

    def head(self, names: Sequence[str]) -> pa.Table:
        return self._renamed(self._fragment.head(self._stored(names)), names)

    def tables(self, names: Sequence[str], max_bytes: int | None = None) -> Iterator[pa.Table]:
        return (self._renamed(table, names) for table in self._fragment.tables(self._stored(names), max_bytes))

    def estimate_size(self, names: Sequence[str]) -> tuple[int, int]:
        return self._fragment.estimate_size(self._stored(names))

    def read_on_device(self, names: Sequence[str], backend: Backend) -> dict[str, Column]:
        names = [name for name in names if not isinstance(self.find(name), Part)]
        columns = self._fragment.read_on_device(self._stored(names), backend) if names else {}
        spellings = {name: self.find(name) for name in names}
        return {name: columns[found] for name, found in spellings.items() if found is not None and found in columns}
