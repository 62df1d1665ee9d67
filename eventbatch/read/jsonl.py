"""JSON Lines files: one object a line, whose keys are the columns.

Arrow's reader cannot be left to itself. It turns text that looks like a time into a timestamp, rounds integers above
2^63, and rejects a column that mixes numbers and text. So Python's `json` finds the types in the first lines of each
block, and Arrow reads the block with them. Python reads the whole block only if the types change further down.
"""

from collections.abc import Callable, Iterator, Sequence

import pyarrow as pa
import pyarrow.json

from eventbatch.errors import EventbatchError
from eventbatch.read.errors import reading
from eventbatch.read.files import File
from eventbatch.read.json_records import DECODER, Record, table_of
from eventbatch.read.nested import Part
from eventbatch.read.options import FileOptions
from eventbatch.read.text_files import HEAD_BYTES, TextFragment
from eventbatch.read.types import ARROW_ERRORS

_SAMPLE_BYTES = 2**16


class JsonLinesFragment(TextFragment):
    takes_parts = True

    def __init__(self, file: File, options: FileOptions) -> None:
        super().__init__(file, options)
        self.names = []
        self._has_all_names = False
        self._add_names(next(self._blocks(_SAMPLE_BYTES), b""), first_line=1)

    def search_names(self, is_sought: Callable[[str], bool]) -> None:
        if self._has_all_names:
            return
        with reading(self._file.label):
            for block, first_line in self._numbered_blocks(HEAD_BYTES):
                self._add_names(block, first_line)
                if any(map(is_sought, self.names)):
                    return
        self._has_all_names = True

    def tables(self, names: Sequence[str], max_bytes: int | None = None) -> Iterator[pa.Table]:
        is_empty = True
        for block, first_line in self._numbered_blocks(max_bytes):
            is_empty = False
            yield _parse_block(block, names, first_line)
        if is_empty:
            yield _parse_block(b"", names, first_line=1)

    def _add_names(self, block: bytes, first_line: int) -> None:
        keys = [key for record in _records(block, first_line) for key in record]
        self.names = list(dict.fromkeys(self.names + keys))

    def _numbered_blocks(self, size: int | None) -> Iterator[tuple[bytes, int]]:
        first_line = 1
        for block in self._blocks(size):
            yield block, first_line
            first_line += block.count(b"\n")


def _parse_block(block: bytes, names: Sequence[str], first_line: int) -> pa.Table:
    sample_end = block.find(b"\n", _SAMPLE_BYTES) + 1 or len(block)
    sample = _parse_with_python(block[:sample_end], names, first_line)
    if sample_end == len(block):
        return sample
    schema = pa.schema(_nested_fields([(_keys_of(name), sample[name].type) for name in names]))
    try:
        table = pyarrow.json.read_json(
            pa.BufferReader(block),
            pyarrow.json.ReadOptions(block_size=2**22),
            pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore"),
        )
        # The reader does not check that text is UTF-8, and drops the fields' metadata.
        table.validate(full=True)
    except ARROW_ERRORS:
        return _parse_with_python(block, names, first_line)
    columns = [name.of_column(table[name.column]) if isinstance(name, Part) else table[name] for name in names]
    return pa.Table.from_arrays(columns, schema=sample.schema)


def _keys_of(name: str) -> list[str]:
    return [name.column, *(step.key for step in name.steps)] if isinstance(name, Part) else [name]


def _nested_fields(leaves: Sequence[tuple[list[str], pa.DataType]]) -> list[pa.Field]:
    """Make the fields of structs that hold just these leaves, each of which is the keys to it and its type."""
    fields = []
    for key in dict.fromkeys(keys[0] for keys, _ in leaves):
        below = [(keys[1:], kind) for keys, kind in leaves if keys[0] == key]
        wholes = [kind for keys, kind in below if not keys]
        fields.append(pa.field(key, wholes[0] if wholes else pa.struct(_nested_fields(below))))
    return fields


def _parse_with_python(block: bytes, names: Sequence[str], first_line: int) -> pa.Table:
    return table_of(_records(block, first_line), names, start=f"line {first_line}")


def _records(block: bytes, first_line: int) -> list[Record]:
    records = []
    for number, line in enumerate(block.split(b"\n"), first_line):
        if not line.strip():
            continue
        try:
            record = DECODER.decode(line.decode().lstrip("\ufeff"))
        except (ValueError, RecursionError) as error:
            # The `msg` of a syntax error leaves out its position, which would always be in "line 1".
            raise _line_error(number, getattr(error, "msg", error)) from error
        if not isinstance(record, dict):
            raise _line_error(number, f"it starts with {line.strip()[:20].decode(errors='replace')!r}")
        records.append(record)
    return records


def _line_error(number: int, reason: object) -> EventbatchError:
    return EventbatchError(
        f"line {number} is not one JSON object ({reason}). Repair it, or export the table with one object on each line."
    )
