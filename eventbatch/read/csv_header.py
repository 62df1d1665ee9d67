"""Find a CSV file's separator and its header, below any title. Columns go by name, so a wrong guess is loud."""

import csv
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

from eventbatch.errors import EventbatchError
from eventbatch.read.options import FileOptions

_SEPARATORS = ",\t;|"
_SAMPLE_LINES = 200
_LIKE_DATA = re.compile(r"[-+]?\d[-+\d.,:/ TZ]*")


@dataclass(frozen=True)
class Row:
    cells: list[str]
    first_line: int
    last_line: int


@dataclass(frozen=True)
class Header:
    row: Row
    separator: str
    sample: list[Row]
    """The first rows of the file that are not blank, the header among them."""

    @property
    def fit(self) -> tuple[float, int, int]:
        """Rank by how many rows below have as many cells, then by coming first, then by width."""
        width = len(self.row.cells)
        agree = [len(row.cells) == width for row in self.sample if row.first_line >= self.row.first_line]
        return sum(agree) / len(agree), -self.row.first_line, width


def _rows(lines: list[bytes], separator: str, skipped: int, *, quoted: bool) -> list[Row]:
    text = (line.decode(errors="replace") for line in lines[skipped : skipped + _SAMPLE_LINES])
    reader = csv.reader(text, delimiter=separator, skipinitialspace=separator != " ", quotechar='"' if quoted else None)
    rows, line = [], skipped + 1
    # What is wrong with a row is said when it is read.
    with suppress(csv.Error):
        for cells in reader:
            rows.append(Row([cell.strip() for cell in cells], line, skipped + reader.line_num))
            line = skipped + reader.line_num + 1
    return [row for row in rows if any(row.cells)]


def _naming_row(rows: list[Row]) -> Row | None:
    """Return the first row that names each column in use. The first column may be an index, which has no name."""
    counts = Counter(len(row.cells) for row in rows)
    width = max(counts, key=lambda width: counts[width] * (width - 1))
    full = [row for row in rows if len(row.cells) == width > 1]
    used = [column for column in range(1, width) if any(row.cells[column] for row in full)]
    for row in full:
        if all(row.cells[column] for column in used):
            if row is rows[0] or not any(map(_LIKE_DATA.fullmatch, row.cells)):
                return row
            if row is not full[0]:
                break
    return None


def find_header(lines: list[bytes], options: FileOptions) -> Header:
    skipped, separators = (options.header_row or 1) - 1, options.separator or _SEPARATORS
    samples = {s: rows for s in separators if (rows := _rows(lines, s, skipped, quoted=options.quoted))}
    if not samples and skipped:
        raise EventbatchError(f"there is no header at line {options.header_row}. Correct `header_row`.")
    if not samples:
        raise EventbatchError("the file is empty, or starts with no header. A CSV file needs at least that.")
    found = [Header(row, separator, rows) for separator, rows in samples.items() if (row := _naming_row(rows))]
    if found and not options.header_row:
        return max(found, key=lambda header: header.fit)
    return max((Header(rows[0], s, rows) for s, rows in samples.items()), key=lambda header: len(header.row.cells))
