"""Make and lay out the token ids of synthetic prompts, in one launch."""

import torch

from eventbatch.backend.prompts import Prompting
from eventbatch.backend.protocol import Gather, Tensors
from eventbatch.gpu.launch import Launcher
from eventbatch.gpu.runtime import Runtime
from eventbatch.gpu.spans import Spans
from eventbatch.gpu.structs import pointer, struct


def gather_prompts(runtime: Runtime, prompting: Prompting) -> Gather:
    device, wording, placement = runtime.device, prompting.wording, prompting.placement
    spans, tables = Spans(device, placement), {"codes": wording.codes, "starts": wording.starts, "ids": wording.ids}
    launch = Launcher(runtime, [*spans.resident, *tables.values()])
    own = struct("Wording", **tables, words=wording.words, block_size=wording.block_size, key=int(prompting.key))
    own.before, own.after = wording.before, wording.after

    def gather(step: int) -> Tensors:
        ids = device.empty(placement.shapes[step], torch.int64)
        tensors: Tensors = {(*placement.address, "ids"): ids}
        checked = device.send(prompting.checked_ids(step)) if prompting.checked_ids else None
        blocks, structs = spans.move_to(step, tensors), (spans.struct.packed, own.packed)
        launch("gather_prompts_kernel", blocks, *structs, pointer(checked), prompting.fill, pointer(ids))
        return tensors

    return gather
