"""Launch the kernels of `slices.cu`, which make ids and labels where each history is one slice of the store."""

import torch

from eventbatch.backend.output_groups import ALL_DRAWS, GatherArgs, Masking, Tokens
from eventbatch.gpu.device import Device
from eventbatch.gpu.launch import WORD, Launcher, blocks_for
from eventbatch.gpu.spans import Spans
from eventbatch.gpu.structs import Struct, pointer, struct
from eventbatch.gpu.tokens import TokenOutputs


def is_sliced(gather_args: GatherArgs, tokens: Tokens) -> bool:
    """Whether every token can be made with no need to find its event."""
    return not (gather_args.lists_events or gather_args.output_group.row_width or tokens.finds_events)


class Slices:
    def __init__(
        self, device: Device, gather_args: GatherArgs, tokens: Tokens, sequences: Struct, launch: Launcher
    ) -> None:
        self._entries = gather_args.placement.entries
        self._launch = launch
        self._kernel = _kernel_for(tokens)

        entry_count = self._entries.offsets[-1]
        starts = device.empty((entry_count,), torch.int64)  # Where each entry's tokens start in the store.
        inputs = sequences.packed, pointer(self._entries.rows), entry_count
        launch("find_slices_kernel", blocks_for(entry_count), *inputs, pointer(starts))
        launch.hold(starts)
        self._starts = pointer(starts)
        self._struct = struct(
            "Slices",
            marker_ids=sequences.marker_ids,
            head_length=sequences.head_length,
            tail_length=sequences.tail_length,
            drops_last=tokens.drops_last,
        )

    def launch(self, steps: range, spans: Spans, tokens: TokenOutputs) -> None:
        """`spans` and `tokens` must have been moved to these steps."""
        self._struct.starts = self._starts + WORD * self._entries.offsets[steps.start]
        structs = spans.chunk, spans.layout, self._struct, tokens.struct, tokens.masking
        self._launch(self._kernel, spans.grid("kTokensPerThread"), *[each.packed for each in structs])


def _kernel_for(tokens: Tokens) -> str:
    if tokens.masking:
        return "gather_token_masks_kernel" if _only_masks_tokens(tokens.masking) else "gather_mixed_masks_kernel"
    return "gather_next_tokens_kernel" if tokens.labels else "gather_ids_kernel"


def _only_masks_tokens(masking: Masking) -> bool:
    """Whether a token's own draw alone chooses it, and it then always shows the mask's id."""
    _, event_threshold, _ = masking.thresholds
    ignores_events = event_threshold == (ALL_DRAWS if masking.needs_all else 0)
    return ignores_events and masking.fields is None and not any(masking.replacement_thresholds)
