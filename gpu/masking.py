"""Seed an epoch's masks. A first kernel gives each sample its random key, and the position of a forced mask.

The gather kernels then decide each token alone, from that key. `cpu_fallback/masking.py` defines the draws.
"""

import torch

from eventbatch.backend.output_groups import GatherArgs, Masking
from eventbatch.gpu.device import Device
from eventbatch.gpu.launch import WORD, Launcher, blocks_for
from eventbatch.gpu.structs import Struct, pointer, struct


class Masks:
    """`sequences` is the output group's struct, at whichever chunk is being made."""

    def __init__(
        self, device: Device, masking: Masking, gather_args: GatherArgs, sequences: Struct, launch: Launcher
    ) -> None:
        self._device = device
        self._sequences = sequences
        self._launch = launch
        self._entries = gather_args.placement.entries
        self._keys = pointer(masking.sample_keys), gather_args.mask_key
        by_token, by_event, by_field = masking.thresholds
        unknown, random, original = masking.replacement_thresholds
        self.struct = struct(
            "Masking",
            fields=masking.fields,
            ranges=masking.ranges,
            token_threshold=by_token,
            event_threshold=by_event,
            field_threshold=by_field,
            needs_all=masking.needs_all,
            unknown_threshold=unknown,
            random_threshold=random,
            original_threshold=original,
            supervises_unknown=masking.supervises_unknown,
            forces_one=masking.forces_one,
        )
        # Events are listed only a chunk at a time. All other histories can be seeded for the whole epoch at once.
        self._whole_epoch: tuple[int, int] | None = None
        if not gather_args.lists_events:
            mask_keys, forced_positions = self._seed(0, self._entries.offsets[-1])
            launch.hold(mask_keys, forced_positions)
            self._whole_epoch = pointer(mask_keys), pointer(forced_positions)

    def _seed(self, first: int, last: int) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the key and the forced position of each of these entries."""
        count = last - first
        rows = pointer(self._entries.rows) + WORD * first
        mask_keys = self._device.empty((count,), torch.uint64)
        forced_positions = self._device.empty((count,), torch.int32)
        inputs = self.struct.packed, self._sequences.packed, rows, *self._keys, count
        self._launch("seed_masks_kernel", blocks_for(count), *inputs, pointer(mask_keys), pointer(forced_positions))
        return mask_keys, forced_positions

    def move_to(self, steps: range, tokens: Struct) -> object:
        """Point `tokens` at the steps' seeds. Return their memory, which must outlive the steps' launches."""
        first = self._entries.offsets[steps.start]
        if self._whole_epoch:
            mask_keys, forced_positions = self._whole_epoch
            tokens.mask_keys = mask_keys + WORD * first
            tokens.forced_positions = forced_positions + torch.int32.itemsize * first
            return None
        seeds = self._seed(first, self._entries.offsets[steps.stop])
        tokens.mask_keys, tokens.forced_positions = map(pointer, seeds)
        return seeds
