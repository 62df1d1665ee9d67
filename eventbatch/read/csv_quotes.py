"""Check the quotes in a block of CSV lines, and rewrite what Arrow cannot parse, before Arrow parses it.

Arrow has no strict mode. It drops the quotes of `"Big" Joe`, and lets a quote that never closes swallow the rows after
it. It also takes a quote after a space for an ordinary character, and does not say which cells had quotes.
"""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eventbatch.read.arrow import BYTES

_OPEN_QUOTE = r'"[^"]*(?:""[^"]*)*'
_OPEN_QUOTE_WITH_ESCAPES = r'"[^"\\]*(?:(?:""|\\[\x00-\xff])[^"\\]*)*'


class QuoteSyntax:
    """The regular expressions for cells with one separator. *Padding* is spaces around a cell, outside its quotes."""

    def __init__(self, separator: str, *, has_escapes: bool = False) -> None:
        self._separator_byte = separator.encode()
        self._separator = rf"\x{ord(separator):02x}"
        ends = rf"{self._separator}\r\n"
        padding = "" if separator == " " else " *"
        open_quote = _OPEN_QUOTE_WITH_ESCAPES if has_escapes else _OPEN_QUOTE
        quoted = f'{open_quote}"'
        self._cell_end = f"[{ends}]"
        self._bare_cell = f'(?:{quoted}|[^ "{ends}](?:[^{ends}]*[^ {ends}])?)?'
        self._padded_cell = f'{padding}(?:{quoted}{padding}|[^ "{ends}][^{ends}]*)?'
        self._open_cell = padding + open_quote
        self._quoted_cell = f"(?<![^{ends}]){padding}{quoted}"

    def has_simple_quotes(self, block: bytes) -> bool:
        r"""Say whether each quote opens a cell, closes one, or is doubled. That is quicker to check than the grammar.

        >>> [QuoteSyntax(",").has_simple_quotes(block) for block in (b'"a ""b"" c",1\n', b'"Big" Joe,1\n')]
        [True, False]
        """
        letters = np.frombuffer(block, np.uint8)
        quotes = np.flatnonzero(letters == ord('"'))
        if len(quotes) % 2 or not block.endswith(b"\n"):
            return False
        # Step from each quote to the letter outside it. From the very start, that wraps round to the last line's end.
        quotes[0::2] -= 1
        quotes[1::2] += 1
        outside = letters.take(quotes).tobytes()
        return not outside.translate(None, delete=b'"\r\n' + self._separator_byte)

    def is_valid_and_unpadded(self, block: bytes) -> bool:
        return self._consists_of(self._bare_cell, block)

    def end_of_valid_rows(self, block: bytes) -> int:
        r"""Return the offset of the first row with a quote that does not close where its cell ends.

        >>> QuoteSyntax(",").end_of_valid_rows(b'1,"a ""b"" c" ,5" nail\n2,"Big" Joe\n')
        23
        """
        if self._consists_of(self._padded_cell, block):
            return len(block)
        row = rf"(?:{self._padded_cell}{self._separator})*+{self._padded_cell}[\r\n]"
        return next(re.finditer(f"(?:{row})*+".encode(), block)).end()

    def ends_inside_quotes(self, row: bytes) -> bool:
        """Say whether a row is valid so far, and more lines could finish it."""
        pattern = f"(?:{self._padded_cell}{self._separator})*+{self._open_cell}"
        return re.fullmatch(pattern.encode(), row) is not None

    def without_padding(self, block: bytes) -> bytes:
        r"""Remove the padding from valid rows.

        >>> QuoteSyntax(",").without_padding(b'a, " b, c " , d e \n')
        b'a," b, c ",d e\n'
        """
        # Each match passes over the cells that have no padding, and ends with one that has.
        pattern = f"((?:{self._bare_cell}{self._cell_end})*+) *({self._bare_cell}) *"
        return re.sub(pattern.encode(), rb"\1\2", block)

    def without_escapes(self, block: bytes) -> bytes:
        r"""Rewrite the quoted cells of valid rows with doubled quotes. Outside quotes, a backslash is no escape.

        >>> QuoteSyntax(",", has_escapes=True).without_escapes(rb'"27\" \\ x",\N')
        b'"27"" \\ x",\\N'
        """
        unescaped = {b'\\"': b'""', b"\\\\": b"\\"}

        def rewrite(cell: re.Match[bytes]) -> bytes:
            return re.sub(rb'\\["\\]', lambda escape: unescaped[escape[0]], cell[0])

        return re.sub(self._quoted_cell.encode(), rewrite, block)

    def with_all_cells(self, block: bytes, width: int, *, quoted: bool) -> bytes:
        r"""Add empty cells to the valid rows that have fewer than `width`.

        >>> QuoteSyntax(",").with_all_cells(b'a,"b,c"\nd,e,f\n', 3, quoted=True)
        b'a,"b,c",\nd,e,f\n'
        """
        quoted_cell = re.compile(self._quoted_cell.encode())

        def complete(row: re.Match[bytes]) -> bytes:
            outside_quotes = quoted_cell.sub(b"", row[0]) if quoted else row[0]
            cells = outside_quotes.count(self._separator_byte) + 1
            return row[0] + self._separator_byte * (width - cells)

        row = rf"(?:{self._quoted_cell}|[^\r\n])++" if quoted else r"[^\r\n]+"
        return re.sub(row.encode(), complete, block)

    def _consists_of(self, cell: str, block: bytes) -> bool:
        # Arrow's regular expressions are many times faster than Python's, but do not say where a match ends.
        matches = pc.match_substring_regex(pa.array([block], BYTES), rf"\A(?:{cell}{self._cell_end})*\z")
        return bool(matches[0].as_py())
