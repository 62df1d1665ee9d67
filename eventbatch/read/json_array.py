"""JSON files that are one array of objects. Python's `json` reads an object at a time, so the file is never whole."""

import codecs
import json
import re
from collections.abc import Callable, Iterator, Sequence

import pyarrow as pa

from eventbatch.errors import EventbatchError
from eventbatch.read.errors import reading
from eventbatch.read.files import File
from eventbatch.read.json_records import DECODER, Record, table_of
from eventbatch.read.options import FileOptions
from eventbatch.read.text_files import HEAD_BYTES, MAX_ROW_BYTES, TextFragment

_START_BYTES = 4096
_MAX_TABLE_BYTES = 2**22
_BEFORE_OBJECT = re.compile(r"[\s\ufeff]*([\[,])\s*")
_END = re.compile(r"[\s\ufeff]*(\[\s*)?\]\s*")


def is_json_array(file: File) -> bool:
    """Say whether a file starts as an array of objects does, or is an empty array."""
    with file.content() as content:
        start = content.stream.read(_START_BYTES)
    return re.match(r"[\s\ufeff]*\[\s*[{\]]", start.decode(json.detect_encoding(start), "ignore")) is not None


class JsonArrayFragment(TextFragment):
    takes_parts = True

    def __init__(self, file: File, options: FileOptions) -> None:
        super().__init__(file, options)
        self.names = []
        self._has_all_names = False
        self._add_names(next(self._record_batches(HEAD_BYTES)))

    def search_names(self, is_sought: Callable[[str], bool]) -> None:
        if self._has_all_names:
            return
        with reading(self._file.label):
            for records in self._record_batches(HEAD_BYTES):
                self._add_names(records)
                if any(map(is_sought, self.names)):
                    return
        self._has_all_names = True

    def tables(self, names: Sequence[str], max_bytes: int | None = None) -> Iterator[pa.Table]:
        first = 1
        for records in self._record_batches(min(max_bytes or _MAX_TABLE_BYTES, _MAX_TABLE_BYTES)):
            yield table_of(records, names, start=f"object {first}")
            first += len(records)

    def _add_names(self, records: list[Record]) -> None:
        keys = [key for record in records for key in record]
        self.names = list(dict.fromkeys(self.names + keys))

    def _record_batches(self, size: int) -> Iterator[list[Record]]:
        """Yield the objects of about `size` bytes at a time, in at least one batch."""
        rest = ""
        count = 0
        retry_length = 0
        chunks = codecs.iterdecode(self._chunks(max(size, _START_BYTES)), "utf-8")
        for chunk in _with_an_empty_last(chunks):
            rest += chunk
            if chunk and len(rest) < retry_length:
                continue
            records, rest = _leading_records(rest, is_start=count == 0)
            count += len(records)
            if records:
                yield records
            if len(rest) > MAX_ROW_BYTES:
                break
            # An object that spans many chunks is not parsed again for each of them.
            retry_length = 2 * len(rest)

        _check_end(rest, count)
        if not count:
            yield []


def _with_an_empty_last(chunks: Iterator[str]) -> Iterator[str]:
    yield from chunks
    yield ""


def _leading_records(text: str, *, is_start: bool) -> tuple[list[Record], str]:
    """Parse the whole objects at the start of `text`, each after its bracket or comma. Return them, and the rest.

    >>> _leading_records('[{"a": 1}, {"a": 2}, {"a"', is_start=True)
    ([{'a': 1}, {'a': 2}], ', {"a"')
    """
    records: list[Record] = []
    end = 0
    while True:
        mark = _BEFORE_OBJECT.match(text, end)
        expected = "[" if is_start and not records else ","
        if mark is None or mark[1] != expected or not text.startswith("{", mark.end()):
            break
        try:
            record, end = DECODER.raw_decode(text, mark.end())
        except (ValueError, RecursionError):
            # The next chunk may complete the object. If none does, `_check_end` says what is wrong.
            break
        records.append(record)
    return records, text[end:]


def _check_end(rest: str, count: int) -> None:
    """Raise an error unless what follows the last object closes the array."""
    end = _END.fullmatch(rest)
    if end is not None and bool(end[1]) == (count == 0):
        return
    reason = f"{rest.strip()[:40]!r} follows" if rest.strip() else "the file ends"
    raise EventbatchError(
        f"is not one JSON array of objects: after {count:,} of them, {reason}. Repair it, or export it again."
    )
