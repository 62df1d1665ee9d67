"""Split blocks of CSV lines into columns of text.

Arrow reads a block whose every line is one ordinary row. Python's slower reader takes the others, since it knows its
line numbers, and notices a stray quote that Arrow would let swallow the rows after it.
"""

import codecs
import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from eventbatch.errors import EventbatchError, counted
from eventbatch.read.arrow import BYTES
from eventbatch.read.csv_header import Header
from eventbatch.read.lines import LONGEST_ROW


@contextmanager
def _long_cells() -> Iterator[None]:
    limit = csv.field_size_limit(LONGEST_ROW)
    try:
        yield
    finally:
        csv.field_size_limit(limit)


def _is_padded(text: pa.ChunkedArray) -> bool:
    return bool(pc.any(pc.starts_with(text, " ")).as_py() or pc.any(pc.ends_with(text, " ")).as_py())


def _trimmed(text: pa.ChunkedArray) -> pa.ChunkedArray:
    text = pc.ascii_trim(text, " ")
    return pc.if_else(pc.equal(text, ""), None, text)


def _has_blank_row(columns: list[pa.ChunkedArray]) -> bool:
    return all(column.null_count for column in columns) and pc.any(reduce(pc.and_, map(pc.is_null, columns))).as_py()


def _has_space_by_quote(block: bytes) -> bool:
    return b' "' in block or b'" ' in block


def _has_text_after_quotes(block: bytes, separator: str) -> bool:
    r"""Arrow would drop such quotes without a word.

    >>> [_has_text_after_quotes(line, ",") for line in (b'1,"Big" Joe\n', b'1,"a ""b"" c" ,5" nail\n')]
    [True, False]
    """
    edge, in_quotes = rf"\x{ord(separator):02x}", r'"(?:[^"\n]|"")*"'
    cell = rf'(?:{in_quotes} *|[^"{edge}\n][^{edge}\n]*)?'
    pattern = rf'(?m)^(?:{cell}{edge})*{in_quotes}(?:[^"{edge}\r\n ]| +[^{edge}\r\n ])'
    return bool(pc.match_substring_regex(pa.array([block], BYTES), pattern)[0].as_py())


