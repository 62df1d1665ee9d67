"""Walk the tensors of any input or target, by the keys that all kinds share.

A *node* is one dict of a batch, such as `batch.inputs["history"]`. Its tensors have one element for each *slot*: a
token, an event, a candidate, a graph's node, or else a sample.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from eventbatch.encode.fields import Field
from eventbatch.features.targets.base import InputTarget
from eventbatch.spec import Spec
from eventbatch.spec.resolved import ResolvedSpec

Node = Mapping[str, Any]

VALUE_KEYS = ("values", "present", "value_offsets")
"""The keys of a node under which each field has a tensor of its own."""


def on_host(tensor: torch.Tensor) -> np.ndarray:
    return tensor.cpu().numpy()


@dataclass(frozen=True)
class Slots:
    """The slots of one node."""

    path: tuple[str, ...]
    """The keys that lead to the node. The first is the name of its input or target."""
    node: Node
    shape: tuple[int, ...]
    real: np.ndarray
    """The flat indices of the slots that are not padding."""

    @property
    def name(self) -> str:
        """The input or target that the node belongs to."""
        return self.path[0]

    @property
    def graph_table(self) -> str | None:
        """The table whose rows the slots are, if they are a graph's nodes."""
        if self.path[1:2] == ("nodes",):
            return self.path[2]
        return None

    def take(self, tensor: torch.Tensor) -> np.ndarray:
        """Return a tensor's elements at the real slots, as `[real slots, ...]`."""
        values = on_host(tensor)
        element_shape = values.shape[len(self.shape) :]
        flat = values.reshape(math.prod(self.shape), *element_shape)
        taken: np.ndarray = flat[self.real]
        return taken

    def match(self, tensor: torch.Tensor) -> bool:
        """Say whether the tensor has an element for each slot."""
        return tuple(tensor.shape[: len(self.shape)]) == self.shape


@dataclass(frozen=True)
class Values:
    """One field's values in the real slots of a node."""

    name: str | None
    """None for a label, which has only one field."""
    values: np.ndarray
    present: np.ndarray
    offsets: np.ndarray | None = None
    """`[real slots + 1]`, where each slot holds a list."""


def slots_of(path: tuple[str, ...], node: Node, sample_count: int) -> Iterator[Slots]:
    """Yield the slots of a node, and then those of the nodes below it."""
    if "valid" in node:
        valid = on_host(node["valid"])
        yield Slots(path, node, valid.shape, np.flatnonzero(valid))
    elif "labels" in node:
        labels = node["labels"]
        yield Slots(path, node, tuple(labels.shape), np.arange(labels.numel()))
    elif "values" in node or any(isinstance(child, torch.Tensor) for child in node.values()):
        count = _count_unpadded_slots(node, sample_count)
        yield Slots(path, node, (count,), np.arange(count))

    for key in node:
        if key in ("events", "first", "second", "seen") or key.startswith("view_"):
            yield from slots_of((*path, key), node[key], sample_count)
    for table, child in node.get("nodes", {}).items():
        yield from slots_of((*path, "nodes", table), child, sample_count)


def _count_unpadded_slots(node: Node, sample_count: int) -> int:
    if "offsets" in node:
        return int(node["offsets"][-1])
    if "hop" in node:
        return len(node["hop"])
    return sample_count


def values_in(node: Node, slots: Slots) -> Iterator[Values]:
    """Yield each field of a node whose tensors have these slots."""
    tensors = {key: node[key] for key in VALUE_KEYS if key in node}
    if isinstance(tensors.get("values"), torch.Tensor):
        # A label has its tensors directly under these keys.
        tensors = {key: {None: tensor} for key, tensor in tensors.items()}

    for name, values in tensors.get("values", {}).items():
        present = tensors["present"][name]
        value_offsets = tensors.get("value_offsets", {}).get(name)
        if value_offsets is None:
            yield Values(name, slots.take(values), slots.take(present))
        else:
            # Padding holds no values, so the lists of the real slots lie end to end.
            all_offsets = on_host(value_offsets)
            offsets = np.append(all_offsets[slots.real], all_offsets[-1])
            yield Values(name, on_host(values), on_host(present), offsets)


def _is_aligned(spec: ResolvedSpec, name: str, node: Node) -> bool:
    """Say whether a target has its input's slots. The others have a layout of their own, or one label a sample."""
    has_own_layout = "lengths" in node or "first" in node
    return isinstance(spec.targets[name], InputTarget) and not has_own_layout


def unaligned_targets(spec: ResolvedSpec, targets: Mapping[str, Node]) -> dict[str, Node]:
    """Find the targets that have slots of their own."""
    return {name: node for name, node in targets.items() if not _is_aligned(spec, name, node)}


def targets_on(spec: ResolvedSpec, slots: Slots, targets: Mapping[str, Node]) -> dict[str, Node]:
    """Find the targets that have a label for each of these slots."""
    # A nested input has its tokens in its top node, and its events in the node below.
    is_top_node = len(slots.path) == 1
    are_events = slots.path[1:] == ("events",) or (is_top_node and "events" not in slots.node)

    found = {}
    for name, node in targets.items():
        if not _is_aligned(spec, name, node) or getattr(spec.targets[name], "input", None) != slots.name:
            continue
        labels_tokens = "labels" in node
        if (labels_tokens and is_top_node) or (not labels_tokens and are_events):
            found[name] = node
    return found


def field_of(fields: list[Field], slots: Slots, name: str | None) -> Field | None:
    """Find the field behind `values[name]`, or behind a label's `values`."""
    if name is None:
        return fields[0] if len(fields) == 1 else None
    for field in fields:
        has_own_tensor = field.use not in ("tokens", "members", "field_ids")
        if has_own_tensor and field.name == name and slots.graph_table in (None, field.table):
            return field
    return None


def tables_of(spec: ResolvedSpec, fields: list[Field], slots: Slots) -> list[str | None]:
    """List the tables that the slots' rows come from, in the order in which the tensor `table` numbers them."""
    if slots.graph_table is not None:
        return [slots.graph_table]
    options = spec.inputs[spec.owner_of(slots.name)]
    if options.leader:
        options = spec.inputs[options.leader]
    token_tables = [field.table for field in fields if field.use == "tokens"]
    tables = options.event_tables or getattr(options, "items", None) or token_tables
    return list(dict.fromkeys(tables))


def with_extras(spec: Spec, *extras: str) -> Spec:
    """Return a copy of the spec in which each input has those of the extras that it can have."""
    inputs = dict(spec.inputs)
    for name, options in spec.inputs.items():
        if options.has_history or getattr(options, "items", None) or getattr(options, "nodes", None):
            added = [extra for extra in extras if extra in options.possible_extras and extra not in options.extras]
            inputs[name] = options.model_copy(update={"extras": (*options.extras, *added)})
    return spec.model_copy(update={"inputs": inputs})
