"""Parse blocks of CSV lines into columns of text, with Arrow's reader."""

import codecs
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from eventbatch.errors import EventbatchError, counted
from eventbatch.read.arrow import may_contain
from eventbatch.read.csv_header import Header
from eventbatch.read.csv_quotes import QuoteSyntax
from eventbatch.read.options import FileOptions
from eventbatch.read.text_files import MAX_ROW_BYTES, is_utf8

_BYTES_PER_THREAD = 2**21
_AROUND_A_NAME = '\ufeff \t"'
"""Where files were joined end to end, each header may still have its byte-order mark, and so its quotes."""

_INVALID_BYTE = "\uffff"
"""Stands for a byte that is not UTF-8, which is an error only in the columns that are read. It is no character."""


class RowParser:
    """Parses the blocks of one file, in order.

    Spaces around a cell are dropped, unless they are inside its quotes. Blank rows and repeats of the header are left
    out. An empty cell is null.
    """

    def __init__(self, header: Header, names: Sequence[str], options: FileOptions) -> None:
        self._separator = header.separator
        self._all_names = header.row.cells
        self._names = list(names)
        self._options = options
        self._quoted = options.quoted
        self._syntax = QuoteSyntax(header.separator)
        self._escaped_syntax = QuoteSyntax(header.separator, has_escapes=True)
        self._unfinished_row = b""
        self._is_last_block = False
        self.next_line = header.row.last_line + 1
        self.repeated_headers = 0

    def parse(self, block: bytes, *, is_last: bool) -> pa.Table:
        """Return a block's rows. If it ends inside quotes, that row comes with the next block."""
        block = self._unfinished_row + block
        self._is_last_block = is_last
        if not self._quoted or b'"' not in block:
            rows, self._unfinished_row = block, b""
            table = self._parse_rows(rows, trim=True)
        elif self._options.escape:
            rows = self._take_valid_rows(block, self._escaped_syntax)
            table = self._parse_quoted_rows(self._escaped_syntax.without_escapes(rows))
        elif self._syntax.has_simple_quotes(block):
            rows, self._unfinished_row = block, b""
            table = self._parse_quoted_rows(rows)
        else:
            rows = self._take_valid_rows(block, self._syntax)
            table = self._parse_quoted_rows(rows)

        self.next_line += _count_lines(rows)
        if self._unfinished_row:
            self._check_unfinished_row(block, is_last=is_last)
        return table

    def _take_valid_rows(self, block: bytes, syntax: QuoteSyntax) -> bytes:
        """Return the rows up to the first whose quotes do not close, and keep the rest for the next block."""
        end = syntax.end_of_valid_rows(block)
        self._unfinished_row = block[end:]
        return block[:end]

    def _parse_quoted_rows(self, rows: bytes) -> pa.Table:
        # Trimming the parsed columns is quicker, but would also take spaces that are inside quotes.
        if self._separator == " " or not _has_space_beside_quote(rows):
            return self._parse_rows(rows, trim=True)
        if not self._syntax.is_valid_and_unpadded(rows):
            rows = self._syntax.without_padding(rows)
        return self._parse_rows(rows, trim=False)

    def _check_unfinished_row(self, block: bytes, *, is_last: bool) -> None:
        syntax = self._escaped_syntax if self._options.escape else self._syntax
        if not syntax.ends_inside_quotes(self._unfinished_row):
            reason = "text follows it"
        elif is_last:
            reason = "unexpected end of data"
        elif len(self._unfinished_row) > MAX_ROW_BYTES:
            reason = f"the row has over {MAX_ROW_BYTES >> 20} MiB"
        else:
            return

        remedy = "Put such values in quotes, with their own quotes doubled. If no value is, give `quoted: false`."
        if self._escaped_syntax.end_of_valid_rows(block) > len(block) - len(self._unfinished_row):
            remedy = "It has a backslash before a quote, as Spark and MySQL write one. Give `escape: '\\'`."
        raise EventbatchError(
            f"a quote in the row at line {self.next_line} does not close where a value ends ({reason}). {remedy}"
        )

    def _parse_rows(self, rows: bytes, *, trim: bool) -> pa.Table:
        if self._options.pad_rows:
            rows = self._syntax.with_all_cells(rows, len(self._all_names), quoted=self._quoted)
        has_invalid_bytes = not is_utf8(rows)
        if has_invalid_bytes:
            rows = re.sub("[\udc80-\udcff]", _INVALID_BYTE, rows.decode(errors="surrogateescape")).encode()
        columns = self._read_columns(rows, [self._all_names.index(name) for name in self._names])
        trimmed = [_trimmed(column) for column in columns]
        table = pa.table(trimmed if trim else columns, self._names)

        may_have_blank_rows = all(column.null_count for column in trimmed) and pc.any(_all_null(trimmed)).as_py()
        may_repeat_header = _has_name(columns[0], self._names[0])
        if may_have_blank_rows or may_repeat_header:
            table = table.filter(self._is_data(rows))
        if has_invalid_bytes:
            self._check_utf8(table, rows)
        return table

    def _read_columns(self, rows: bytes, positions: Sequence[int]) -> list[pa.ChunkedArray]:
        # Columns go by position, since the names of those that are not read may be empty or repeated.
        all_columns = [str(position) for position in range(len(self._all_names))]
        included = [str(position) for position in positions]
        has_quotes = self._quoted and b'"' in rows
        parsing = pyarrow.csv.ParseOptions(
            delimiter=self._separator, quote_char=has_quotes and '"', newlines_in_values=has_quotes
        )
        conversion = pyarrow.csv.ConvertOptions(
            include_columns=included,
            column_types=dict.fromkeys(included, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            check_utf8=False,
        )
        # Arrow rejects an empty input, and takes a byte-order mark off the start of any other.
        text = b"\n" + rows if not rows or rows.startswith(codecs.BOM_UTF8) else rows

        # Where its threads' shares meet inside a quoted CRLF, Arrow drops the LF.
        seams = range(_BYTES_PER_THREAD, len(text), _BYTES_PER_THREAD)
        if not (has_quotes and any(text[seam - 1 : seam + 1] == b"\r\n" for seam in seams)):
            threaded = pyarrow.csv.ReadOptions(column_names=all_columns, block_size=_BYTES_PER_THREAD)
            with suppress(pa.ArrowInvalid):
                return list(pyarrow.csv.read_csv(pa.BufferReader(text), threaded, parsing, conversion).columns)

        # One thread takes rows of any length, and meets the ragged ones in order.
        ragged_rows = []

        def skip_if_blank(row: pyarrow.csv.InvalidRow) -> str:
            if not row.text.replace(self._separator, "").replace('"' if has_quotes else "", "").strip():
                return "skip"
            ragged_rows.append(row)
            return "error"

        parsing.invalid_row_handler = skip_if_blank
        serial = pyarrow.csv.ReadOptions(column_names=all_columns, block_size=len(text), use_threads=False)
        try:
            return list(pyarrow.csv.read_csv(pa.BufferReader(text), serial, parsing, conversion).columns)
        except pa.ArrowInvalid as error:
            if ragged_rows:
                raise self._ragged_row_error(ragged_rows[0], rows) from error
            raise

    def _is_data(self, rows: bytes) -> pa.ChunkedArray:
        """Flag the rows that are neither blank nor the header again. That takes all of their columns."""
        columns = self._read_columns(rows, range(len(self._all_names)))
        is_left_out = _all_null([_trimmed(column) for column in columns])
        # With one column, its name may well be a value too.
        if len(columns) > 1:
            is_header = reduce(pc.and_, map(_equals_name, columns, self._all_names))
            self.repeated_headers += pc.sum(is_header, min_count=0).as_py()
            is_left_out = pc.or_(is_left_out, is_header)
        return pc.invert(is_left_out)

    def _ragged_row_error(self, row: pyarrow.csv.InvalidRow, rows: bytes) -> EventbatchError:
        # Arrow numbers rows, not lines, so the line is found by its text.
        line = self._line_of(rb"(?<![^\r\n])%b[\r\n]" % re.escape(row.text.encode()), rows)
        is_last_line = self._is_last_block and line == self._line_at(rows, len(rows) - 1)
        if row.actual_columns > row.expected_columns:
            remedy = "Quote the values that hold the separator, or give `separator`, `header_row` or `footer_rows`."
        elif is_last_line:
            remedy = last_line_advice(self._options)
        else:
            remedy = (
                "If rows may lack their last cells, give `pad_rows: true`. If this is a note below the table, give "
                "`footer_rows`. Or give `separator` or `header_row`."
            )
        return EventbatchError(
            f"line {line} has {counted(row.actual_columns, 'value')}, and the header {row.expected_columns}: "
            f"{row.text!r:.80}. {remedy}"
        )

    def _check_utf8(self, table: pa.Table, rows: bytes) -> None:
        for name, column in zip(table.column_names, table.columns, strict=True):
            invalid = column.filter(pc.match_substring(column, _INVALID_BYTE))
            if len(invalid):
                # In the file, a value's own quotes may be doubled.
                line = self._line_of(re.escape(invalid[0].as_py().encode()).replace(b'"', b'""?'), rows)
                raise EventbatchError(
                    f"column {name!r} is not UTF-8 at line {line}. Repair it, or give the file's `text_encoding`."
                )

    def _line_of(self, pattern: bytes, rows: bytes) -> int:
        found = re.search(pattern, rows)
        return self._line_at(rows, found.start() if found else 0)

    def _line_at(self, rows: bytes, offset: int) -> int:
        return self.next_line + len(rows[: offset + 1].splitlines()) - 1


def last_line_advice(options: FileOptions) -> str:
    footer_rows = (options.footer_rows or 0) + 1
    advice = f"If the file is cut short, export it again, or give `footer_rows: {footer_rows}` to leave this line out."
    if options.pad_rows:
        return f"{advice} If the line is whole, give `footer_rows: 0`."
    return f"{advice} If the line is whole, give `pad_rows: true` and `footer_rows: {footer_rows - 1}`."


def _count_lines(rows: bytes) -> int:
    """Count as `splitlines` would, without making the lines."""
    line_feeds = int(np.count_nonzero(np.frombuffer(rows, np.uint8) == ord("\n")))
    if b"\r" not in rows:
        return line_feeds
    return line_feeds + rows.count(b"\r") - rows.count(b"\r\n")


def _has_space_beside_quote(rows: bytes) -> bool:
    """Compare all pairs of bytes as 16-bit numbers, which is several times quicker than searching the bytes."""
    if b" " not in rows:
        return False
    for first in (0, 1):
        pairs = np.frombuffer(rows, "<u2", count=(len(rows) - first) // 2, offset=first)
        if any((pairs == int.from_bytes(sought, "little")).any() for sought in (b' "', b'" ')):
            return True
    return False


def _trimmed(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if not may_contain(column, b" "):
        return column
    if not (pc.any(pc.starts_with(column, " ")).as_py() or pc.any(pc.ends_with(column, " ")).as_py()):
        return column
    trimmed = pc.ascii_trim(column, " ")
    return pc.if_else(pc.equal(trimmed, ""), None, trimmed)


def _has_name(column: pa.ChunkedArray, name: str) -> bool:
    bare_name = name.strip(_AROUND_A_NAME).strip()
    if bare_name and not may_contain(column, bare_name.encode()):
        return False
    return bool(pc.any(_equals_name(column, name)).as_py())


def _equals_name(column: pa.ChunkedArray, name: str) -> pa.ChunkedArray:
    cells = pc.utf8_trim_whitespace(pc.utf8_trim(column, _AROUND_A_NAME))
    return pc.equal(cells, name.strip(_AROUND_A_NAME).strip()).fill_null(not name)


def _all_null(columns: Sequence[pa.ChunkedArray]) -> pa.ChunkedArray:
    """Flag the rows that are null in every column."""
    return reduce(pc.and_, map(pc.is_null, columns))
