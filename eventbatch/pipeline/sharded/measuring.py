"""Measure the `Sizes` of a partition, in far less memory than preparing it takes.

Every figure is a count, and none is a reading of the memory in use. So all machines cut the same shards.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

import numpy as np
import pyarrow.compute as pc

from eventbatch.backend.columns import Codes, Column, Lists
from eventbatch.backend.event_ranges import ALWAYS
from eventbatch.backend.ragged import running_totals
from eventbatch.encode.encodings import Raw
from eventbatch.encode.encodings.text import TextEncoder
from eventbatch.encode.fields import FieldSource
from eventbatch.encode.state import FittedState
from eventbatch.features.memory_costs import Amount, ValueCounts, WindowCounts
from eventbatch.features.windows.find_windows import Windows
from eventbatch.join.database import SAMPLES
from eventbatch.join.linked_columns import Walk
from eventbatch.join.rows_by_key import RowsByKey, take_or_fill
from eventbatch.join.schema import Route
from eventbatch.join.source_tables import Relations
from eventbatch.pipeline.sharded.costs import cutoffs_of_an_entity
from eventbatch.pipeline.sharded.needs import table_of_samples
from eventbatch.pipeline.sharded.window_sizes import RowContents, count_in_windows, numbered_values, rows_in_windows
from eventbatch.read import durations
from eventbatch.read.arrow import TEXT
from eventbatch.read.durations import Duration
from eventbatch.spec.resolved import ResolvedSpec

_FEWEST_TOKENS_A_BYTE = 1 / 6
"""For text whose tokenizer is not trained yet. The partition is measured again once it is."""
_STRINGS_TOKENIZED = 256
_CUTOFFS_TRIED = 4


def read_by(source: FieldSource) -> tuple[str | None, str | None]:
    """Return the table and the column that a field's values come from, also through an aggregate."""
    origin = source.aggregate or source
    return origin.table, origin.column


