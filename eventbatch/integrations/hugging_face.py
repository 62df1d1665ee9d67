"""Batches in the form that Hugging Face's models take."""

from collections.abc import Callable
from typing import Any, Literal

import torch
from torch.nn.functional import pad

from eventbatch.backend.special_ids import IGNORE, PAD
from eventbatch.batch import Batch
from eventbatch.dataset import Dataset
from eventbatch.errors import EventbatchError, choices
from eventbatch.features.targets import NextToken
from eventbatch.features.targets.base import TokenTarget
from eventbatch.integrations.slots import Slots

_WAYS_APART = ("positions", "mask")


def to_hugging_face(
    data: Dataset, target: str, *, keep_apart: Literal["positions", "mask"] | None = None
) -> Callable[[Batch], dict[str, Any]]:
    """Return a finalizer that gives a model's arguments, with the `labels` of a `masked` or `next_token` target.

    Causal models shift their labels themselves. So for `next_token` each row is one slot wider, and the model's loss
    covers the same predictions as the target's `labels` do.

    Args:
        data: The dataset whose loader takes the finalizer.
        target: The target's name.
        keep_apart: How the model learns which samples share a row, in the layouts `packed` and `rows`. `positions`
            is the default for `next_token`, and `mask`, which has an element for each pair of slots, for `masked`.
    """
    token_targets = {name: options for name, options in data.spec.targets.items() if isinstance(options, TokenTarget)}
    if target not in token_targets:
        raise EventbatchError(f"{target!r} is no `masked` or `next_token` target {choices(target, token_targets)}")
    if keep_apart not in (None, *_WAYS_APART):
        raise EventbatchError(f"keep_apart: unknown value {keep_apart!r} {choices(keep_apart, _WAYS_APART)}")
    options = token_targets[target]
    input_name = options.input
    if data.spec.inputs[input_name].kind == "nested" or getattr(options, "prefix", None):
        raise EventbatchError(f"{target!r} is not one stream of tokens: its input is nested, or has a prefix.")
    is_causal = isinstance(options, NextToken)
    # Encoders such as BERT do not look for samples in `position_ids`, and would silently mix them.
    needs_mask = keep_apart == "mask" if keep_apart else not is_causal

    def convert(batch: Batch) -> dict[str, Any]:
        tokens = batch.inputs[input_name]
        labels = batch.targets[target]["labels"]
        if "cu_seqlens" in tokens:
            return _shared_rows(tokens, labels, is_causal=is_causal, needs_mask=needs_mask)
        ids = tokens["ids"].long()  # [samples, width]
        valid = tokens["valid"]  # [samples, width]
        if is_causal:
            ids, valid, labels = _undo_shift(ids, valid, labels)
        return {"input_ids": ids, "attention_mask": valid.long(), "labels": labels}

    return convert


def _undo_shift(
    ids: torch.Tensor, valid: torch.Tensor, labels: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Move each label to the slot of the token that it is, and return all three tensors as [samples, width + 1].

    For the history `a b c`, the ids `a b` and the labels `b c` become the ids `a b c` and the labels `- b c`.
    """
    labels = pad(labels, (1, 0), value=IGNORE)
    ids = pad(ids, (0, 1), value=PAD)
    valid = pad(valid, (0, 1))

    # A history's last token is only among the labels.
    has_label = labels != IGNORE
    ids = torch.where(has_label, labels, ids)
    valid = valid | has_label
    return ids, valid, labels


def _shared_rows(tokens: dict[str, Any], labels: torch.Tensor, *, is_causal: bool, needs_mask: bool) -> dict[str, Any]:
    """Return the arguments for rows that hold several samples. A packed input is one such row.

    A causal model scores each slot against the label of the next, so the labels move one slot on. For the histories
    `a b c` and `x y`, the ids `a b x` and the labels `b c y` become `a b x -` and `- b c y`. To give each history its
    last token back instead would widen a row by its number of samples, which the host does not know.
    """
    slots = Slots.of(tokens)
    ids = tokens["ids"].long().view(slots.row_count, slots.width)
    labels = labels.view(slots.row_count, slots.width)
    # A model also needs one slot where all histories are empty.
    if is_causal or not slots.count:
        slots = slots.widened()
        ids = pad(ids, (0, 1), value=PAD)
        labels = pad(labels, (1, 0), value=IGNORE)

    arguments: dict[str, Any] = {"input_ids": ids, "labels": labels, "position_ids": slots.positions()}
    if is_causal:
        # With a cache, a model does not look for samples in `position_ids`.
        arguments["use_cache"] = False
    if needs_mask:
        return arguments | {"attention_mask": _mask_of(slots, is_causal=is_causal)}
    bounds, longest = slots.runs()
    return arguments | {
        "cu_seq_lens_q": bounds,
        "cu_seq_lens_k": bounds,
        "max_length_q": longest,
        "max_length_k": longest,
    }


def _mask_of(slots: Slots, *, is_causal: bool) -> torch.Tensor:
    """Return what attention adds to its scores, as [rows, 1, width, width]. Padding attends to padding."""
    owners = slots.owners()
    may_attend = owners[:, None, :, None] == owners[:, None, None, :]
    if is_causal:
        may_attend = may_attend.tril()
    # Eager attention would add a boolean mask to its scores, and hide nothing.
    return torch.where(may_attend, 0.0, -torch.inf)
