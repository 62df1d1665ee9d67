"""Decode a batch of one sample into sheets. A sheet is plain data for one node, with a row for each slot."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
import torch

from eventbatch._dataset_state import DatasetState
from eventbatch.batch import Batch
from eventbatch.encode.encodings.id_space import Token
from eventbatch.encode.fields import Field
from eventbatch.preview.slots import (
    VALUE_KEYS,
    Node,
    Slots,
    Values,
    field_of,
    slots_of,
    tables_of,
    targets_on,
    unaligned_targets,
    values_in,
)

_NOT_COLUMNS = {"valid", "offsets", "cu_seqlens", "segment_ids", "sample", "owner", "source_rows", *VALUE_KEYS}
"""These tensors describe the batch's layout, or are shown in another way."""
_OF_NEGATIVES = {"negatives", "log_q", "label_log_q", "accidental_hits"}
"""These would bury a label under its many negatives. The list of tensors has them."""


def as_json(value: object) -> Any:
    """Return plain data. What JSON cannot hold, such as a time or an infinity, becomes text."""
    if isinstance(value, Mapping):
        return {str(key): as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float) and math.isfinite(value):
        return value
    return str(value)


@dataclass
class Sheet:
    name: str
    slots: int
    """How many slots there are, shown or not."""
    rows: list[dict[str, Any]] = field(default_factory=list)
    """Each row has its `slot`, its `cells` by column, and its `source` if that is known."""


