"""Find where a batch's samples lie among the slots of an input, in any layout. Nothing here synchronises."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn.functional import pad

from eventbatch.errors import EventbatchError

_SLOT_TENSORS = ("valid", "ids", "table", "owner", "sample")
"""Every input with a layout has one of these, with an element for each slot."""


@dataclass(frozen=True)
class Slots:
    """Where the sequences of one input lie. A packed input counts as one row."""

    row_count: int
    width: int
    starts: torch.Tensor
    """Each sequence's first slot in the flattened rows, of shape [sequences]."""
    lengths: torch.Tensor  # [sequences]
    longest: int
    """No sequence is longer."""
    valid: torch.Tensor | None
    """Which slots are real, of shape [rows, width]. None where there is no padding."""

    @classmethod
    def of(cls, tensors: Mapping[str, Any]) -> "Slots":
        """Read the layout of an input, as `batch.inputs[name]` has it."""
        names = list(tensors) if isinstance(tensors, Mapping) else []
        example = next((tensors[name] for name in _SLOT_TENSORS if name in names), None)
        if example is None or "lengths" not in names:
            given = f"the keys {', '.join(names)}" if names else f"a {type(tensors).__name__}"
            raise EventbatchError(f'expected an input with a layout, such as batch.inputs["history"], got {given}.')
        lengths = tensors["lengths"].flatten().long()
        if "valid" not in tensors:
            return cls(1, len(example), tensors["offsets"][:-1], lengths, tensors["max_seqlen"], None)

        # The padded tokens of a `nested` input have a row for each slot of its events.
        valid = tensors["valid"].flatten(0, -2)
        row_count, width = valid.shape
        if "offsets" in tensors:
            return cls(row_count, width, tensors["offsets"][:-1], lengths, tensors["max_seqlen"], valid)
        padding_before = (valid.cumsum(1) == 0).sum(1)  # [rows]
        starts = torch.arange(row_count, device=valid.device) * width + padding_before
        return cls(row_count, width, starts, lengths, width, valid)

    @property
    def count(self) -> int:
        return self.row_count * self.width

    def owners(self) -> torch.Tensor:
        """Return the number of the sequence in each slot, and -1 for padding, as [rows, width]."""
        slots = torch.arange(self.count, device=self.starts.device)
        # Of several sequences that start at one slot, all but the last are empty.
        owners = torch.searchsorted(self.starts.contiguous(), slots, right=True) - 1
        owners = owners.view(self.row_count, self.width)
        return owners if self.valid is None else owners.masked_fill(~self.valid, -1)

    def positions(self) -> torch.Tensor:
        """Return each slot's place in its sequence, and 0 for padding, as [rows, width]."""
        owners = self.owners()
        slots = torch.arange(self.count, device=owners.device).view_as(owners)
        return torch.where(owners >= 0, slots - self.starts[owners], 0)

    def widened(self) -> "Slots":
        """Return the slots after one of padding was added to the end of each row."""
        valid = self.valid
        if valid is None:
            valid = torch.ones(1, self.width, dtype=torch.bool, device=self.starts.device)
        # An empty sequence can start at the very end, which is past the last row.
        rows = (self.starts // max(self.width, 1)).clamp(max=self.row_count - 1)
        return Slots(self.row_count, self.width + 1, self.starts + rows, self.lengths, self.longest, pad(valid, (0, 1)))

    def runs(self) -> tuple[torch.Tensor, int]:
        """Cut the flattened rows into runs, each a sequence or padding. Return int32 bounds, and a limit on a run.

        Padding needs runs of its own, since a kernel leaves a slot that is in no run uninitialised.
        """
        if self.valid is None:
            bounds = pad(self.starts, (0, 1), value=self.count)
            longest = self.longest
        else:
            row_bounds = torch.arange(self.row_count + 1, device=self.starts.device) * self.width
            bounds = torch.cat([row_bounds, self.starts, self.starts + self.lengths]).sort().values
            longest = self.width
        # With grouped queries, FlashAttention takes a limit of 1 to mean that no run is empty.
        return bounds.int(), 2 if longest == 1 else longest
