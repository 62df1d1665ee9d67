"""CSV files. Every column is read as text, and typed later by its use, so `007` and `NA` survive."""

import codecs
import csv
import io
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.csv

from eventbatch.errors import EventbatchError
from eventbatch.read.parts import Part

_SEPARATORS = ",\t;|"
_START_BYTES = 2**20
_BLOCK_BYTES = 2**24


class CsvPart(Part):
    untyped = True

    def __init__(self, path: Path) -> None:
        self.label, self._path = path.name, path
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

    def head(self, names: Sequence[str]) -> pa.Table:
        if not self._is_bare_header:
            with pyarrow.csv.open_csv(self._path, *self._options(names)) as reader:
                for batch in reader:
                    return pa.table(batch)
        return pa.table({name: pa.nulls(0, pa.string()) for name in names})

    def read(self, names: Sequence[str]) -> pa.Table:
        return self.head(names) if self._is_bare_header else pyarrow.csv.read_csv(self._path, *self._options(names))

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
