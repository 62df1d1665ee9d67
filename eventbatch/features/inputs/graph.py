"""`graph`: each sample's neighbourhood in the database, as nodes for each table and edges for each link.

`graphs/` builds the store. Neighbours are sampled in `cpu_fallback/graphs.py` and `gpu/kernels/graphs.cu`.
"""

import logging
from collections.abc import Mapping
from typing import Annotated, Literal, Self

import pydantic

from eventbatch.backend.array_types import Array
from eventbatch.backend.graphs import MOST_HOPS, MOST_TABLES
from eventbatch.encode.fields import Field
from eventbatch.errors import EventbatchError, choices
from eventbatch.features.base import FeatureStore
from eventbatch.features.graphs.hops import Hop, Pick, Relation, Step, relations_of
from eventbatch.features.graphs.neighbourhoods import Neighbourhoods
from eventbatch.features.graphs.reachability import latest_by_row, within_reach
from eventbatch.features.graphs.store_graph import store_graph
from eventbatch.features.histories.key_lists import KeyLists
from eventbatch.features.histories.lookup_outputs import store_lookup_fields
from eventbatch.features.histories.outputs import OutputBuilder
from eventbatch.features.inputs.base import BuildContext, CheckContext
from eventbatch.features.inputs.fields import in_spaces, used_as
from eventbatch.features.inputs.whole_tables import (
    FieldsByTable,
    WholeTableInput,
    check_keyed,
    key_field,
    lookup_fields,
)
from eventbatch.join.database import SAMPLES, Database
from eventbatch.join.lookup_tables import LookupName, LookupRequest, LookupTable
from eventbatch.join.request_keys import to_find_among
from eventbatch.join.table_options import Table
from eventbatch.options import option_error

_log = logging.getLogger("eventbatch")


def _warn_of_undated(name: str, hops: list[list[Step]], tables: Mapping[str, Table]) -> None:
    """Warn of a table with no time whose rows belong to events, such as the lines of orders.

    A hop from a product to its lines would find those of orders after the cut-off.
    """
    reversed_relations = dict.fromkeys(step.relation for steps in hops for step in steps if step.fan_out)
    for relation in reversed_relations:
        table = tables[relation.source]
        if table.time is not None:
            continue
        for link_name, link in table.links.items():
            linked = tables[link.table]
            if link_name != relation.name and not link.many and linked.has_events:
                _log.warning(
                    "inputs.%s: tables.%s has no `time`, so samples see the rows that belong to later %s. "
                    "Give it `time: %s.%s`.",
                    *(name, relation.source, link.table, link_name, linked.time),
                )


