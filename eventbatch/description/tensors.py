"""`describe`: the tensors that the batches of a dataset, or of a fitted state, have."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from eventbatch._dataset_state import dataset_state_of
from eventbatch.backend.placement import BatchKey
from eventbatch.batch import Batch, leaves_of
from eventbatch.dataset import Dataset
from eventbatch.description.axes import Axes, AxisNamer, Place
from eventbatch.description.probe import blank_store, probe_store
from eventbatch.encode.fields import Field
from eventbatch.encode.state import FittedState
from eventbatch.errors import EventbatchError, choices
from eventbatch.fitted import Fitted, state_of
from eventbatch.spec.model import resolve
from eventbatch.spec.resolved import ResolvedSpec


class _NoSuchTensorError(EventbatchError, KeyError):
    __str__ = EventbatchError.__str__


@dataclass(frozen=True)
class TensorInfo:
    """Made by `describe`. It says what one tensor is like in every batch."""

    path: tuple[str, ...]
    """These keys lead to the tensor, as in `("inputs", "history", "ids")`."""
    dtype: torch.dtype
    """This is the tensor's dtype."""
    axes: Axes
    """This has each axis's size, or a name where the size depends on the batch."""
    vocab_size: int | None
    """If the tensor holds ids, this is how many different ones there can be."""

    def of(self, batch: Batch) -> torch.Tensor:
        """Return this tensor of a batch."""
        node: Any = getattr(batch, self.path[0])
        for key in self.path[1:]:
            if key not in node:
                raise EventbatchError(f"the batch has no {'.'.join(self.path)}. Describe its own dataset and layouts.")
            node = node[key]
        tensor: torch.Tensor = node
        return tensor


class Description(Mapping[str, TensorInfo]):
    """Made by `describe`. It has each tensor under its path, written with dots."""

    def __init__(self, infos: list[TensorInfo]) -> None:
        self._infos = {".".join(info.path): info for info in infos}

    def __getitem__(self, path: str) -> TensorInfo:
        """Return what is known of the tensor at a path, such as `inputs.history.ids`."""
        if path not in self._infos:
            raise _NoSuchTensorError(f"there is no tensor {path!r} {choices(path, self._infos)}")
        return self._infos[path]

    def __iter__(self) -> Iterator[str]:
        """Iterate over the tensors' paths."""
        return iter(self._infos)

    def __len__(self) -> int:
        """Return the number of tensors in a batch."""
        return len(self._infos)

    def __repr__(self) -> str:
        lines = []
        for path, info in self._infos.items():
            dtype = str(info.dtype).removeprefix("torch.")
            ids = "" if info.vocab_size is None else f", {info.vocab_size:,} ids"
            lines.append(f"{path}: {dtype} [{', '.join(map(str, info.axes))}]{ids}")
        return "\n".join(lines)

    def dynamic_shapes(self, example: Batch) -> list[dict[int, Any]]:
        """Return what `torch.export` takes under `dynamic_shapes` for this batch, which frees every named axis."""
        shapes = []
        for key, leaf in leaves_of(example)[0].items():
            if isinstance(leaf, torch.Tensor):
                path = ".".join(key)
                shapes.append(dict.fromkeys(self._free_axes(path, leaf), torch.export.Dim.DYNAMIC))
        return shapes

    def _free_axes(self, path: str, tensor: torch.Tensor) -> list[int]:
        axes = self[path].axes
        if tensor.ndim != len(axes):
            raise EventbatchError(f"{path}: has {tensor.ndim} axes, and not {len(axes)}. Describe the batch's layouts.")
        free = [number for number, axis in enumerate(axes) if isinstance(axis, str)]
        for number in free:
            if tensor.shape[number] < 2:
                raise EventbatchError(
                    f"{path}: the axis `{axes[number]}` has the size {tensor.shape[number]} in this example, and torch "
                    "would take that for its size in every batch. Give a batch in which it is at least 2."
                )
        return free


def describe(data: Dataset | Fitted, *, layouts: Mapping[str, Any] | None = None) -> Description:
    """Describe every tensor of a batch: its path, dtype, axes and number of ids.

    Args:
        data: A dataset, or a fitted state, which needs no data.
        layouts: Layouts by input, as a loader takes them.
    """
    if isinstance(data, Dataset):
        made_of = dataset_state_of(data)
        spec, state, store = made_of.resolved_spec, made_of.state, made_of.store
    elif isinstance(data, Fitted):
        spec, state, store = resolve(data.spec), state_of(data), blank_store(data)
    else:
        raise EventbatchError(f"expected a Dataset or its `fitted` state, got {type(data).__name__}.")
    probe = probe_store(store, {} if layouts is None else layouts)
    namer = AxisNamer(spec, probe)

    infos = []
    for key in sorted(probe.tensors, key=lambda key: _order_of(key, spec)):
        field = None if key[0] == "metadata" else _field_with_ids(key[1], namer.place_of(key), spec)
        infos.append(TensorInfo(key, probe.tensors[key].dtype, namer.axes_of(key), _id_count(field, state)))
    return Description(infos)


def _order_of(key: BatchKey, spec: ResolvedSpec) -> tuple[int, BatchKey]:
    """Go by the spec's order and then by name, since the backends make tensors in different orders."""
    names = list(spec.components)
    return len(names) if key[0] == "metadata" else names.index(key[1]), key


def _field_with_ids(name: str, place: Place, spec: ResolvedSpec) -> Field | None:
    """Return a field whose id space the tensor's ids are in, if they are in one."""
    # A field with a count or a time for each id holds those numbers, and no ids.
    fields = [field for field in spec.fields[spec.owner_of(name)] if field.space and not field.per_id]
    if place.tensor == "field_ids":
        fields = [field for field in fields if field.use == "field_ids"]
    elif place.tensor in ("ids", "labels", "negatives") and not place.field:
        fields = [field for field in fields if field.use == "tokens"]
    elif place.tensor not in ("values", "negatives"):
        return None
    elif place.field:
        fields = [
            field for field in fields if field.name == place.field[0] and field.use not in ("tokens", "field_ids")
        ]
        # A graph's tables may have fields of one name.
        fields = [field for field in fields if field.use != "nodes" or field.table == place.scope[-1]]
    # A matching group lists the fields that make it up before its own.
    return fields[-1] if fields else None


def _id_count(field: Field | None, state: FittedState) -> int | None:
    if field is None or field.space is None:
        return None
    return state.spaces[field.space.key].size
