"""Convert a batch's ids for torchrec."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.nn.functional import pad

from eventbatch.batch import Batch
from eventbatch.errors import EventbatchError, at, choices


def to_keyed_jagged_tensor(
    batch: Batch, features: Sequence[str] | Mapping[str, str], *, weights: Mapping[str, str] | None = None
) -> Any:
    """Return torchrec's `KeyedJaggedTensor`, with a list of ids for each feature and sample. Nothing synchronises.

    Args:
        batch: From a loader, or from `encode`.
        features: Each is `input` for its tokens, or `input.field`. A mapping gives them other keys than those.
        weights: For some keys, an `input.field` with a number for each id. The other keys' ids weigh 1.
    """
    try:
        from torchrec.sparse.jagged_tensor import KeyedJaggedTensor
        from torchrec.streamable import Pipelineable
    except (ImportError, OSError) as error:
        raise EventbatchError(f"torchrec did not import ({error}). Install eventbatch[torchrec].") from error
    # torchrec's pipelines check the type of what they move.
    Pipelineable.register(Batch)

    if not isinstance(batch, Batch):
        raise EventbatchError(f"batch: expected a Batch, got {type(batch).__name__}.")
    ids, lengths = {}, {}
    for key, name in _by_key(features).items():
        with at(f"features: {name}"):
            ids[key], lengths[key] = _values_and_lengths(batch, name)
            if ids[key].dtype not in (torch.int32, torch.int64):
                raise EventbatchError(f"holds {ids[key].dtype}, and no ids. Encode it as a `vocabulary` or `buckets`.")

    # torchrec reads back from the device whichever of `stride` and `length_per_key` it is not given.
    return KeyedJaggedTensor(
        keys=list(ids),
        values=torch.cat(list(ids.values())),
        weights=_weights_of(batch, weights, ids) if weights else None,
        lengths=torch.cat(list(lengths.values())).int(),
        stride=len(next(iter(lengths.values()))),
        length_per_key=[len(values) for values in ids.values()],
    )


def _by_key(features: Sequence[str] | Mapping[str, str]) -> dict[str, str]:
    names = list(features.values()) if isinstance(features, Mapping) else features
    is_list = isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)
    if not is_list or not names:
        raise EventbatchError(f'features: expected a list such as ["history.item"], got {features!r:.60}.')
    if isinstance(features, Mapping):
        return dict(features)
    if len(set(names)) < len(names):
        raise EventbatchError("features: a name stands twice. To use one twice, give a mapping with two keys.")
    return {name: name for name in names}


def _weights_of(batch: Batch, weights: Mapping[str, str], ids: Mapping[str, torch.Tensor]) -> torch.Tensor:
    by_key = {key: torch.ones_like(values, dtype=torch.float32) for key, values in ids.items()}
    for key, name in weights.items():
        if key not in ids:
            raise EventbatchError(f"weights: {key!r} is no key of `features` {choices(key, ids)}")
        with at(f"weights: {name}"):
            values, _ = _values_and_lengths(batch, name)
            if len(values) != len(ids[key]):
                raise EventbatchError(f"has {len(values):,} numbers, for the {len(ids[key]):,} ids of {key!r}.")
        by_key[key] = values.float()
    return torch.cat(list(by_key.values()))


def _values_and_lengths(batch: Batch, name: str) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the flat values of all samples, and how many each sample has."""
    input_name, _, field = name.partition(".")
    if input_name not in batch.inputs:
        raise EventbatchError(f"there is no input {input_name!r} {choices(input_name, batch.inputs)}")
    tensors = batch.inputs[input_name]
    # A `nested` input has its layout and its fields under `events`.
    layout = tensors.get("events", tensors)
    fields = layout.get("values", {})

    if field in fields:
        values = fields[field]
        item_offsets = layout.get("value_offsets", {}).get(field)
    elif field or "ids" not in tensors:
        raise EventbatchError(f"name one of the input's fields, as `{input_name}.FIELD` {choices(field, fields)}")
    else:
        values = tensors["ids"]
        item_offsets = tensors.get("offsets") if "events" in tensors else None

    if item_offsets is None and ("valid" in layout or (not field and "valid" in tensors)):
        raise EventbatchError("has padding, which cannot be left out without waiting. Use the layout `packed`.")
    if values.ndim > 1:
        raise EventbatchError("is a vector, and torchrec takes single values.")
    offsets = _slot_offsets(layout, len(batch.metadata["sample_index"]), values.device)  # [samples + 1]
    if item_offsets is not None:
        # Padding has no items, so a list needs no packed layout.
        offsets = item_offsets[offsets]
    return values, offsets.diff()


def _slot_offsets(layout: Mapping[str, Any], sample_count: int, device: torch.device) -> torch.Tensor:
    """Return where each sample's slots start, padding included. With no layout, a sample has one slot."""
    if "valid" not in layout and "offsets" in layout:
        offsets: torch.Tensor = layout["offsets"]
        return offsets
    if "offsets" in layout:
        return pad(layout["offsets"][:-1], (0, 1), value=layout["valid"].numel())
    width: int = layout["valid"].shape[1] if "valid" in layout else 1
    return torch.arange(sample_count + 1, device=device) * width
