"""One compared tensor: which dump or batch it is from, and whose sample first differs in it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from eventbatch.batch import Batch
from eventbatch.diff.values import Comparison


@dataclass(frozen=True)
class Finding:
    dump: dict[str, Any]
    """A name and tags."""
    comparison: Comparison
    sample: dict[str, Any] | None = None
    field: str | None = None


def sample_of(batch: object, comparison: Comparison) -> dict[str, Any] | None:
    """Identify the sample that owns the first differing element of a batch's tensor."""
    if not isinstance(batch, Batch) or comparison.first_at is None or not comparison.first_at.index:
        return None
    number = _owner(batch, comparison, comparison.first_at.index)
    metadata = batch.metadata
    if number is None or number >= len(metadata["sample_index"]):
        return None
    known = {key: metadata[key][number] for key in ("sample_id", "entity_id", "cutoff") if metadata.get(key)}
    return {"sample_index": int(metadata["sample_index"][number]), **known}


def _owner(batch: Batch, comparison: Comparison, index: tuple[int, ...]) -> int | None:
    section, name, *keys = comparison.address
    if section != "metadata" and not keys:
        return None  # The user put this tensor there, so its axes are not known.
    if keys in (["offsets"], ["cu_seqlens"]):
        return max(index[0] - 1, 0)
    if keys == ["labels"]:
        # A batch does not say which input labels belong to, but it is one of their shape.
        parts = [part for part in batch.inputs.values() if isinstance(part, dict)]
        alike = [part for part in parts if "ids" in part and part["ids"].shape == comparison.shapes[0]]
        owners = {_slot_owner(part, comparison, index) for part in alike}
        return owners.pop() if len(owners) == 1 else None
    return (
        _slot_owner(batch.inputs[name], comparison, index) if section == "inputs" and keys != ["lengths"] else index[0]
    )


def _slot_owner(layout: dict[str, Any], comparison: Comparison, index: tuple[int, ...]) -> int:
    if "offsets" not in layout:
        return index[0]
    slot = np.ravel_multi_index(index, comparison.shapes[0] or ())
    return int(np.searchsorted(layout["offsets"].cpu().numpy(), slot, "right")) - 1
