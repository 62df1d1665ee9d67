"""Get masks ready: all that `gather_track_kernel` needs to know about a sample as a whole."""

import numpy as np
import torch

from eventbatch.backend.tracks import Gathering, Masking
from eventbatch.gpu.device import Device
from eventbatch.gpu.launch import WORD, Launcher, blocks_for, by_value, pointer

NO_MASKING = by_value(*[0] * 11)


class Masks:
    def __init__(self, device: Device, masking: Masking, gathering: Gathering, launch: Launcher) -> None:
        self._device, self._masking, self._gathering, self._launch = device, masking, gathering, launch
        draws = *masking.thresholds, masking.needs_all, *masking.fates, masking.supervises_unknown, masking.forces_one
        self.struct = by_value(pointer(masking.fields), pointer(masking.ranges), *draws)

    def seed(self, first: int, last: int, streams: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the key and the forced position of these entries of the plan."""
        count, gathering = last - first, self._gathering
        keys, forced = self._device.empty((count,), torch.uint64), self._device.empty((count,), torch.int32)
        rows = pointer(gathering.placement.entries.rows) + WORD * first
        inputs = self.struct, streams, rows, pointer(self._masking.sample_keys), gathering.mask_key, count
        self._launch("seed_masks_kernel", blocks_for(count), *inputs, pointer(keys), pointer(forced))
        return keys, forced
