"""`Dumps`: a folder's dumps as a table, and loading them by name and tags."""

import difflib
import heapq
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from eventbatch.batch import Batch
from eventbatch.errors import EventbatchError, choices
from eventbatch.load.dumps import files, names
from eventbatch.load.dumps.entries import Entry, list_entries

_FIRST_COLUMNS = {"name": pa.string(), **dict.fromkeys((*names.COUNTERS, "duplicate_index"), pa.int64())}
_TYPES = {bool: pa.bool_(), int: pa.int64(), float: pa.float64(), str: pa.string()}
_NEAREST = 5


def _column_type(values: list[names.Tag | None]) -> pa.DataType:
    kinds = {type(value) for value in values if value is not None}
    if kinds == {int, float} and all(value is None or float(value) == value for value in values):
        return pa.float64()
    return _TYPES[kinds.pop() if len(kinds) == 1 else str]


def _cast(value: names.Tag | None, kind: pa.DataType) -> names.Tag | None:
    """Cast as far as nothing is lost. What is left as it was matches nothing."""
    if value is None:
        return None
    if kind == pa.string():
        return str(value)
    if not isinstance(value, str):
        return float(value) if kind == pa.float64() else value
    if kind == pa.bool_():
        return names.typed(value.title())
    try:
        return int(value) if kind == pa.int64() else float(value)
    except ValueError:
        return value


class Dumps:
    """This finds and loads the dumps in a folder that eventbatch or SGLang wrote. Opening it reads only file names."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self._folder = Path(folder)
        self._entries = entries = list_entries(self._folder)
        keys = dict.fromkeys([*_FIRST_COLUMNS, *sorted({key for entry in entries for key in entry.tags})])
        columns: dict[str, list[Any]] = {key: [entry.tags.get(key) for entry in entries] for key in keys}
        columns |= {"dump_index": [e.dump_index for e in entries], "filename": [e.path.name for e in entries]}
        self._types = {key: _FIRST_COLUMNS.get(key) or _column_type(values) for key, values in columns.items()}
        self._columns = {key: [_cast(value, self._types[key]) for value in column] for key, column in columns.items()}
        self.table = pa.table(self._columns, pa.schema(self._types))
        """This Arrow table has a row for each dump, in the order of dumping. A tag that a dump lacks is null."""
        self._at_step: dict[object, list[int]] = defaultdict(list)
        for row, step in enumerate(self._columns["step"]):
            self._at_step[step].append(row)

    def __len__(self) -> int:
        """Return the number of dumps."""
        return len(self._entries)

    def __repr__(self) -> str:
        return f"Dumps({len(self):,} in {self._folder})"

    def load(self, name: str, /, **tags: object) -> Any:
        """Return the one dump that matches, on the CPU. `tag=None` matches a dump that lacks the tag."""
        wanted = self._conditions(name, tags)
        rows = self._matching(wanted)
        if len(rows) > 1:
            differing = [key for key, column in self._columns.items() if len({column[row] for row in rows}) > 1]
            usable = [key for key in differing if key not in ("dump_index", "filename")] or differing
            problem = f"{len(rows)} dumps match {names.describe(wanted)}. Give {' or '.join(usable)} too."
            raise self._error_with_nearest(problem, wanted)
        return files.read(self._entries[rows[0]].path)

    def batches(self, name: str = "batch", /, **tags: object) -> "DumpedBatches":
        """Return the batches that match, in the order of dumping, to be iterated like a loader."""
        return DumpedBatches([self._entries[row] for row in self._matching(self._conditions(name, tags))])

    def _conditions(self, name: str, tags: Mapping[str, object]) -> dict[str, object]:
        given = {"name": name, **tags}
        for older_name in names.OLDER_NAMES_OF_STEP:
            if older_name in given and older_name not in self._types:
                given["step"] = given.pop(older_name)
        wanted: dict[str, object] = {
            key: _cast(names.as_tag(key, value), self._types[key]) for key, value in given.items() if key in self._types
        }
        unknown = [key for key in given if key not in wanted]
        if unknown:
            raise self._error_with_nearest(
                f"no dump has the tag {unknown[0]!r} {choices(unknown[0], self._types)}", wanted
            )
        return wanted

    def _matching(self, wanted: dict[str, object]) -> list[int]:
        rows = self._at_step.get(wanted["step"], []) if "step" in wanted else range(len(self))
        matching = [row for row in rows if all(self._columns[key][row] == value for key, value in wanted.items())]
        if not matching:
            raise self._error_with_nearest(f"no dump matches {names.describe(wanted)}.", wanted)
        return matching

    def _error_with_nearest(self, problem: str, wanted: dict[str, object]) -> EventbatchError:
        """Make an error that lists the nearest dumps: by name, then by the tags that differ, then by how much."""
        likeness = cache(partial(difflib.SequenceMatcher, None, str(wanted["name"])))

        def distance(row: int) -> tuple[float, int, float]:
            pairs = [(self._columns[key][row], value) for key, value in wanted.items()]
            gaps = [abs(a - b) for a, b in pairs if isinstance(a, int | float) and isinstance(b, int | float)]
            return -likeness(self._columns["name"][row]).ratio(), sum(a != b for a, b in pairs), sum(gaps)

        nearest = [
            names.describe(self._entries[row].tags) for row in heapq.nsmallest(_NEAREST, range(len(self)), distance)
        ]
        listing = "The nearest are:\n  " + "\n  ".join(nearest) if nearest else "The folder holds no dumps."
        return EventbatchError(f"{self._folder}: {problem} {listing}")


class DumpedBatches:
    """Each batch is read when it is reached."""

    def __init__(self, entries: list[Entry]) -> None:
        self._entries = entries

    def __len__(self) -> int:
        return len(self._entries)

    def __iter__(self) -> Iterator[Batch]:
        for entry in self._entries:
            batch = files.read(entry.path)
            if not isinstance(batch, Batch):
                raise EventbatchError(f"{names.describe(entry.tags)} is no batch. Use load() for it.")
            yield batch
