"""Find a CSV file's separator and its header, which may be below a title.

Each separator is tried on the first lines, and the one that gives the most regular table wins. Columns go by name, so a
wrong choice ends in an error about a missing column, and not in wrong values.
"""

import csv
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

from eventbatch.errors import EventbatchError
from eventbatch.read.options import FileOptions

_SEPARATORS = ",\t;|"
_SAMPLE_LINES = 200
_NUMBER_OR_TIME = re.compile(r"[-+]?\d[-+\d.,:/ TZ]*")


@dataclass(frozen=True)
class Row:
    """A row's cells, and its lines, counted from 1. A quoted cell may span several."""

    cells: list[str]
    first_line: int
    last_line: int


@dataclass(frozen=True)
class Header:
    row: Row
    separator: str
    sample: list[Row]
    """The first rows of the file that are not blank, the header among them."""


def find_header(lines: list[bytes], options: FileOptions) -> Header:
    skipped_lines = (options.header_row or 1) - 1
    samples = {}  # separator -> rows
    for separator in options.separator or _SEPARATORS:
        rows = _sample_rows(lines, separator, skipped_lines, options)
        if rows:
            samples[separator] = rows
    if not samples and skipped_lines:
        raise EventbatchError(f"there is no header at line {options.header_row}. Correct `header_row`.")
    if not samples:
        raise EventbatchError("the file is empty, or starts with no header. A CSV file needs at least that.")

    candidates = []
    for separator, rows in samples.items():
        row = _row_of_names(rows, may_be_short=options.pad_rows)
        if row is not None:
            candidates.append(Header(row, separator, rows))
    if candidates and not options.header_row:
        return max(candidates, key=_score)
    first_rows = [Header(rows[0], separator, rows) for separator, rows in samples.items()]
    return max(first_rows, key=lambda header: len(header.row.cells))


def _sample_rows(lines: list[bytes], separator: str, skipped_lines: int, options: FileOptions) -> list[Row]:
    text = [line.decode(errors="replace") for line in lines[skipped_lines : skipped_lines + _SAMPLE_LINES]]
    reader = csv.reader(
        text,
        delimiter=separator,
        skipinitialspace=separator != " ",
        quotechar='"' if options.quoted else None,
        escapechar=options.escape,
    )
    rows = []
    first_line = skipped_lines + 1
    # What is wrong with a row is reported when it is read.
    with suppress(csv.Error):
        for cells in reader:
            last_line = skipped_lines + reader.line_num
            rows.append(Row([cell.strip() for cell in cells], first_line, last_line))
            first_line = last_line + 1
    return [row for row in rows if any(row.cells)]


def _row_of_names(rows: list[Row], *, may_be_short: bool) -> Row | None:
    """Return the first row that names each column in use. The first column may be an index, which has no name."""
    # The table's width is the one that accounts for the most separators.
    rows_by_width = Counter(len(row.cells) for row in rows)
    width = max(rows_by_width, key=lambda width: rows_by_width[width] * (width - 1))
    if may_be_short:
        width = max(rows_by_width)
    if width == 1:
        return None
    full_rows = [row for row in rows if len(row.cells) == width]
    used_columns = [column for column in range(1, width) if any(row.cells[column] for row in full_rows)]
    for row in full_rows:
        if not all(row.cells[column] for column in used_columns):
            continue
        looks_like_data = any(_NUMBER_OR_TIME.fullmatch(cell) for cell in row.cells)
        if row == rows[0] or not looks_like_data:
            return row
        # One such row may be a note above the header. After that, the data has begun.
        if row != full_rows[0]:
            return None
    return None


def _score(header: Header) -> tuple[float, int, int]:
    """Rank a header by the share of the rows below it that are as wide, then by coming first, then by its width."""
    width = len(header.row.cells)
    is_as_wide = [len(row.cells) == width for row in header.sample if row.first_line >= header.row.first_line]
    return sum(is_as_wide) / len(is_as_wide), -header.row.first_line, width
