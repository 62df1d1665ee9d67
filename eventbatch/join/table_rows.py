"""One table after the join: its columns, and for each row whose it is and when it became known."""

from dataclasses import dataclass, field

from eventbatch.backend.array_types import Array
from eventbatch.backend.columns import AnyColumn


@dataclass(frozen=True)
class SecondKey:
    """What a table's entities are, where it has a `sample_key`. Tables with the same one number them alike."""

    column: str
    """The column of the samples that holds each one's entity for this table."""
    entity_count: int
    """The last entity has no rows. It is that of the samples whose key is missing."""


@dataclass(frozen=True)
class FilterWaits:
    """The result of the `where` of an aggregate or a label. `visibility.py` says what a wait is."""

    until: Array  # [rows]


@dataclass(frozen=True)
class TableRows:
    """A table of events, the samples, a keyed table or a lookup table. Every array has the shape [rows].

    Events keep the order of their source. A keyed table has one row for each entity, in the order of the entities.
    """

    columns: dict[str, AnyColumn]
    entities: Array
    """Each row's entity, or -1 if the row is left out or belongs to no sample."""
    times: Array | None
    """Each row's time on the clock. For the samples, these are the cut-offs."""
    known: Array | None = None
    """When each row became known, which is never before its time. None if no row is late."""
    order: Array | None = None
    """The rows in the order that settles ties, with a group's rows side by side. None for the source's order."""
    leaders: Array | None = None
    """A number that the rows of one event share with no other row. None if rows are not grouped into events."""
    sources: Array | None = None
    """Each row's number in its source, or -1 if it has none. None if the rows are those of the source."""
    second_key: SecondKey | None = None
    """None if the entities are those of the samples."""
    filters: dict[str, FilterWaits] = field(default_factory=dict)
    """By `Aggregate.filter_name`."""
    static_entities: Array | None = None
    """In a table with `static_rows`, the entity of each of those, and -1 for other rows."""

    def __len__(self) -> int:
        return len(self.entities)

    @property
    def event_times(self) -> Array:
        """The `times` of a table that the spec's checks have shown to have them."""
        assert self.times is not None
        return self.times

    @property
    def visible_from(self) -> Array | None:
        """The least `visible_until` that sees each row. None in a table with no time, which every sample sees."""
        return self.times if self.known is None else self.known
