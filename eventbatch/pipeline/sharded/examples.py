"""A few rows from which a table's types are inferred as they would be from all of it.

A CSV column is integers only if every cell is. So each partition is given, beside its own rows, the few that decide.
"""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eventbatch.backend.columns import Codes, Lists
from eventbatch.backend.device_ragged import owners_of
from eventbatch.devices import open_backend
from eventbatch.errors import EventbatchError
from eventbatch.pipeline.sharded.runs import without_dictionaries
from eventbatch.read import types
from eventbatch.read.arrow import TEXT, check_usable, is_untyped, to_device
from eventbatch.read.declared import Declared
from eventbatch.read.keys import are_whole_numbers, read_keys
from eventbatch.read.number_text import plain_numbers
from eventbatch.read.options import FileOptions

_THOUSANDS = pa.array(["1,234"], TEXT)


def _decisions(text: pa.Array) -> object:
    """Return all that reading decides about a column of untyped text."""
    key_type = None
    thousands = None
    with suppress(EventbatchError):
        key_type = read_keys(Codes(np.zeros(0, np.int32), text, untyped=True), open_backend("cpu")).type
    with suppress(EventbatchError):
        thousands = plain_numbers(pa.concat_arrays([_THOUSANDS, types.without_null_spellings(text)]))[0].as_py()
    kinds = [types.infer(text, category=category) for category in (True, False)]
    return text.null_count < len(text), key_type, are_whole_numbers(text), kinds, thousands


def deciding(known: pa.Array, values: pa.Array, decide: Callable[[pa.Array], object] = _decisions) -> list[int]:
    """Find the few of `values` that, beside `known`, decide as all of them would.

    >>> deciding(pa.array(["1"], TEXT), pa.array(["2", "3", "0.5", "4"], TEXT))
    [2]
    """
    goal = decide(pa.concat_arrays([known, values]))
    found: list[int] = []
    now = decide(known)
    while now != goal:
        # Search for the first value that changes the decision: the first `low` values do not, and the first `high` do.
        low, high = 0, 1
        while decide(pa.concat_arrays([known, values[:high]])) == now and high < len(values):
            low, high = high, min(4 * high, len(values))
        while high - low > 1:
            middle = (low + high) // 2
            if decide(pa.concat_arrays([known, values[:middle]])) == now:
                low = middle
            else:
                high = middle
        if low in found:
            break
        found.append(low)
        known = pa.concat_arrays([known, values[low : low + 1]])
        now = decide(known)
    return found


def _deciding_rows(table: pa.Table, name: str, options: FileOptions) -> list[int]:
    """Return the rows that decide one column's type. A row of -1 stands for none."""
    host, untyped = open_backend("cpu"), is_untyped(table.field(name))
    first = pc.index(pc.is_valid(table[name]), True).as_py()
    try:
        check_usable(table[name].type)
        column = to_device(table[name], host, untyped=untyped)
    except EventbatchError:
        # A pass-through column may hold anything.
        return [first]
    declared = Declared.of(name, options)
    column = Declared(None, declared.nulls, declared.decimal_mark).on_device(column, host, is_written=untyped)
    values = column.items if isinstance(column, Lists) else column
    present = values.is_present(host) if isinstance(values, Codes) else values.present
    places = [int(present.argmax())] if present.any() else []
    if isinstance(values, Codes) and values.untyped:
        codes = deciding(pa.nulls(0, TEXT), values.pruned(host).dictionary)
        places += [int((values.codes == code).argmax()) for code in codes]
    if isinstance(column, Lists):
        return [first, *owners_of(column.offsets, host)[places].tolist()]
    return [first, *places]


def _copy_of(table: pa.Table, rows: list[int]) -> pa.Table:
    """Copy some rows. `take` would keep each dictionary whole, and a slice would keep the whole table alive."""
    columns = []
    for column, plain in zip(table.columns, without_dictionaries(table.schema).types, strict=True):
        cells = [chunk.cast(plain) for row in rows for chunk in column.slice(row, 1).chunks]
        values = pa.concat_arrays(cells or [pa.nulls(0, plain)])
        columns.append(values.dictionary_encode() if pa.types.is_dictionary(column.type) else values)
    return pa.Table.from_arrays(columns, schema=table.schema)


def with_examples(examples: list[pa.Table], table: pa.Table, options: FileOptions) -> list[pa.Table]:
    """Add the rows of `table` that decide its types. `examples` has one table for each schema."""
    position = len(examples)
    for index, example in enumerate(examples):
        if example.schema.equals(table.schema, check_metadata=True):
            position = index
            table = pa.concat_tables([example, table])
            break
    rows = {row for name in table.column_names for row in _deciding_rows(table, name, options) if row >= 0}
    return [*examples[:position], _copy_of(table, sorted(rows)), *examples[position + 1 :]]
