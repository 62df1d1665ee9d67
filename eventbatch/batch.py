"""`Batch`: what a loader yields."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.utils import _pytree as pytree

from eventbatch.backend.placement import BatchKey


class Metadata(Mapping[str, Any]):
    """A read-only mapping that holds a batch's metadata.

    `values` are tensors and integers that are there already. `lazy` holds values on the host, such as entity ids, which
    are looked up only when they are read.
    """

    def __init__(self, values: Mapping[str, Any], lazy: Mapping[str, Any] | None = None) -> None:
        self._values = dict(values)
        self._lazy = lazy if lazy is not None else {}

    def __getitem__(self, key: str) -> Any:
        if key in self._values:
            return self._values[key]
        if key == "is_filler":
            return torch.full_like(self._values["sample_index"], self._lazy[key], dtype=torch.bool)
        return self._lazy[key]

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys([*self._values, *self._lazy]))

    def __len__(self) -> int:
        return len({*self._values, *self._lazy})

    def __repr__(self) -> str:
        return f"Metadata({', '.join(self)})"

    def __reduce__(self) -> tuple[Callable[..., Metadata], tuple[Any, ...]]:
        """A copy carries this batch's values, and not the dataset that they are looked up in."""
        return Metadata, (self._values, dict(self._lazy))


@dataclass(eq=False)
class Batch:
    """A batch holds the tensors of some samples. It is a pytree whose leaves are those tensors."""

    inputs: dict[str, dict[str, Any]]
    """This holds a dict of tensors for each input of the spec."""
    targets: dict[str, dict[str, Any]]
    """This holds a dict of tensors for each target of the spec."""
    metadata: Metadata
    """This says which samples the batch holds, under keys such as `sample_index`, `entity_id` and `cutoff`."""

    def __repr__(self) -> str:
        """Show each tensor's dtype and shape, since a batch's numbers would fill a screen."""
        lines = []
        for batch_key, leaf in leaves_of(self)[0].items():
            if isinstance(leaf, torch.Tensor):
                leaf = f"{str(leaf.dtype).removeprefix('torch.')} {list(leaf.shape)} on {leaf.device}"
            lines.append(f"    {'.'.join(batch_key)}: {leaf}\n")
        return f"Batch(\n{''.join(lines)})"

    def to(self, device: str | int | torch.device, non_blocking: bool = False) -> Batch:
        """Return a batch with every tensor on `device`."""
        return self._with_each("to", device, non_blocking=non_blocking)

    def pin_memory(self) -> Batch:
        """Return a batch with every tensor in pinned memory, from which a copy to a GPU need not block."""
        return self._with_each("pin_memory")

    def record_stream(self, stream: torch.Stream) -> None:
        """Keep torch from reusing the tensors' memory until the work that is queued on `stream` is done."""
        for leaf in leaves_of(self)[0].values():
            if hasattr(leaf, "record_stream") and not getattr(leaf, "is_cpu", False):
                leaf.record_stream(stream)

    def _with_each(self, method: str, *arguments: Any, **options: Any) -> Batch:
        """Call a method of each tensor, and of what a finalizer added in their place, such as torchrec's features."""
        leaves, lazy = leaves_of(self)
        for batch_key, leaf in leaves.items():
            if hasattr(leaf, method):
                leaves[batch_key] = getattr(leaf, method)(*arguments, **options)
        return nest(leaves, lazy)


def nest(leaves: Mapping[BatchKey, Any], lazy: Mapping[str, Any]) -> Batch:
    """Make a batch from its leaves. A leaf's key is its path, such as `("inputs", "history", "ids")`."""
    tree: dict[str, Any] = {"inputs": {}, "targets": {}, "metadata": {}}
    for batch_key, leaf in leaves.items():
        branch = tree
        for key in batch_key[:-1]:
            if key not in branch:
                branch[key] = {}
            branch = branch[key]
        branch[batch_key[-1]] = leaf
    return Batch(tree["inputs"], tree["targets"], Metadata(tree["metadata"], lazy))


def _leaves(batch_key: BatchKey, node: Any) -> Iterator[tuple[BatchKey, Any]]:
    """Yield everything under `node` that is not a dict, with its path."""
    if isinstance(node, dict):
        for key, child in node.items():
            yield from _leaves((*batch_key, key), child)
    else:
        yield batch_key, node


def leaves_of(batch: Batch) -> tuple[dict[BatchKey, Any], Mapping[str, Any]]:
    """Return the arguments from which `nest` makes this batch."""
    metadata = batch.metadata
    if not isinstance(metadata, Metadata):
        metadata = Metadata(metadata)
    values, lazy = metadata._values, metadata._lazy  # noqa: SLF001
    tree = {"inputs": batch.inputs, "targets": batch.targets, "metadata": values}
    return dict(_leaves((), tree)), lazy


@dataclass(frozen=True)
class _Structure:
    """A batch without its tensors, so that `tree_map` meets nothing else."""

    batch_keys: tuple[BatchKey, ...]
    others: dict[BatchKey, Any] = field(hash=False)
    lazy: Mapping[str, Any] = field(compare=False)


def _flatten(batch: Batch) -> tuple[list[torch.Tensor], _Structure]:
    leaves, lazy = leaves_of(batch)
    tensors = {key: leaf for key, leaf in leaves.items() if isinstance(leaf, torch.Tensor)}
    others = {key: leaf for key, leaf in leaves.items() if key not in tensors}
    return list(tensors.values()), _Structure(tuple(tensors), others, lazy)


class _PrintedWithDots(tuple[str, ...]):
    """Programs index a path's key as a tuple, and torch makes the name of an input from its text."""

    def __str__(self) -> str:
        return ".".join(self)


def _flatten_with_keys(batch: Batch) -> tuple[list[tuple[Any, torch.Tensor]], _Structure]:
    """The keys name an exported program's inputs, as in `batch_inputs_history_ids`."""
    tensors, structure = _flatten(batch)
    keys: list[Any] = [pytree.MappingKey(_PrintedWithDots(batch_key)) for batch_key in structure.batch_keys]
    return list(zip(keys, tensors, strict=True)), structure


def _unflatten(tensors: Any, structure: _Structure) -> Batch:
    return nest(dict(zip(structure.batch_keys, tensors, strict=True)) | structure.others, structure.lazy)


def _dump_structure(structure: _Structure) -> str:
    """Write a structure for `torch.export.save`. The metadata on the host is no part of a program."""
    return json.dumps([structure.batch_keys, list(structure.others.items())])


def _load_structure(text: str) -> _Structure:
    batch_keys, others = json.loads(text)
    return _Structure(tuple(map(tuple, batch_keys)), {tuple(key): value for key, value in others}, {})


pytree.register_pytree_node(
    Batch,
    _flatten,
    _unflatten,
    serialized_type_name="eventbatch.Batch",
    to_dumpable_context=_dump_structure,
    from_dumpable_context=_load_structure,
    flatten_with_keys_fn=_flatten_with_keys,
)
# A saved program holds its example batch, which can then be read with `weights_only`.
torch.serialization.add_safe_globals([Batch, Metadata])
