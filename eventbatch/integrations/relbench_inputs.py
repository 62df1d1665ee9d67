"""The tables and inputs of a spec for a RelBench task."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from eventbatch.integrations import parquet_files
from eventbatch.integrations.relbench_folder import TableManifest, Task

Fields = dict[str, dict[str, Any]]

ITEM_ENCODER = "item"
_FIRST_ROWS = 10_000
_FEW_VALUES = 16
_ENOUGH_ROWS = 20
_FAN_OUTS = (32, 8)
_MOST_EVENTS = 256
_AGE = {"time": {"kind": "age", "unit": "1d", "soft_log": True}}


def _encoding_of(values: pa.Array) -> dict[str, Any] | None:
    """Choose by a column's first values. Times may lie after their row's own, and unique names teach nothing."""
    kind = values.type
    if pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        return {"kind": "zscore"}
    if pa.types.is_boolean(kind):
        return {"kind": "vocabulary"}
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return {"kind": "vocabulary"} if parquet_files.is_text(kind.value_type) else None
    if pa.types.is_integer(kind):
        has_few = len(values.unique()) <= min(_FEW_VALUES, len(values) / 2)
        return {"kind": "vocabulary" if has_few else "zscore"}
    if not parquet_files.is_text(kind):
        return None
    text = values.cast(pa.large_string()).drop_null()
    if len(text) < _ENOUGH_ROWS or len(text.unique()) <= len(text) / 2:
        return {"kind": "vocabulary"}
    is_prose = pc.mean(pc.count_substring(text, " ")).as_py() >= 1
    return {"kind": "text"} if is_prose else None


def _as_tokens(fields: Fields) -> Fields:
    return {name: {"kind": "buckets"} if each == {"kind": "zscore"} else each for name, each in fields.items()}


@dataclass
class _Declared:
    """A table of the spec. A table of the dataset is declared again where links to it would form a cycle."""

    source: str
    manifest: TableManifest
    links: dict[str, str]


class Tables:
    """Declares the dataset's tables, and lists their fields. It never names a column that the task hides."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._declared = {name: _Declared(name, table, {}) for name, table in task.dataset.tables.items()}
        for name, table in task.dataset.tables.items():
            for column, target in table.fkeys.items():
                if (name, column) not in task.hidden:
                    self._add_link(name, column, target)
        self.options = {name: self._options_of(table) for name, table in self._declared.items()}
        """The spec's `tables`."""

    def _free_name(self, name: str) -> str:
        while name in self._declared:
            name += "_"
        return name

    def _reaches(self, name: str, other: str) -> bool:
        return name == other or any(self._reaches(target, other) for target in self._declared[name].links.values())

    def _add_link(self, name: str, column: str, target: str) -> None:
        if self._reaches(target, name):
            again = _Declared(target, self._declared[target].manifest, {})
            target = self._free_name(f"{name}_{column}")
            self._declared[target] = again
        self._declared[name].links[column] = target

    def _options_of(self, table: _Declared) -> dict[str, Any]:
        options = {
            "path": self._task.table_path(table.source),
            "key": table.manifest.pkey,
            "time": table.manifest.time_col,
            "links": table.links,
        }
        return {key: value for key, value in options.items() if value}

    @cached_property
    def _own_fields(self) -> dict[str, Fields]:
        """By the dataset's table, the columns that are neither keys nor its time."""
        by_table: dict[str, Fields] = {}
        for name, table in self._task.dataset.tables.items():
            with parquet_files.opened(self._task.table_path(name)) as file:
                first_rows = next(file.iter_batches(_FIRST_ROWS), None) or file.schema_arrow.empty_table()
            by_table[name] = {}
            for column in first_rows.schema.names:
                is_structure = column in (table.pkey, table.time_col, *table.fkeys) or column.startswith(
                    "__index_level"
                )
                if is_structure or (name, column) in self._task.hidden:
                    continue
                encoding = _encoding_of(first_rows[column])
                if encoding:
                    by_table[name][column] = encoding
        return by_table

    def fields(self, name: str) -> Fields:
        """Return a table's own fields. Items are known by their key too."""
        table = self._declared[name]
        fields = dict(self._own_fields[table.source])
        if table.source == self._task.item_table and table.manifest.pkey:
            fields = {table.manifest.pkey: {"encoder": ITEM_ENCODER}} | fields
        return fields

    def _with_linked_fields(self, name: str, *, but: str | None = None) -> Fields:
        """Add the keys that a table's links hold, and the fields of the rows that they lead to."""
        table = self._declared[name]
        fields = dict(self._own_fields[table.source])
        for column, target in table.links.items():
            if column == but:
                continue
            linked = self._declared[target]
            if linked.source == self._task.item_table:
                fields[column] = {"encoder": ITEM_ENCODER}
            elif linked.manifest.time_col is None:
                # The keys of a table with a time are new ones in each later split.
                fields[column] = {"kind": "vocabulary"}
            for linked_name, encoding in self._own_fields[linked.source].items():
                # Such a row may become known after the event, and its value then must be one number or one id.
                if encoding["kind"] != "text" and not self._is_list(linked.source, linked_name):
                    fields[f"{column}.{linked_name}"] = encoding
        return fields

    def _is_list(self, source: str, column: str) -> bool:
        return bool(pa.types.is_nested(parquet_files.schema_of(self._task.table_path(source)).field(column).type))

    def _routes_to_entity(self, name: str) -> list[str]:
        """Return the table's columns that hold the entity, or else those that its nearest linked table has."""
        links = self._declared[name].links
        own = [column for column, target in links.items() if self._declared[target].source == self._task.entity_table]
        if own:
            return own
        further = [f"{column}.{route}" for column, target in links.items() for route in self._routes_to_entity(target)]
        return sorted(further, key=lambda route: route.count("."))[:1]

    def history_inputs(self) -> dict[str, Any]:
        """Return a history of the entity's timed rows, and a profile of its own row. This declares tables of events."""
        events = {}
        for name, table in self._task.dataset.tables.items():
            routes = self._routes_to_entity(name) if table.time_col else []
            for route in routes:
                # A table of friends gives events to both of them, and the entity's own table is also its profile.
                is_taken = len(routes) > 1 or name in (self._task.entity_table, self._task.item_table)
                events_name = self._free_name(f"{name}_by_{route}".replace(".", "_")) if is_taken else name
                self.options[events_name] = self.options[name] | {"entity": route}
                fields = _as_tokens(self._with_linked_fields(name, but=route))
                events[events_name] = fields or {"weekday": {"kind": "vocabulary", "time": "weekday"}}

        inputs: dict[str, Any] = {}
        if events:
            ages = {name: {"age": _AGE} for name in events}
            inputs["history"] = {"kind": "tokens", "events": events, "columns": ages}
            inputs["history"] |= {"max_events": _MOST_EVENTS, "max_event_tokens": 64}
        profile = self._with_linked_fields(self._task.entity_table)
        if profile:
            inputs["profile"] = {"kind": "columns", "entity": {self._task.entity_table: profile}}
        return inputs

    def graph_inputs(self) -> dict[str, Any]:
        """Return a graph of the tables that its hops can reach."""
        reached = [self._task.entity_table]
        for _ in _FAN_OUTS:
            followed = [target for name in reached for target in self._declared[name].links.values()]
            naming = [name for name, table in self._declared.items() if {*table.links.values()} & {*reached}]
            reached = list(dict.fromkeys([*reached, *followed, *naming]))
        nodes = {}
        for name in reached:
            nodes[name] = self.fields(name)
            if self._declared[name].manifest.time_col:
                nodes[name]["row_age" if "age" in nodes[name] else "age"] = _AGE
        return {"graph": {"kind": "graph", "root": self._task.entity_table, "nodes": nodes, "hops": list(_FAN_OUTS)}}
