"""Read a table whole: its columns, its keys and its times."""

from dataclasses import dataclass
from typing import Any

from eventbatch.backend.columns import Codes
from eventbatch.backend.protocol import Backend
from eventbatch.read.keys import read_keys
from eventbatch.read.options import Rows
from eventbatch.read.source import Source
from eventbatch.read.times import Times, read_times


@dataclass(frozen=True)
class RawTable:
    place: str
    columns: dict[str, Any]
    keys: Codes
    times: Times | None


class TableReader:
    def __init__(self, place: str, options: Rows, frame: object | None, key: str, key_place: str) -> None:
        self.source, self._options = Source(place, options, frame), options
        self._key, self._key_place = key, f"{place}.{key_place}"
        self.source.want(self._key, self._key_place)
        if options.time is not None:
            self.source.want(options.time, f"{place}.time")

    def read(self, backend: Backend, *, head: bool = False) -> RawTable:
        place, time = self.source.place, self._options.time
        columns = self.source.head(backend) if head else self.source.read(backend)
        with self.source.at(self._key, self._key_place):
            keys = read_keys(columns[self._key], backend)
        with self.source.at(time or "", f"{place}.time"):
            times = None if time is None else read_times(columns[time], self._options, backend)
        return RawTable(place, columns, keys, times)
