"""Count each field's missing and unknown values in batches, as the model meets them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from eventbatch._dataset_state import resolved_spec_of
from eventbatch.backend.special_ids import MISSING, PAD, UNKNOWN
from eventbatch.batch import Batch
from eventbatch.dataset import Dataset
from eventbatch.encode.fields import Field
from eventbatch.features.targets import Views
from eventbatch.features.targets.base import TokenTarget
from eventbatch.preview.slots import (
    Node,
    Slots,
    field_of,
    slots_of,
    tables_of,
    targets_on,
    unaligned_targets,
    values_in,
    with_extras,
)
from eventbatch.spec import Spec
from eventbatch.spec.resolved import ResolvedSpec

MAX_SAMPLES = 10_000
"""How many samples of each split are counted."""

_MAX_BATCH_SLOTS = 2**20
_MAX_BATCH_SIZE = 256


@dataclass(frozen=True)
class ValueCounts:
    values: int = 0
    missing: int = 0
    unknown: int | None = None
    """None for a field that has no id for unknown values."""

    def __add__(self, other: "ValueCounts") -> "ValueCounts":
        unknown = None if other.unknown is None else (self.unknown or 0) + other.unknown
        return ValueCounts(self.values + other.values, self.missing + other.missing, unknown)


def for_counting(spec: Spec) -> Spec:
    """Add the extras that say which field a missing or unknown id is of, and drop the targets that would hide it."""
    targets = {name: target for name, target in spec.targets.items() if not isinstance(target, TokenTarget | Views)}
    return with_extras(spec, "field_ids", "table").model_copy(update={"targets": targets})


def count_values(data: Dataset, longest: int) -> dict[str, dict[str | None, ValueCounts]]:
    """Return counts by field and split. The dataset is of a spec `for_counting`, with no history above `longest`."""
    batch_size = min(max(_MAX_BATCH_SLOTS // max(longest, 1), 1), _MAX_BATCH_SIZE)
    splits: list[str | None] = [name for name, count in data.splits.items() if count]

    # Starting with every field keeps them in the spec's order.
    totals: dict[str, dict[str | None, ValueCounts]] = {field.place: {} for field in resolved_spec_of(data).all_fields}
    for split in splits or [None]:
        loader = data.loader(split, batch_size=batch_size, shuffle=True, max_samples=MAX_SAMPLES, rank=0, world_size=1)
        for batch in loader if len(loader) else ():
            for place, counts in _count_batch(data, batch):
                by_split = totals.setdefault(place, {})
                by_split[split] = by_split.get(split, ValueCounts()) + counts
    return {place: by_split for place, by_split in totals.items() if by_split}


def _count_batch(data: Dataset, batch: Batch) -> Iterator[tuple[str, ValueCounts]]:
    spec = resolved_spec_of(data)
    sample_count = len(batch.metadata["sample_index"])
    for name, top_node in (batch.inputs | unaligned_targets(spec, batch.targets)).items():
        for slots in slots_of((name,), top_node, sample_count):
            if "ids" in slots.node:
                yield from _count_tokens(data, spec.fields[name], slots)
            yield from _count_columns(spec, name, slots.node, slots)
            for target, node in targets_on(spec, slots, batch.targets).items():
                yield from _count_columns(spec, target, node, slots)


def _count_tokens(data: Dataset, fields: list[Field], slots: Slots) -> Iterator[tuple[str, ValueCounts]]:
    ids = slots.take(slots.node["ids"])
    field_ids = slots.take(slots.node["field_ids"])
    totals = np.bincount(field_ids, minlength=1)
    missing = np.bincount(field_ids[ids == MISSING], minlength=len(totals))
    unknown = np.bincount(field_ids[ids == UNKNOWN], minlength=len(totals))

    places = {(field.table, field.name): field.place for field in fields if field.use == "tokens"}
    seen = [field_id for field_id in np.flatnonzero(totals).tolist() if field_id != PAD]
    for field_id, token in zip(seen, data.decode(slots.name, seen, "field_ids"), strict=True):
        counts = ValueCounts(int(totals[field_id]), int(missing[field_id]), int(unknown[field_id]))
        yield places[token.table, token.field or ""], counts


def _count_columns(spec: ResolvedSpec, name: str, node: Node, slots: Slots) -> Iterator[tuple[str, ValueCounts]]:
    """Count the fields that have a tensor of their own in a node of the input or target `name`."""
    for values in values_in(node, slots):
        field = field_of(spec.fields[name], slots, values.name)
        if values.name is None:
            place = f"targets.{name}"
        elif field:
            place = field.place
        else:
            continue

        is_counted = np.ones(len(values.present), bool)
        if field and values.offsets is None and "table" in slots.node:
            is_counted = _slots_with_field(spec, field, slots)
        present = values.present[is_counted]
        # A label with a value for each id is missing only if all are.
        missing = int((~(present if present.ndim == 1 else present.any(axis=1))).sum())
        unknown = None
        if field and field.space and not (field.is_label or field.per_id):
            unknown = int((values.values[is_counted] == UNKNOWN).sum())
        yield place, ValueCounts(int(is_counted.sum()), missing, unknown)


def _slots_with_field(spec: ResolvedSpec, field: Field, slots: Slots) -> np.ndarray:
    """Flag the slots that can have a value of the field. Markers and the events of other tables cannot."""
    tables = tables_of(spec, spec.fields[slots.name], slots)
    table_has_field = np.array([field.field_source(table) is not None for table in tables])
    flags: np.ndarray = table_has_field[slots.take(slots.node["table"])]
    if "field_ids" in slots.node:
        flags &= slots.take(slots.node["field_ids"]) != PAD
    return flags
