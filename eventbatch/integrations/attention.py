"""Keep a batch's samples apart in torch's attention functions, whatever the layout.

Each function takes one input's tensors, such as `batch.inputs["history"]`.
"""

from collections.abc import Mapping
from typing import Any

import torch
from torch.nn.attention.flex_attention import BlockMask
from torch.nn.functional import pad

from eventbatch.errors import EventbatchError
from eventbatch.integrations.slots import Slots

__all__ = ["block_mask", "jagged", "varlen_arguments"]


def block_mask(tensors: Mapping[str, Any], *, causal: bool = False, block_size: int = 128) -> BlockMask:
    """Return a FlexAttention mask under which a slot sees only its own sample. Nothing synchronises.

    Queries, keys and values are [rows, heads, width, dim], and a packed input is one row. Padding sees nothing and is
    seen by nothing, so its output is 0. The mask takes memory for each pair of blocks, and not of slots.

    Args:
        tensors: An input of a batch.
        causal: Also hide each slot's later slots.
        block_size: The slots in a block, which the kernel skips or computes as a whole.
    """
    if not isinstance(block_size, int) or block_size < 1:
        raise EventbatchError(f"block_size: expected a positive integer, got {block_size!r}.")
    slots = Slots.of(tensors)
    if not slots.count:
        raise EventbatchError(
            "every history of this batch is empty, and FlexAttention needs at least one slot. "
            "Use the layout `rows`, or give the input a marker."
        )
    owners = pad(slots.owners(), (0, -slots.width % block_size), value=-1).int()  # [rows, whole blocks]

    def may_attend(row: torch.Tensor, head: torch.Tensor, query: torch.Tensor, key: torch.Tensor) -> torch.Tensor:
        owner = owners[row, query]
        allowed = (owner == owners[row, key]) & (owner >= 0)
        return allowed & (key <= query) if causal else allowed

    is_partial, is_full = _blocks_to_compute(owners.view(slots.row_count, -1, block_size), causal=causal)
    return BlockMask.from_kv_blocks(
        *_listed(is_partial),
        *_listed(is_full),
        BLOCK_SIZE=block_size,
        mask_mod=may_attend,
        seq_lengths=(slots.width, slots.width),
    )


def _blocks_to_compute(owners: torch.Tensor, *, causal: bool) -> tuple[torch.Tensor, torch.Tensor]:
    """Say which pairs of blocks are partly and which wholly allowed, each as [rows, query blocks, key blocks].

    `owners` is [rows, blocks, block size]. Samples lie in order, so two blocks share one if their ranges overlap.
    """
    last = owners.amax(2)  # [rows, blocks]
    first = owners.masked_fill(owners < 0, torch.iinfo(owners.dtype).max).amin(2)
    is_needed = (first[:, :, None] <= last[:, None, :]) & (first[:, None, :] <= last[:, :, None])

    has_one_owner = owners.amin(2) == last
    is_full = is_needed & has_one_owner[:, :, None] & has_one_owner[:, None, :]
    if causal:
        is_needed = is_needed.tril()
        is_full = is_full.tril(-1)
    return is_needed & ~is_full, is_full


def _listed(is_chosen: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Return how many key blocks each query block has, and their numbers, with one head that stands for all."""
    flags = is_chosen[:, None].int()
    return flags.sum(-1, dtype=torch.int32), flags.argsort(dim=-1, descending=True, stable=True).int()


def jagged(tensors: Mapping[str, Any], values: torch.Tensor) -> torch.Tensor:
    """Return a jagged nested tensor with each sample's real slots of `values`.

    For a packed input it is a view. Otherwise the padding is left out, which waits once for the device.

    Args:
        tensors: An input of a batch.
        values: Starts with the axes of the input's slots, as its ids or their embeddings do.
    """
    slots = Slots.of(tensors)
    slot_shape = (slots.count,) if slots.valid is None else tuple(tensors["valid"].shape)
    if not isinstance(values, torch.Tensor) or values.shape[: len(slot_shape)] != slot_shape:
        given = list(values.shape) if isinstance(values, torch.Tensor) else type(values).__name__
        raise EventbatchError(f"values: expected a tensor whose shape starts with {list(slot_shape)}, got {given}.")
    if slots.valid is None:
        # torch combines two nested tensors only if their offsets are the same object.
        offsets = tensors["offsets"]
    else:
        values = values[tensors["valid"]]
        offsets = pad(slots.lengths.cumsum(0), (1, 0))
    return torch.nested.nested_tensor_from_jagged(values, offsets, max_seqlen=slots.longest)


def varlen_arguments(tensors: Mapping[str, Any]) -> dict[str, Any]:
    """Return `cu_seq_q`, `cu_seq_k`, `max_q` and `max_k` for torch's `varlen_attn`. Nothing synchronises.

    Queries, keys and values are [slots, heads, dim], with any rows flattened. Padding attends only to padding.
    """
    bounds, longest = Slots.of(tensors).runs()
    return {"cu_seq_q": bounds, "cu_seq_k": bounds, "max_q": longest, "max_k": longest}
