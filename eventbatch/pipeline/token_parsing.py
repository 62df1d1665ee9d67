"""Cut a stream of ids back into rows. A model may write anything, so what does not parse is flagged, and not guessed.

A row is its table's fields in their order. The parser keeps every reading of the current row that is still possible,
and ends the row at the first id that continues none of them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from eventbatch.backend.output_groups import Markers
from eventbatch.backend.special_ids import IGNORE, MISSING, PAD, UNKNOWN

_AMBIGUOUS = "tokens that can be read in several ways"


@dataclass(frozen=True)
class FieldPattern:
    """Which ids one field of a row takes."""

    ids: range
    is_optional: bool = False
    repeats: bool = False

    def accepts(self, number: int) -> bool:
        return number in self.ids or number in (UNKNOWN, MISSING)


@dataclass(frozen=True)
class ParsedRow:
    """A row, or with a `problem` a stretch of ids that is none."""

    start: int
    """The position of its first id in the sequence."""
    table: int | None = None
    ids: tuple[tuple[int, int], ...] = ()
    """Each id, after the number of its field in the table."""
    gap: int | None = None
    """The gap token before it."""
    problem: str | None = None

    @property
    def last_field(self) -> int:
        return self.ids[-1][0] if self.ids else -1


@dataclass(frozen=True)
class Grammar:
    tables: Sequence[Sequence[FieldPattern]]
    markers: Markers
    gap_ids: range
    has_groups: bool
    """Whether an event may have several rows. If not, a separator follows each row."""

    def parse(self, ids: Sequence[int]) -> Iterator[ParsedRow]:
        """Yield the rows of one sequence, which may be a continuation of another."""
        readings: list[ParsedRow] = []
        gap, gap_position = None, 0
        for position, number in self._body(ids):
            continued = self._continued(readings, number)
            if continued:
                readings = continued
                continue
            if readings:
                yield self._settled(readings)

            blank_rows = [ParsedRow(position, table, gap=gap) for table in range(len(self.tables))]
            readings = self._continued(blank_rows, number)
            if gap is not None and not readings:
                yield ParsedRow(gap_position, gap=gap, problem="a gap token with no event after it")
            gap, gap_position = (number, position) if number in self.gap_ids else (None, 0)
            if not readings and gap is None and number not in self.markers.separator:
                yield ParsedRow(position, problem="a token that starts no row")

        if readings:
            yield self._settled(readings)
        if gap is not None:
            yield ParsedRow(gap_position, gap=gap, problem="a gap token with no event after it")

    def _body(self, ids: Sequence[int]) -> list[tuple[int, int]]:
        """Return the positions and ids that are left without padding, the markers before, and all from the end on."""
        real = [position for position, number in enumerate(ids) if number not in (PAD, IGNORE)]
        if not real:
            return []
        start, stop = real[0], real[-1] + 1
        if tuple(ids[start : start + len(self.markers.head)]) == self.markers.head:
            start += len(self.markers.head)
        ends = set(self.markers.tail) - set(self.markers.separator)
        stop = next((position for position in range(start, stop) if ids[position] in ends), stop)
        return [(position, ids[position]) for position in range(start, stop)]

    def _continued(self, readings: Sequence[ParsedRow], number: int) -> list[ParsedRow]:
        """Return the readings that one more id leaves, with at most one for each table and field."""
        # A special id names no field. If the row could end before it, then it may as well start the next.
        is_delimited = self.markers.separator and not self.has_groups
        could_start_another = number in (UNKNOWN, MISSING) and any(map(self._is_whole, readings)) and not is_delimited

        continued: dict[tuple[int | None, int], ParsedRow] = {}
        for reading in readings:
            for field in self._next_fields(reading, number):
                is_ambiguous = could_start_another or (reading.table, field) in continued
                problem = _AMBIGUOUS if is_ambiguous else reading.problem
                continued[reading.table, field] = replace(reading, ids=(*reading.ids, (field, number)), problem=problem)
        return list(continued.values())

    def _next_fields(self, reading: ParsedRow, number: int) -> Iterator[int]:
        assert reading.table is not None
        fields, last = self.tables[reading.table], reading.last_field
        if reading.ids and fields[last].repeats and fields[last].accepts(number):
            yield last
        for field in range(last + 1, len(fields)):
            if fields[field].accepts(number):
                yield field
            if not fields[field].is_optional:
                return

    def _is_whole(self, reading: ParsedRow) -> bool:
        assert reading.table is not None
        rest = self.tables[reading.table][reading.last_field + 1 :]
        return bool(reading.ids) and all(field.is_optional for field in rest)

    def _settled(self, readings: Sequence[ParsedRow]) -> ParsedRow:
        """Return the only whole reading, or else a row that says what is wrong."""
        whole = list(filter(self._is_whole, readings))
        if len(whole) == 1 and not whole[0].problem:
            return whole[0]
        return ParsedRow(readings[0].start, gap=readings[0].gap, problem=_AMBIGUOUS if whole else "an incomplete row")
