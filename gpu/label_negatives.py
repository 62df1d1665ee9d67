"""Draw a step's negatives for a sampled softmax: in one launch, or in two if the batch shares them."""

from collections.abc import Callable

import torch

from eventbatch.backend.device_tree import device_arrays
from eventbatch.backend.label_negatives import LabelNegativeArgs, LabelSlots
from eventbatch.backend.protocol import Tensors
from eventbatch.gpu.launch import WORD, Launcher, blocks_for
from eventbatch.gpu.runtime import Runtime
from eventbatch.gpu.structs import constant, pointer, struct


def draw_label_negatives(runtime: Runtime, sampling_args: LabelNegativeArgs) -> Callable[[int, LabelSlots], Tensors]:
    device, batch_keys, count = runtime.device, sampling_args.batch_keys, sampling_args.count
    launch = Launcher(runtime, device_arrays(sampling_args))
    pools = struct("IdPools", **vars(sampling_args.pools)).packed
    lane_bits = (min(count, constant("kWarpLanes")) - 1).bit_length()

    def gather(step: int, slots: LabelSlots) -> Tensors:
        shape = tuple(slots.labels.shape)
        set_shape = (count,) if batch_keys.accidental_hits else (*shape, count)
        outputs = {
            "negatives": device.empty(set_shape, torch.int64),
            "log_q": device.empty(set_shape, torch.float32),
            "label_log_q": device.empty(shape, torch.float32),
        }
        if batch_keys.accidental_hits:
            outputs["accidental_hits"] = device.empty((*shape, count), torch.bool)

        skipped = WORD * sampling_args.entry_offsets[step]
        arguments = struct(
            "LabelSlots",
            **slots._asdict(),
            slot_count=slots.labels.numel(),
            entry_keys=pointer(sampling_args.entry_keys) + skipped,
            entry_stops=pointer(sampling_args.entry_stops) + skipped,
            count=count,
            lane_bits=lane_bits,
            **outputs,
        ).packed
        blocks = blocks_for(slots.labels.numel() << lane_bits)
        if batch_keys.accidental_hits:
            stop = int(sampling_args.step_stops[step])
            launch("draw_shared_negatives_kernel", blocks_for(count), pools, arguments, stop)
            launch("flag_accidental_hits_kernel", blocks, pools, arguments, stop)
        else:
            launch("draw_position_negatives_kernel", blocks, pools, arguments)
        return {getattr(batch_keys, name): tensor for name, tensor in outputs.items()}

    return gather