class SheetMaker:
    """Makes the sheets of a batch of one sample.

    Args:
        added_extras: For each input, the extras that only serve to find source rows. They are not shown.
        slot_limit: How many of a node's last slots to show. 0 shows all.
    """

    def __init__(self, data: DatasetState, batch: Batch, added_extras: Mapping[str, set[str]], slot_limit: int) -> None:
        self._data = data
        self._spec = data.resolved_spec
        self._batch = batch
        self._added_extras = added_extras
        self._slot_limit = slot_limit

    def sheets(self) -> Iterator[Sheet]:
        """Yield the inputs' sheets, and then those of the targets that are not columns of an input's sheet."""
        sections: dict[str, Mapping[str, Any]] = {
            "inputs": self._batch.inputs,
            "targets": unaligned_targets(self._spec, self._batch.targets),
        }
        for section, nodes in sections.items():
            for name, node in nodes.items():
                all_slots = list(slots_of((name,), node, 1))
                for slots in all_slots:
                    sheet = self._sheet(section, slots, all_slots)
                    if sheet is not None:
                        yield sheet
                for link, edge_index in node.get("edges", {}).items():
                    yield self._edge_sheet(f"{section}.{name}.edges.{link}", edge_index)

    def _edge_sheet(self, name: str, edge_index: torch.Tensor) -> Sheet:
        rows = []
        for slot, (start, end) in enumerate(edge_index.T.tolist()):
            rows.append({"slot": slot, "cells": {"from": start, "to": end}})
        return Sheet(name, len(rows), rows[-self._slot_limit :])

    def _sheet(self, section: str, slots: Slots, all_slots: list[Slots]) -> Sheet | None:
        slot_count = len(slots.real)
        shown = range(slot_count)[-self._slot_limit :]
        columns = dict(self._columns(slots.name, slots.node, slots, shown.start))
        for target, node in targets_on(self._spec, slots, self._batch.targets).items():
            for key, cells in self._columns(target, node, slots, shown.start):
                columns[f"{target}.{key}"] = cells
        if not columns:
            return None

        rows: list[dict[str, Any]] = []
        for index, slot in enumerate(shown):
            rows.append({"slot": slot, "cells": {key: cells[index] for key, cells in columns.items()}})
        sources = self._sources(slots, all_slots)[shown.start :]
        for row, (table, source_row) in zip(rows, sources, strict=False):
            if table is not None and source_row >= 0:
                row["source"] = {"table": table, "row": source_row}
        return Sheet(".".join((section, *slots.path)), slot_count, rows)

    def _fields_of(self, name: str) -> list[Field]:
        return self._spec.fields[self._spec.owner_of(name)]

    def _columns(self, name: str, node: Node, slots: Slots, first: int) -> Iterator[tuple[str, list[Any]]]:
        """Yield the name of each column of a node, and its cells from the slot `first` on."""
        hidden = _NOT_COLUMNS | _OF_NEGATIVES | self._added_extras.get(self._spec.owner_of(name), set())
        if "valid" in node or "offsets" in node:
            hidden.add("lengths")

        for key, tensor in node.items():
            if key in ("ids", "labels"):
                yield key, self._id_cells(name, slots.take(tensor)[first:], None)
            elif key == "field_ids":
                yield key, self._id_cells(name, slots.take(tensor)[first:], "field_ids")
            elif not isinstance(tensor, torch.Tensor) or key in hidden:
                continue
            elif slots.match(tensor) and key != "hits":
                yield key, slots.take(tensor)[first:].tolist()
            else:
                # An item target has one slot for its sample, but a flag for each candidate.
                yield key, [tensor.flatten().tolist()]

        for values in values_in(node, slots):
            column = "values" if values.name is None else f"values.{values.name}"
            yield column, self._value_cells(name, field_of(self._fields_of(name), slots, values.name), values, first)

    def _id_cells(self, name: str, ids: np.ndarray, field_name: str | None) -> list[Any]:
        fields = self._fields_of(name)
        tokens = self._data.decode(name, ids, field_name)
        return [_token_cell(number, token, fields) for number, token in zip(ids.tolist(), tokens, strict=True)]

    def _value_cells(self, name: str, source: Field | None, values: Values, first: int) -> list[Any]:
        if values.offsets is None:
            return self._flat_cells(name, source, values, slice(first, None))
        offsets = values.offsets[first:]
        items = self._flat_cells(name, source, values, slice(offsets[0], offsets[-1]))
        return [items[start:stop] for start, stop in pairwise(offsets - offsets[0])]

    def _flat_cells(self, name: str, source: Field | None, values: Values, span: slice) -> list[Any]:
        if source and source.space and not source.per_id:
            field_name = f"{source.table}.{source.name}" if source.use == "nodes" else values.name
            return self._id_cells(name, values.values[span], field_name)
        if values.present.ndim > 1:
            # A label with a value for each id has a flag for each too.
            cells = values.values[span].astype(object)
            cells[~values.present[span]] = None
            return list(as_json(cells.tolist()))
        pairs = zip(values.values[span].tolist(), values.present[span].tolist(), strict=True)
        return [as_json(value) if is_present else None for value, is_present in pairs]

    def _sources(self, slots: Slots, all_slots: list[Slots]) -> list[tuple[str | None, int]]:
        """Return the table and row that each slot came from, or nothing if the batch does not say."""
        # The tokens of a nested input take the rows of their events.
        events = slots
        for other in all_slots:
            if other.path == (*slots.path, "events"):
                events = other
        if "source_rows" not in events.node:
            return []

        rows = events.take(events.node["source_rows"])
        table_numbers = np.zeros_like(rows)
        if "table" in events.node:
            table_numbers = events.take(events.node["table"])
        if events.path != slots.path:
            tokens_per_event = events.take(slots.node["lengths"])
            rows = rows.repeat(tokens_per_event)
            table_numbers = table_numbers.repeat(tokens_per_event)

        tables = tables_of(self._spec, self._fields_of(slots.name), slots)
        return [(tables[number], row) for number, row in zip(table_numbers.tolist(), rows.tolist(), strict=True)]


def _token_cell(number: int, token: Token, fields: list[Field]) -> dict[str, Any]:
    if token.role:
        return {"id": number, "role": token.role}
    cell = {"id": number, "table": token.table, "field": token.field, "value": as_json(token.value)}
    # A bucket that was fitted `by` group has no one range of values, so its value is only its number.
    group_column = _group_column_of(token, fields)
    if group_column and isinstance(token.value, int):
        cell["by"] = group_column
    return cell


def _group_column_of(token: Token, fields: list[Field]) -> str | None:
    for candidate in fields:
        if candidate.name != token.field:
            continue
        for source in candidate.field_sources:
            if source.by and token.table in (None, source.table):
                return source.by
    return None
