"""CSV files. Every column is read as text, and typed later by its use, so `007` and `NA` survive."""

import re
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from eventbatch.errors import EventbatchError
from eventbatch.read.arrow import mark_untyped
from eventbatch.read.csv_header import find_header
from eventbatch.read.csv_rows import RowParser, last_line_advice
from eventbatch.read.files import File
from eventbatch.read.names import folded
from eventbatch.read.number_text import ambiguous_mark_error
from eventbatch.read.options import FileOptions
from eventbatch.read.text_files import HEAD_BYTES, TextFragment

_TOTALS_LABEL = re.compile(rb'(?i)[\s",;|]*((?:grand |sub)?totals?|sum|summe|gesamt):?[ "]*[,;|\t]')
_CLEAR_DECIMAL_POINT = re.compile(r"-?(0\.\d+|\d+\.(\d\d?|\d{4,}))")
_AMBIGUOUS_POINT = r"^[-+]?[1-9]\d{0,2}\.\d{3}$"


class CsvFragment(TextFragment):
    def __init__(self, file: File, options: FileOptions) -> None:
        super().__init__(file, options)
        lines = next(self._blocks(HEAD_BYTES), b"").splitlines(keepends=True)
        self._header = find_header(lines, options)
        self._body_offset = sum(map(len, lines[: self._header.row.last_line]))
        self.names = self._header.row.cells

    def hint(self, name: str) -> str:
        for row in self._header.sample:
            if folded(name) in map(folded, row.cells):
                return f" If line {row.first_line} is the header, give `header_row: {row.first_line}`."
        header_line = self._header.row.first_line
        if header_line > 1 and not self._options.header_row:
            return f" If line {header_line} is not the header, give `header_row` or `separator`."
        if len(self.names) == 1:
            return " If the header holds several names, give `separator`."
        return ""

    def tables(self, names: Sequence[str], max_bytes: int | None = None) -> Iterator[pa.Table]:
        parser = RowParser(self._header, names, self._options)
        for block, is_last in self._body_blocks(max_bytes):
            table = parser.parse(block, is_last=is_last)
            if is_last and self._options.footer_rows is None:
                _check_for_totals(block, last_line=parser.next_line - 1)
                self._check_last_line_is_whole(block, last_line=parser.next_line - 1)
            self._check_decimal_points(table)
            yield mark_untyped(table, names)
        if parser.repeated_headers:
            self._warn_once(f"repeats its header on {parser.repeated_headers} later lines, which are left out.")

    def _body_blocks(self, size: int | None) -> Iterator[tuple[bytes, bool]]:
        """Yield the blocks between the header and the footer, each with whether it is the last.

        A block is held back until a later one has a row above the footer, since until then it may hold the footer.
        """
        held = b""
        to_skip = self._body_offset
        for whole_block in self._blocks(size):
            block = whole_block[to_skip:]
            to_skip = max(to_skip - len(whole_block), 0)
            if held and self._footer_offset(block) > 0:
                yield held, False
                held = b""
            held += block
        yield held[: self._footer_offset(held)], True

    def _footer_offset(self, block: bytes) -> int:
        """Return where the footer would start if the file ended with this block. Blank lines are part of it."""
        blank = b" \t\r\n" + self._header.separator.encode()
        footer_rows = self._options.footer_rows or 0
        end = len(block)
        while end:
            start = block.rfind(b"\n", 0, end - 1) + 1
            if block[start:end].strip(blank):
                if footer_rows == 0:
                    break
                footer_rows -= 1
            end = start
        return end

    def _check_last_line_is_whole(self, block: bytes, *, last_line: int) -> None:
        """Padding would hide that a file is cut short. A short last line with no line end suggests that it is."""
        if not self._options.pad_rows or self._ends_with_line_end:
            return
        line = block[block.rfind(b"\n", 0, -1) + 1 :].strip().decode(errors="replace")
        if line and line.count(self._header.separator) + 1 < len(self.names):
            raise EventbatchError(
                f"line {last_line} is short and has no line end: {line!r:.80}. {last_line_advice(self._options)}"
            )

    def _check_decimal_points(self, table: pa.Table) -> None:
        """Where semicolons separate values, 1.234 often has a thousands point. Later stages cannot know that."""
        if self._header.separator != ";" or self._options.decimal_mark:
            return
        if any(_CLEAR_DECIMAL_POINT.fullmatch(cell) for row in self._header.sample for cell in row.cells):
            return
        declared_text = {folded(name) for name, kind in self._options.types.items() if kind == "text"}
        for name, column in zip(table.column_names, table.columns, strict=True):
            with_point = column.filter(pc.match_substring(column, "."))
            all_ambiguous = pc.all(pc.match_substring_regex(with_point, _AMBIGUOUS_POINT)).as_py()
            if all_ambiguous and folded(name) not in declared_text:
                raise EventbatchError(f"column {name!r}: {ambiguous_mark_error(with_point[0].as_py())}")


def _check_for_totals(block: bytes, *, last_line: int) -> None:
    """Raise an error if the last line looks like a row of totals."""
    start = block.rfind(b"\n", 0, -1) + 1
    label = _TOTALS_LABEL.match(block, start)
    if label is None:
        return
    is_category = b"\n" + label[0] in b"\n" + block[:start]  # Other rows have the same word in the same place.
    if not is_category:
        raise EventbatchError(
            f"line {last_line} starts with {label[1].decode()!r}, and may be a row of totals. "
            "Give `footer_rows: 1` to leave it out, or `footer_rows: 0` if it is data."
        )