class RowParser:
    """Parses a file's blocks in order. Spaces around a cell are dropped, unless they are inside its quotes."""

    def __init__(self, header: Header, header_text: bytes, names: Sequence[str], *, quoted: bool) -> None:
        self._separator, self._cells, self._names = header.separator, header.row.cells, list(names)
        self._header_text, self._quoted = header_text.rstrip(b"\r\n"), quoted
        self._positions = [self._cells.index(name) for name in names]
        self._unfinished = b""
        self.line = header.row.last_line + 1
        self.repeated_headers = 0

    def parse(self, block: bytes, *, is_last: bool) -> pa.Table:
        block, self._unfinished = self._unfinished + block, b""
        with _long_cells():
            table = self._quickly(block)
            if table is None:
                return self._carefully(block, is_last)
        self.line += len(table)
        return table

    def _has_quotes(self, block: bytes) -> bool:
        return self._quoted and b'"' in block

    def _quickly(self, block: bytes) -> pa.Table | None:
        numbers, wanted = list(map(str, range(len(self._cells)))), list(map(str, self._positions))
        last_line = block[block.rfind(b"\n", 0, -1) + 1 :].decode(errors="replace")
        has_quotes = self._has_quotes(block)
        try:
            if has_quotes:
                list(csv.reader([last_line], delimiter=self._separator, strict=True, skipinitialspace=True))
            table = pyarrow.csv.read_csv(
                pa.BufferReader(block),
                pyarrow.csv.ReadOptions(column_names=numbers, block_size=2**21),
                pyarrow.csv.ParseOptions(
                    delimiter=self._separator, quote_char=has_quotes and '"', newlines_in_values=has_quotes
                ),
                pyarrow.csv.ConvertOptions(
                    include_columns=wanted,
                    column_types=dict.fromkeys(wanted, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            )
        except (csv.Error, pa.ArrowInvalid):
            return None
        # Arrow would take a byte-order mark off the start of any block.
        if len(table) != block.count(b"\n") or self._header_text in block or block.startswith(codecs.BOM_UTF8):
            return None
        if has_quotes and _has_text_after_quotes(block, self._separator):
            return None
        padded = list(map(_is_padded, table.columns))
        columns = [_trimmed(column) if pad else column for column, pad in zip(table.columns, padded, strict=True)]
        if _has_blank_row(columns):
            return None
        table = pa.table(columns, self._names)
        is_unsure = has_quotes and any(padded) and _has_space_by_quote(block)
        return self._with_quoted_spaces(table, block) if is_unsure else table

    def _with_quoted_spaces(self, trimmed: pa.Table, block: bytes) -> pa.Table | None:
        """Arrow does not say which cells had quotes. So read again the lines, mostly few, with a space beside one."""
        if self._separator == " " or block.count(b"\r") != block.count(b"\r\n"):
            return None
        lines = pc.split_pattern(pa.array([block], BYTES), "\n").flatten()[:-1]
        is_unsure = pc.match_substring_regex(lines, ' "|" ')
        text = self._without_padding(b"\n".join([*lines.filter(is_unsure).to_pylist(), b""]))
        try:
            rows = list(csv.reader(io.StringIO(text.decode(), newline=""), delimiter=self._separator, strict=True))
        except (csv.Error, UnicodeError):
            return None
        if list(map(len, rows)) != [len(self._cells)] * is_unsure.true_count:
            return None
        if not all("".join(row).strip(" ") for row in rows):
            return None
        exact = (pa.array([row[position] or None for row in rows], pa.string()) for position in self._positions)
        pairs = zip(trimmed.columns, exact, strict=True)
        return pa.table([pc.replace_with_mask(old, is_unsure, new) for old, new in pairs], self._names)

    def _without_padding(self, block: bytes) -> bytes:
        edge = re.escape(self._separator.encode()) + rb"\r\n"
        # A quoted cell is matched whole, so that nothing inside it is touched.
        padding = rb'(?<![^%b])(?: *+("(?:[^"]++|"")*+")(?: ++(?=[%b]))?| ++)|(?<! ) ++(?=[%b])' % (edge, edge, edge)
        return re.sub(padding, rb"\1", block)

    def _carefully(self, block: bytes, is_last: bool) -> pa.Table:
        quote = '"' if self._has_quotes(block) else None
        is_stripped = quote and self._separator != " " and _has_space_by_quote(block)
        text = (self._without_padding(block) if is_stripped else block).decode(errors="surrogateescape")
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=self._separator, quotechar=quote, strict=True)
        rows, lines, done = [], [], 0
        try:
            for cells in reader:
                if self._is_data(cells, self.line + done):
                    rows.append([cells[position] or None for position in self._positions])
                    lines.append(self.line + done)
                done = reader.line_num
        except csv.Error as error:
            if is_last or "end of data" not in str(error):
                raise EventbatchError(
                    f"a quote in the row at line {self.line + done} does not close where a value ends ({error}). "
                    "Put such values in quotes, with their own quotes doubled. If no value is, give `quoted: false`."
                ) from error
            self._unfinished = b"".join(block.splitlines(keepends=True)[done:])
        self.line += done
        columns = [_column([row[n] for row in rows], name, lines) for n, name in enumerate(self._names)]
        return pa.table(columns if is_stripped else list(map(_trimmed, columns)), self._names)

    def _is_data(self, cells: list[str], line: int) -> bool:
        if len(cells) != len(self._cells):
            if not "".join(cells).strip():
                return False
            raise EventbatchError(
                f"line {line} has {counted(len(cells), 'value')}, and the header {len(self._cells)}: "
                f"{self._separator.join(cells)!r:.80}. If the file is cut short, export it again. Otherwise quote the "
                "values that hold the separator, or give `separator`, `header_row` or `footer_rows`."
            )
        if len(cells) > 1 and cells[1].strip() == self._cells[1] and self._repeats_header(cells):
            self.repeated_headers += 1
            return False
        return bool("".join(cells).strip(" "))

    def _repeats_header(self, cells: list[str]) -> bool:
        return [cell.lstrip("\ufeff").strip().strip('"') for cell in cells] == self._cells


def _column(cells: list[str | None], name: str, lines: list[int]) -> pa.ChunkedArray:
    try:
        return pa.chunked_array([pa.array(cells, pa.string())])
    except UnicodeError as error:
        line = next(line for cell, line in zip(cells, lines, strict=True) if re.search("[\udc80-\udcff]", cell or ""))
        raise EventbatchError(
            f"column {name!r} is not UTF-8 at line {line}. Repair it, or give the file's `text_encoding`."
        ) from error
