"""Make and lay out the token ids of synthetic prompts, in one launch."""

import torch

from eventbatch.backend.prompts import Prompting
from eventbatch.backend.protocol import Gather, Tensors
from eventbatch.gpu.launch import Launcher, by_value, pointer
from eventbatch.gpu.runtime import Runtime
from eventbatch.gpu.spans import Spans


def gather_prompts(runtime: Runtime, prompting: Prompting) -> Gather:
    device, wording, placement = runtime.device, prompting.wording, prompting.placement
    spans, tables = Spans(device, placement), [wording.codes, wording.starts, wording.ids]
    launch = Launcher(runtime, [*spans.resident, *tables])
    numbers = wording.words, wording.block_size, wording.before, wording.after, int(prompting.key)
    struct = by_value(*map(pointer, tables), *numbers)

    def gather(step: int) -> Tensors:
        ids = device.empty(placement.shapes[step], torch.int64)
        tensors: Tensors = {(*placement.address, "ids"): ids}
        checked = device.send(prompting.checked_ids(step)) if prompting.checked_ids else None
        blocks, slots = spans.at(step, tensors)
        launch("gather_prompts_kernel", blocks, slots, struct, pointer(checked), prompting.fill, pointer(ids))
        return tensors

    return gather
