"""Get an epoch's masks ready: all that `gather_tokens_kernel` needs to know about a sample as a whole."""

import numpy as np
import torch

from eventbatch.backend.stores import Masking, Placement, TokenStore
from eventbatch.gpu.launch import Launcher, blocks_for, by_value, pointer
from eventbatch.gpu.runtime import Runtime


def pack_draws(store: TokenStore, masking: Masking) -> np.ndarray:
    thresholds = masking.token_threshold, masking.event_threshold, masking.field_threshold
    return by_value(pointer(store.places), pointer(store.fields), *thresholds)


def seed_masks(
    runtime: Runtime, store: TokenStore, placement: Placement, draws: np.ndarray, mask_key: np.uint64
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return each entry's key and forced position."""
    entries = placement.entries.edges[-1]
    keys = runtime.device.empty((entries,), torch.uint64)
    forced = runtime.device.empty((entries,), torch.int32)
    plan = placement.entries.rows, placement.totals
    inputs = map(pointer, (*plan, store.starts, store.sample_keys))
    launch = Launcher(runtime, [*plan, *store.arrays()])
    launch("seed_masks_kernel", blocks_for(entries), draws, *inputs, mask_key, entries, pointer(keys), pointer(forced))
    # Waiting once here lets the epoch's batches run on any stream.
    runtime.device.current_stream().synchronize()
    return keys, forced
