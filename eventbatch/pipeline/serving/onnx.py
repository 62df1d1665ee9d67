"""Export a model that takes a `Batch` to ONNX, and convert batches to that file's inputs.

An ONNX graph takes a flat list of named tensors. Each is named by its path under `batch.inputs`, as in `history.ids`.
"""

import importlib.util
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from eventbatch.backend.placement import BatchKey
from eventbatch.batch import Batch, leaves_of, nest
from eventbatch.errors import EventbatchError
from eventbatch.storage.atomic import atomic_file

_SMALLEST_FREE_SIZE = 2
"""torch takes an axis of size 0 or 1 in the example for one that always has that size."""


def to_onnx_inputs(batch: Batch) -> dict[str, np.ndarray]:
    """Return a batch's inputs as NumPy arrays, under the names that `export_onnx` gives them."""
    leaves = _input_leaves(batch)
    return {_name_of(key): torch.as_tensor(leaf).numpy(force=True) for key, leaf in leaves.items()}


def export_onnx(model: torch.nn.Module, batch: Batch, path: str | os.PathLike[str]) -> None:
    """Write an ONNX file that takes any number of samples, and histories of any length.

    Args:
        model: Takes a `Batch`, and reads only its `inputs`. It returns a tensor, or a dict or tuple of them.
        batch: An example with at least two samples, and two events in some history of each input.
        path: The file to write.
    """
    if importlib.util.find_spec("onnxscript") is None:
        raise EventbatchError("export_onnx needs the package onnxscript. Install eventbatch[onnx].")
    leaves = _input_leaves(batch)
    _check_example(batch, leaves)

    was_training = {module: module.training for module in model.modules()}
    try:
        program = _exported(_FlatModel(model, leaves).eval(), leaves)
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).partition("\n")[0]
        raise EventbatchError(f"torch could not export the model ({cause}). Its report is above.") from error
    finally:
        for module, is_training in was_training.items():
            module.training = is_training

    file = Path(path).expanduser()
    try:
        with atomic_file(file) as temporary:
            program.save(temporary, external_data=False)
    except OSError as error:
        raise EventbatchError(f"cannot write {file} ({error}). Check the path and the disk.") from error


class _FlatModel(torch.nn.Module):
    """Takes a tensor for each of the `leaves`, and gives the model a batch of them."""

    def __init__(self, model: torch.nn.Module, leaves: Mapping[BatchKey, object]) -> None:
        super().__init__()
        self.model = model
        self._is_tensor = {key: isinstance(leaf, torch.Tensor) for key, leaf in leaves.items()}

    def forward(self, tensors: Sequence[torch.Tensor]) -> Any:
        leaves = {}
        for (key, is_tensor), tensor in zip(self._is_tensor.items(), tensors, strict=True):
            # An integer such as `max_seqlen` is an input too. Otherwise the example's would be built in.
            leaves[key] = tensor if is_tensor else tensor.item()
        return self.model(nest(leaves, {}))


def _exported(flat: _FlatModel, leaves: Mapping[BatchKey, Any]) -> torch.onnx.ONNXProgram:
    tensors = [torch.as_tensor(leaf) for leaf in leaves.values()]
    with torch.no_grad():
        try:
            outputs = flat(tensors)
        except KeyError as error:
            raise EventbatchError(
                f"the model reads {error}, which is not under `batch.inputs`. An export has no targets or metadata."
            ) from error
    has_names = isinstance(outputs, Mapping) and all(isinstance(each, torch.Tensor) for each in outputs.values())
    output_names = list(map(str, outputs)) if has_names else None

    free_axes = [dict.fromkeys(range(tensor.ndim), torch.export.Dim.AUTO) for tensor in tensors]
    program = torch.onnx.export(
        flat,
        (tensors,),
        input_names=list(map(_name_of, leaves)),
        output_names=["output"] if isinstance(outputs, torch.Tensor) else output_names,
        dynamic_shapes=(free_axes,),
        dynamo=True,
        verbose=False,
    )
    assert program is not None
    return program


def _input_leaves(batch: Batch) -> dict[BatchKey, Any]:
    if not isinstance(batch, Batch):
        raise EventbatchError(f"batch: expected a Batch, as `encode` or a loader gives it, got {type(batch).__name__}.")
    leaves, _ = leaves_of(batch)
    return {key: leaf for key, leaf in leaves.items() if key[0] == "inputs"}


def _name_of(key: BatchKey) -> str:
    return ".".join(key[1:])


def _check_example(batch: Batch, leaves: Mapping[BatchKey, Any]) -> None:
    sizes = {"samples": len(batch.metadata["sample_index"])}
    for key, leaf in leaves.items():
        if isinstance(leaf, torch.Tensor):
            # Later axes may have a fixed size of 1, as a vector does.
            free_sizes = leaf.shape if key[-1] == "valid" else leaf.shape[:1]
            sizes[_name_of(key)] = min(free_sizes[:2])
    for name, size in sizes.items():
        if size < _SMALLEST_FREE_SIZE:
            raise EventbatchError(
                f"batch: {name} has an axis of size {size}, which the export would keep for every batch. "
                "Give an example with at least two samples, and longer histories."
            )