class Graph(WholeTableInput):
    """This input gives each sample the rows around it, found by hops along links. The cut-off applies at every hop."""

    kind: Literal["graph"] = "graph"
    root: str
    """The first hop starts from the sample's row in this keyed table."""
    root_column: str | None = None
    """This column of the samples holds the key of the root's row. By default the sample's entity is that key."""
    nodes: Annotated[FieldsByTable, pydantic.Field(min_length=1, max_length=MOST_TABLES)]
    """This lists the tables whose rows can be nodes, each with its fields, or with `{}` for none."""
    hops: Annotated[tuple[Hop, ...], pydantic.Field(max_length=MOST_HOPS)]
    """These hops are taken in order. Each starts from the nodes that the hop before it found first."""
    pick: Pick = "recent"
    """Where a node has more neighbours than a hop takes, the most `recent` are taken, or a `uniform` draw that is new
    in each epoch.
    """

    @pydantic.model_validator(mode="after")
    def _check_root(self) -> Self:
        if self.root not in self.nodes:
            raise option_error("root", f"{self.root!r} is no table under `nodes` {choices(self.root, self.nodes)}")
        return self

    def steps(self, tables: Mapping[str, Table], place: str = "") -> list[list[Step]]:
        """List the steps of each hop."""
        relations = {}
        for table in self.nodes:
            for link_name, link in tables[table].links.items():
                if link.table in self.nodes and not link.many:
                    relation = Relation(table, link_name, link)
                    relations[relation.label] = relation

        hops = []
        start_tables = {self.root}
        for number, hop in enumerate(self.hops):
            steps = hop.steps(f"{place}.hops.{number}", relations, start_tables, self.pick)
            hops.append(steps)
            start_tables = {step.end for step in steps}
        return hops

    def lookup_tables(self, tables: Mapping[str, Table]) -> list[LookupRequest]:
        relations = relations_of(self.steps(tables))
        requests = []
        for table in self.nodes:
            links = tuple(relation.name for relation in relations if relation.source == table)
            requests.append(LookupRequest(table, "nodes", links, is_root=table == self.root))
        return requests

    def fields(self, name: str) -> list[Field]:
        fields = in_spaces(lookup_fields(f"inputs.{name}.nodes", self.nodes, "nodes"), self.id_space)
        root_field = self._root_field(name)
        return fields if root_field is None else [*fields, root_field]

    def _root_field(self, name: str) -> Field | None:
        if self.root_column is None:
            return None
        return key_field(f"inputs.{name}.root_column", self.root_column, SAMPLES, use="root")

    def check(self, name: str, context: CheckContext) -> None:
        place = f"inputs.{name}"
        self._check_lookup_fields(f"{place}.nodes", self.nodes, name, context)
        check_keyed(f"{place}.root", self.root, context)
        steps = [step for steps in self.steps(context.tables, place) for step in steps]
        reached = {self.root, *(step.end for step in steps)}
        for table in self.nodes:
            if table not in reached:
                message = "no hop reaches this table. Add a hop or a link, or remove it."
                raise option_error(f"{place}.nodes.{table}", message)
        for relation in (step.relation for step in steps if step.relation.link.as_of):
            link = relation.link
            if link.as_of == "cutoff" or link.table == self.root or context.tables[relation.source].time is None:
                raise option_error(
                    f"{place}.hops",
                    f"an edge needs one fixed row, and {relation.label!r} finds another at each cut-off. "
                    f"Read {link.table!r} as fields of {relation.source!r}, such as `{relation.name}.column`.",
                )

    def _node_tables(self, database: Database) -> dict[str, LookupTable]:
        return {table: database.lookup_tables[table, "nodes"] for table in self.nodes}

    def _root_keys(self, name: str, database: Database) -> KeyLists:
        root_field = self._root_field(name)
        if root_field is None:
            return KeyLists.of_entities(f"inputs.{name}.root", database)
        keys = KeyLists.of_field(root_field, database)
        if keys.is_list:
            raise EventbatchError(f"{keys.place}: a sample has one root, and this column has lists.")
        return keys

    def _roots(self, root_keys: KeyLists, visible_until: Array, database: Database) -> Array:
        """Return each sample's row in the root table, or -1 if it can see none."""
        table = database.lookup_tables[self.root, "nodes"]
        rows = table.find(to_find_among(table.keys, root_keys.keys, root_keys.owners, database), database.backend)
        return table.visible(rows, visible_until, database.backend)

    def reachable_until(self, name: str, context: BuildContext, sample_rows: Array) -> dict[LookupName, Array]:
        database, backend = context.database, context.database.backend
        hops = self.steps(context.tables)
        node_tables = self._node_tables(database)
        root_keys = self._root_keys(name, database)
        root_keys.check_any_match(node_tables[self.root], backend, context.reducer)
        roots = self._roots(root_keys, database.latest_visible_until, database)[sample_rows]
        if not backend.count_true(roots >= 0):
            _log.warning(
                "inputs.%s.root: no row of %r exists before its sample's cut-off, so every graph that is fitted on is "
                "empty. For a current event, start from a table that it links to, with `root_column`.",
                *(name, self.root),
            )
        _warn_of_undated(name, hops, context.tables)

        root_count = len(node_tables[self.root].rows)
        roots_until = latest_by_row(roots, database.latest_visible_until[sample_rows], root_count, backend)
        reached = within_reach({self.root: roots_until}, hops, node_tables, backend)
        return {(table, "nodes"): until for table, until in reached.items()}

    def build(self, name: str, context: BuildContext) -> FeatureStore:
        database = context.database
        batch_key = ("inputs", name)
        node_tables = self._node_tables(database)
        roots = self._roots(self._root_keys(name, database), database.visible_until, database)
        graph = store_graph(batch_key, node_tables, self.steps(context.tables), self.root, roots, database)

        node_fields = []
        with_source_rows = "source_rows" in self.extras
        for table, nodes in node_tables.items():
            builder = OutputBuilder((*batch_key, "nodes", table), context.encoders, self.id_dtype)
            fields = [field for field in used_as("nodes", context.fields[name]) if field.table == table]
            node_fields.append(store_lookup_fields(builder, fields, nodes.rows, with_source_rows=with_source_rows))
        return FeatureStore({name: Neighbourhoods(graph, tuple(node_fields))})
