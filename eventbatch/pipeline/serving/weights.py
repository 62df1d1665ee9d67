"""A model's weights in a safetensors file, with the fingerprints of the state that they were trained on."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import combinations, islice
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch

from eventbatch.errors import EventbatchError
from eventbatch.load.dumps.files import checksum
from eventbatch.storage.atomic import atomic_file
from eventbatch.storage.manifest import FORMAT, FORMAT_KEY, DamageError

Weights = Mapping[str, torch.Tensor]

InputHasher = Callable[[Sequence[str]], str]
"""Returns the fingerprint of the part of a state that these inputs use."""

_FINGERPRINTS = "eventbatch_fingerprints"
_EACH_INPUT = "each_input"
_MOST_SUBSETS_TRIED = 64


def save(
    path: Path, model: torch.nn.Module | Weights, hashes: Mapping[str, str], inputs: Sequence[str], hasher: InputHasher
) -> None:
    """Write the weights with the state's `hashes`, and a hash for each of its `inputs`."""
    fingerprints = {**hashes, _EACH_INPUT: {name: hasher([name]) for name in inputs}}
    weights = model.state_dict() if isinstance(model, torch.nn.Module) else model
    if not isinstance(weights, Mapping) or not all(isinstance(each, torch.Tensor) for each in weights.values()):
        raise EventbatchError(f"expected a torch module or its state_dict of tensors, got {model!r:.60}.")
    header = {"format": "pt", FORMAT_KEY: str(FORMAT), _FINGERPRINTS: json.dumps(fingerprints)}
    try:
        # Tied weights get memory of their own, since safetensors refuses tensors that share it.
        own = {k: v.detach().to("cpu", copy=True, memory_format=torch.contiguous_format) for k, v in weights.items()}
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_file(path) as temporary:
            safetensors.torch.save_file(own, temporary, header | {"sha256": checksum(own, header[_FINGERPRINTS])})
    except (OSError, RuntimeError, TypeError, ValueError, safetensors.SafetensorError) as error:
        raise EventbatchError(f"cannot write {path} ({error}). Check the path, the disk and the tensors.") from error


def _read(path: Path) -> tuple[dict[str, torch.Tensor], dict[str, Any]]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            header, weights = file.metadata() or {}, {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
    except (OSError, safetensors.SafetensorError) as error:
        raise DamageError(f"{path} cannot be read ({error}). Check the path, or restore the file.") from error
    if _FINGERPRINTS not in header:
        raise EventbatchError(f"{path} names no fitted state. Save the weights with `save_weights`.")
    version = header.get(FORMAT_KEY, "")
    if version.isdecimal() and int(version) > FORMAT:
        raise DamageError(f"{path} has format {version}, newer than {FORMAT}. Upgrade eventbatch.")
    if version != str(FORMAT) or header.get("sha256") != checksum(weights, header[_FINGERPRINTS]):
        raise DamageError(f"{path} is damaged: its checksum does not match. Restore it from a copy.")
    return weights, json.loads(header[_FINGERPRINTS])


def load(
    path: Path, state: str, inputs: Sequence[str], hasher: InputHasher, *, inputs_only: bool
) -> dict[str, torch.Tensor]:
    """Read weights that were saved with the fingerprint `state`, or with `inputs_only` with these inputs' ids."""
    weights, saved = _read(path)
    if saved["state"] == state:
        return weights

    obstacle = _why_inputs_differ(saved, inputs, hasher)
    if inputs_only and obstacle is None:
        return weights
    hint = obstacle or "Only the labels differ, or which inputs there are: to fine-tune, pass inputs_only=True."
    raise EventbatchError(
        f"{path}: these weights were trained with another fitted state ({saved['state'][:12]}, and this is "
        f"{state[:12]}), so its ids mean other things. Load the state that was saved with them. {hint}"
    )


def _why_inputs_differ(saved: Mapping[str, Any], inputs: Sequence[str], hasher: InputHasher) -> str | None:
    """Return None if the two states share inputs, and each of those has the same ids in both."""
    if _EACH_INPUT not in saved:
        # The first release kept one hash of all inputs, so the search is for those that were there.
        subsets = islice(_largest_first(inputs), _MOST_SUBSETS_TRIED)
        return None if saved["inputs"] in map(hasher, subsets) else "The inputs differ."

    shared = [name for name in inputs if name in saved[_EACH_INPUT]]
    if not shared:
        return f"They have none of these inputs (theirs are: {', '.join(saved[_EACH_INPUT])})."
    for name in shared:
        if saved[_EACH_INPUT][name] != hasher([name]):
            return f"To fine-tune, keep the ids of inputs.{name} with `inputs_only()` or `pin`."
    return None


def _largest_first(names: Sequence[str]) -> Iterator[Sequence[str]]:
    for size in range(len(names), 0, -1):
        yield from combinations(names, size)
