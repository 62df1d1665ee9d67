"""CSV files. Every column is read as text, and typed later by its use, so `007` and `NA` survive."""

import codecs
import csv
import io
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.csv

from eventbatch.errors import EventbatchError
from eventbatch.read.arrow import mark_untyped
from eventbatch.read.files import File
from eventbatch.read.options import FileOptions
from eventbatch.read.parts import Part

_SEPARATORS = ",\t;|"
_START_BYTES = 2**20
_BLOCK_BYTES = 2**24


class CsvPart(Part):
    def __init__(self, file: File, options: FileOptions) -> None:
        self._path = path = Path(file.name)
        with pa.input_stream(path) as stream:
            start = stream.read(_START_BYTES)
        self._encoding = "utf-16" if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf8"
        text = start.decode(self._encoding, errors="replace").lstrip("\ufeff\r\n")
        if not text:
            raise EventbatchError("the file is empty. A CSV file needs at least a header.")
        header = io.StringIO(text, newline="").readline()
        try:
            splits = {separator: next(csv.reader([header], delimiter=separator)) for separator in _SEPARATORS}
        except csv.Error as error:
            raise EventbatchError(f"the first line is not a CSV header ({error}).") from error
        self._separator = max(splits, key=lambda separator: len(splits[separator]))
        self.names = splits[self._separator]
        self._is_bare_header = header == text
        self._quotes_are_sound = False

    def head(self, names: Sequence[str]) -> pa.Table:
        if not self._is_bare_header:
            with pyarrow.csv.open_csv(self._path, *self._options(names)) as reader:
                for batch in reader:
                    return mark_untyped(pa.table(batch), names)
        return mark_untyped(pa.table({name: pa.nulls(0, pa.string()) for name in names}), names)

    def tables(self, names: Sequence[str], max_bytes: int | None = None) -> Iterator[pa.Table]:
        yield mark_untyped(self._read(names), names)

    def extent(self, names: Sequence[str]) -> tuple[int, int]:
        table = self._read(names)
        return len(table), table.nbytes

    def _read(self, names: Sequence[str]) -> pa.Table:
        if self._is_bare_header:
            return self.head(names)
        table = pyarrow.csv.read_csv(self._path, *self._options(names))
        if not self._quotes_are_sound and self._count_lines() != len(table) + 1:
            self._check_quotes()
        self._quotes_are_sound = True
        return table

    def _count_lines(self) -> int:
        count, last = 0, b""
        with pa.input_stream(self._path) as stream:
            while block := stream.read(_BLOCK_BYTES):
                count, last = count + block.count(b"\n"), block[-1:]
        return count + (last != b"\n")

    def _check_quotes(self) -> None:
        """Arrow lets a stray quote swallow the rows after it. Python's slower reader notices."""
        limit = csv.field_size_limit(_BLOCK_BYTES)
        encoding = "utf-8-sig" if self._encoding == "utf8" else self._encoding
        with io.TextIOWrapper(pa.input_stream(self._path), encoding, errors="replace", newline="") as text:
            rows, line = csv.reader(text, delimiter=self._separator, strict=True), 1
            try:
                for _ in rows:
                    line = rows.line_num + 1
            except csv.Error as error:
                raise EventbatchError(
                    f"a quote in the row at line {line} does not close where a value ends ({error}). "
                    "Put such values in quotes, with their own quotes doubled."
                ) from error
            finally:
                csv.field_size_limit(limit)

    def _options(self, names: Sequence[str]) -> tuple[object, object, object]:
        return (
            pyarrow.csv.ReadOptions(block_size=_BLOCK_BYTES, encoding=self._encoding),
            pyarrow.csv.ParseOptions(delimiter=self._separator, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                include_columns=names,
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