class PartitionSizes:
    """An amount has an element for each of `hashes`, and then one for the tables that every partition has whole."""

    def __init__(
        self, spec: ResolvedSpec, state: FittedState, relations: Relations, row_hashes: Mapping[str | None, np.ndarray]
    ) -> None:
        """`row_hashes` has the hash of each row, for the tables that are cut by entity."""
        self._spec = spec
        self._relations = relations
        self._backend = relations.backend
        self._encoders = {
            source.place: state.encoders.get(field.key) for field in spec.all_fields for source in field.field_sources
        }
        self.hashes = np.unique(np.concatenate([np.zeros(0, np.int64), *map(np.unique, row_hashes.values())]))
        self._entities = {table: self.hashes.searchsorted(own) for table, own in row_hashes.items()}
        if spec.samples and table_of_samples(spec) in self._entities:
            self._entities[SAMPLES] = self._entities[table_of_samples(spec)]
        self._counted: dict[str, ValueCounts | None] = {}

    def rows(self, table: str | None) -> np.ndarray:
        """Count the rows of a table that is cut by entity."""
        return np.bincount(self._entities[table], minlength=len(self.hashes) + 1)

    def values(self, source: FieldSource) -> ValueCounts | None:
        if source.place not in self._counted:
            self._counted[source.place] = self._count_values(source)
        return self._counted[source.place]

    def has_groups(self, table: str) -> bool:
        return self._spec.tables[table].group is not None

    def over_samples(
        self, tables: Sequence[str], window: Duration | None, amount: Callable[[np.ndarray], np.ndarray]
    ) -> Amount:
        entities, cutoffs, weight = self._samples
        lengths = np.zeros(len(entities), np.int64)
        for name in self._entities.keys() & tables:
            table = self._relations[name]
            own = np.where(table.kept, self._entities[name], -1)
            events = RowsByKey.of(own, len(self.hashes), table.times, self._backend)
            starts, stops = events.ranges(entities, cutoffs)
            if window is not None:
                starts = events.ranges(entities, cutoffs - durations.on_clock(window, self._relations.clock))[1]
            lengths += stops - starts
        return weight * np.bincount(entities, amount(lengths), len(self.hashes) + 1)

    def in_windows(self, source: FieldSource) -> WindowCounts:
        aggregate = source.aggregate
        assert aggregate
        name = aggregate.table
        # The windows of a second key are not those of the samples' entities.
        if aggregate.column is None or name not in self._entities or self._spec.tables[name].sample_key:
            return WindowCounts()
        entities, cutoffs, weight = self._samples
        windows = Windows(entities, cutoffs - self._relations.cutoff_margin, len(self.hashes), self._backend)
        ranges = rows_in_windows(aggregate, self._relations[name], self._entities[name], windows)
        contents = self._contents_of_rows(source, name, aggregate.column)
        return count_in_windows(aggregate, windows, ranges, contents, weight)

    def _contents_of_rows(self, source: FieldSource, table: str, name: str) -> RowContents:
        route = self._spec.schema.route(table, name)
        column = self._relations[route.table].own.get(route.column)
        row_count = len(self._relations[table])
        if column is None:
            # It is derived through links, so its values are not known yet.
            return RowContents(np.ones(row_count, np.int64), np.arange(row_count), row_count)
        items = (column.items if isinstance(column, Lists) else column).as_codes(self._backend)
        sizes = self._along_links(table, route, self._values_of_rows(source, column))
        if isinstance(column, Lists) or any(hop.link.many for hop in route.hops):
            return RowContents(sizes, np.arange(row_count), len(items.dictionary))
        return RowContents(sizes, self._along_links(table, route, numbered_values(items)), len(items.dictionary))

    @cached_property
    def _samples(self) -> tuple[np.ndarray, np.ndarray, float]:
        """Each sample's entity and cut-off, and how many samples each stands for."""
        options, everyone = self._spec.samples, np.arange(len(self.hashes))
        if options is None or SAMPLES not in self._entities:
            return everyone, np.full(len(everyone), ALWAYS), 1.0
        table = self._relations[SAMPLES]
        times = np.full(len(table), ALWAYS) if table.times is None else np.asarray(table.times)
        entities, times = self._entities[SAMPLES][table.kept], times[table.kept]
        if not options.is_scheduled or not len(times):
            return entities, times, 1.0
        # A few cut-offs that are spread over the table's times stand for a schedule.
        tried = np.sort(times)[(2 * np.arange(_CUTOFFS_TRIED) + 1) * len(times) // (2 * _CUTOFFS_TRIED)]
        entities = np.unique(entities)
        weight = cutoffs_of_an_entity(self._spec) / _CUTOFFS_TRIED
        return entities.repeat(_CUTOFFS_TRIED), np.tile(tried, len(entities)), weight

    def _by_entity(self, table: str | None, counts: np.ndarray) -> np.ndarray:
        if table in self._entities:
            return np.bincount(self._entities[table], counts, len(self.hashes) + 1)
        return np.append(np.zeros(len(self.hashes)), counts.sum())

    def _count_values(self, source: FieldSource) -> ValueCounts | None:
        table, name = read_by(source)
        if name is None or table not in self._relations.tables:
            return None
        route = self._spec.schema.route(table, name)
        column = self._relations[route.table].own.get(route.column)
        many = [hop for hop in route.hops if hop.link.many]
        is_text = source.encoding.gives_pieces
        if column is None or not (is_text or many or isinstance(column, Lists)):
            return None

        at_target = self._values_of_rows(source, column)
        of_rows = self._along_links(table, route, at_target)
        is_of_events = table is not SAMPLES and self._spec.tables[table].has_events
        of_samples: Amount = 0.0
        if source.view is None and table is not SAMPLES and (source.aggregate or not is_of_events):
            of_samples = self.over_samples([], None, lambda lengths: lengths + of_rows.sum() / max(len(of_rows), 1))

        has_size = isinstance(column, Lists) and column.size is not None
        is_vector = isinstance(source.encoding, Raw) and not many and bool(source.encoding.size or has_size)
        varies = bool(many) and any(hop.is_timed for hop in route.hops[route.hops.index(many[0]) :])
        is_linked = bool(route.hops) and is_of_events and not varies and not source.aggregate
        return ValueCounts(
            of_rows=self._by_entity(table, of_rows),
            of_samples=of_samples,
            distinct=self._by_entity(route.table, self._once_each(column, at_target) if is_text else at_target),
            is_vector=is_vector,
            is_shared=is_linked or (is_text and not many and not isinstance(column, Lists)),
        )

    def _values_of_rows(self, source: FieldSource, column: Column | Lists) -> np.ndarray:
        """Count the encoded values that each row of a column gives."""
        if isinstance(column, Lists) and not source.encoding.gives_pieces:
            return np.diff(column.offsets)
        if isinstance(column, Lists):
            return _sums(self._values_of_rows(source, column.items), column.offsets[:-1], column.offsets[1:])
        if not (source.encoding.gives_pieces and isinstance(column, Codes) and column.type == TEXT):
            return np.ones(len(column), np.int32)
        sizes = pc.binary_length(column.dictionary).fill_null(0).to_numpy()
        tokens = np.ceil(sizes * self._tokens_a_byte(source, column)).astype(np.int32)
        return np.asarray(tokens[column.codes])

    def _tokens_a_byte(self, source: FieldSource, column: Codes) -> float:
        encoder = self._encoders[source.place]
        if not isinstance(encoder, TextEncoder):
            return _FEWEST_TOKENS_A_BYTE
        # The order of rows depends on how files were spilled, so strings are chosen by their own order.
        strings = column.value_counts(self._backend)[0].sort()
        some = strings.take(np.arange(0, len(strings), max(len(strings) // _STRINGS_TOKENIZED, 1)))
        return len(encoder.tokenize(some)[0]) / max(pc.sum(pc.binary_length(some)).as_py() or 0, 1)

    def _once_each(self, column: Column | Lists, counts: np.ndarray) -> np.ndarray:
        """Share out each distinct string's count among the rows that have it."""
        if not isinstance(column, Codes):
            return counts
        distinct = numbered_values(column)
        return np.asarray(counts / np.bincount(distinct)[distinct])

    def _along_links(self, table: str | None, route: Route, counts: np.ndarray) -> np.ndarray:
        """Take a count for each row where a route ends, and sum those that each of the table's rows reaches."""
        links = [self._relations[hop.table].match(hop.name) for hop in route.hops]
        first_many = next((number for number, link in enumerate(links) if link.hop.link.many), len(links))
        for link in reversed(links[first_many + 1 :]):
            if link.hop.link.many:
                counts = _sums(counts[link.target_rows.rows], *link.target_rows.ranges(link.keys))
            else:
                counts = take_or_fill(counts, link.target_rows.last(link.keys), 0, self._backend)

        times = self._relations[table].times
        walk = Walk(self._backend, times).along(links[:first_many])
        if first_many == len(links):
            return walk.take_array(counts, fill=0)
        rows = links[first_many].target_rows
        return _sums(counts[rows.rows], *rows.ranges(walk.take_array(links[first_many].keys, fill=-1), times))


def _sums(counts: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    totals = running_totals(counts)
    return np.asarray(totals[stops] - totals[starts])
