"""A table as it was read: its columns, its keys and its times."""

from dataclasses import dataclass
from typing import Any

from eventbatch.backend.columns import Codes
from eventbatch.read.times import Times


@dataclass(frozen=True)
class RawTable:
    place: str
    columns: dict[str, Any]
    keys: Codes
    times: Times | None
