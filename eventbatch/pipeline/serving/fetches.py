"""Work out the queries that bring a request's rows, by following the spec's keys and links from the samples."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta

import pyarrow as pa

from eventbatch.features.inputs.candidates import Candidates
from eventbatch.features.inputs.graph import Graph
from eventbatch.join.database import SAMPLES
from eventbatch.join.schema import Hop, Route, place_of
from eventbatch.pipeline.serving.known_options import unknown_options
from eventbatch.pipeline.serving.plan import Plan
from eventbatch.pipeline.serving.reach import Reach, reaches
from eventbatch.pipeline.serving.requirements import Fetch, Requirements, TableRequirements
from eventbatch.read.as_trained import ReadAs

_Values = tuple[str | None, tuple[str, ...]]
"""A table or the samples, and those of its columns that hold some keys."""


def requirements_of(plan: Plan) -> Requirements:
    finder = _Finder(plan)
    fetches = finder.run()
    columns = {
        name: {column: _type_of(plan.trained[name].get(column)) for column in plan.columns[name]}
        for name in plan.readers
    }
    tables = {
        name: TableRequirements(columns[name], tuple(fetch for fetch in fetches if fetch.table == name))
        for name in plan.readers
        if name is not SAMPLES
    }
    offset = finder.duration(plan.spec.samples.shift if plan.spec.samples else 0)
    return Requirements(columns.get(SAMPLES, {}), tables, fetches, offset)


def _type_of(trained: ReadAs | None) -> pa.DataType | None:
    if trained is None or trained.is_list is None:
        return None
    return pa.large_list(trained.type) if trained.is_list else trained.type


class _Finder:
    """Lists fetches, each after those that it takes its keys from."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._spec, self._schema, self._readers = plan.spec, plan.spec.schema, plan.readers
        self._reaches = reaches(self._spec, self._may_be_list)
        self._fetches: list[Fetch] = []

    def run(self) -> tuple[Fetch, ...]:
        whole_tables = self._whole_tables()
        for table, reason in whole_tables.items():
            self._add(Fetch(table, reason=reason))
        for name in self._readers:
            if name is SAMPLES or name in whole_tables:
                self._follow_links(name)

        for name, reader in self._readers.items():
            if name is not SAMPLES and reader.is_joined:
                self._add_rows_of_samples(name)

        for part in self._spec.inputs.values():
            if isinstance(part, Graph):
                self._add_graph(part)
            elif isinstance(part, Candidates) and part.given is not None and part.items:
                self._add_candidates(part.given, *part.items)
        return tuple(self._fetches)

    def duration(self, count: int) -> timedelta | int:
        return count if self._spec.counts_ticks else timedelta(microseconds=count)

    def _may_be_list(self, table: str | None, column: str) -> bool:
        trained = self._plan.trained[table].get(column)
        return trained is None or trained.is_list is not False

    def _whole_tables(self) -> Mapping[str, str]:
        """Return the tables of which any row may matter, each with the reason."""
        unknown = next(unknown_options(self._plan.inputs.spec), None)
        if unknown is not None:
            return {name: f"{unknown} may reach any row" for name in self._readers if name is not SAMPLES}
        reasons = {}
        for name, part in self._spec.inputs.items():
            if not (isinstance(part, Graph) or (isinstance(part, Candidates) and part.given is not None)):
                for request in part.lookup_tables(self._spec.tables):
                    reasons[request.table] = f"inputs.{name} may use any of its rows"
        return reasons

    def _add(self, fetch: Fetch) -> None:
        """Add a fetch, unless it cannot find a new row."""
        derived = [*self._derived(fetch.table, fetch.key), *self._derived(fetch.source, fetch.values)]
        if derived:
            fetch = Fetch(fetch.table, reason=f"{derived[0]} is derived, so no query can look rows up by it")
        if any(earlier.table == fetch.table and not earlier.key for earlier in self._fetches):
            return
        for earlier in reversed(self._fetches):
            if earlier == fetch:
                return
            if earlier.table == fetch.source:
                break
        self._fetches.append(fetch)

    def _derived(self, table: str | None, names: Iterable[str]) -> list[str]:
        return [f"{place_of(table)}.derive.{name}" for name in names if name in self._schema.options[table].derive]

    # Links

    def _follow_links(self, table: str | None) -> None:
        """Fetch what the rows of a table link to: for their entity, time and filter, and for their fields."""
        self._follow_structure(table)
        self._follow_names(table, self._readers[table].named)

    def _follow_structure(self, table: str | None) -> None:
        self._follow_names(table, [name for _, name in self._schema.structure(table)])

    def _follow_names(self, table: str | None, names: Iterable[str]) -> None:
        for name in names:
            for hop in self._schema.hops(table, name):
                self._follow(hop)

    def _follow(self, hop: Hop) -> None:
        """Fetch all rows that a link could find. Which of them it does find depends on their own times and filter."""
        own_columns, target_columns = self._schema.ends(hop)
        self._add(Fetch(hop.link.table, target_columns, hop.table, own_columns))
        self._follow_structure(hop.link.table)

    def _against(self, hop: Hop) -> Fetch:
        """Return the fetch of the rows that link to those which the link's target has so far."""
        assert hop.table is not None
        own_columns, target_columns = self._schema.ends(hop)
        return Fetch(hop.table, own_columns, hop.link.table, target_columns)

    # The entity's own rows

    def _sample_values(self, name: str | None = None) -> _Values:
        """Say where the values of a column of the samples are, by default their entity. A link may lead there."""
        if self._spec.samples is None:
            return SAMPLES, ()
        route = self._schema.route(SAMPLES, name or self._spec.samples.entity)
        return route.table, (route.column,)

    def _add_rows_of_samples(self, table: str) -> None:
        """Fetch the rows whose entity is the sample's own, or its `sample_key`."""
        options = self._spec.tables[table]
        own_names, sample_names = options.entity_columns, options.sample_key
        reach = self._reaches.get(table, Reach(reason="it is matched with the samples"))
        if sample_names is None or len(sample_names) == 1:
            self._add_rows_of(table, self._sample_values(sample_names[0] if sample_names else None), reach)
        elif {*own_names} <= {*self._plan.columns[table]} and {*sample_names} <= {*self._plan.columns[SAMPLES]}:
            self._add(self._limited(Fetch(table, own_names, SAMPLES, sample_names), reach))
            self._follow_links(table)
        else:
            # One query cannot compare columns of several tables, so the first column alone chooses the rows.
            if reach.rows:
                reach |= Reach(reason="a part of its key is derived or behind a link")
            self._add_rows_of(table, self._sample_values(sample_names[0]), reach)

    def _add_rows_of(self, table: str, entities: _Values, reach: Reach) -> None:
        options = self._spec.tables[table]
        *on_the_way, last = self._back_along(self._schema.route(table, options.entity_columns[0]), entities)
        for fetch in on_the_way:
            self._add(fetch)
        self._add(self._limited(last, reach) if options.has_events else last)
        self._follow_links(table)

    def _back_along(self, route: Route, values: _Values) -> Sequence[Fetch]:
        """Return the fetches that lead from some keys at a route's end to the rows at its start."""
        assert route.table is not None
        return [Fetch(route.table, (route.column,), *values), *map(self._against, reversed(route.hops))]

    def _limited(self, fetch: Fetch, reach: Reach) -> Fetch:
        time = self._spec.tables[fetch.table].time
        if reach.reason:
            return replace(fetch, reason=reach.reason)
        if time not in self._plan.columns[fetch.table]:
            return replace(fetch, reason="its time is in no column of its own")
        samples = self._spec.samples
        if samples and samples.time and samples.time not in self._plan.columns[SAMPLES]:
            return replace(fetch, reason="the cut-off is in no column of the samples")
        window = self.duration(reach.window) if reach.window else None
        return replace(fetch, time=time, window=window, rows=reach.rows or None)

    # Lookup tables

    def _add_by_key(self, table: str, values: _Values) -> None:
        self._add(Fetch(table, self._schema.key_of(table), *values))
        self._follow_links(table)

    def _add_candidates(self, given: str, items: str, *events: str) -> None:
        """Fetch the items that the samples name, and the events that those items' aggregates are made of."""
        self._add_by_key(items, self._sample_values(given))
        for table in events:
            self._add_rows_of(table, self._sample_values(given), self._reaches[table])

    def _add_graph(self, graph: Graph) -> None:
        """Fetch every row that a hop could choose."""
        self._add_by_key(graph.root, self._sample_values(graph.root_column))
        for steps in graph.steps(self._spec.tables):
            for step in steps:
                hop = self._schema.hop(step.relation.source, step.relation.name)
                if step.fan_out is not None:
                    self._add(self._against(hop))
                # Against a link too, since which version a row links to depends on all versions.
                if step.fan_out is None or hop.link.as_of:
                    self._follow(hop)
                self._follow_links(step.end)
