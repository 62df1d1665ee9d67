"""Assemble a token input and its labels."""

import numpy as np

from eventbatch.backend.protocol import Gather, Tensors
from eventbatch.backend.stores import Placement, TokenStore
from eventbatch.cpu_fallback.masking import Masks
from eventbatch.cpu_fallback.spans import Spans
from eventbatch.special_ids import IGNORE, MASK


def gather_tokens(store: TokenStore, placement: Placement, mask_key: np.uint64) -> Gather:
    objective = store.objective
    masks = Masks(store, objective.masking, placement.entries, mask_key) if objective and objective.masking else None

    def gather(step: int) -> Tensors:
        spans = Spans(store, placement, step)
        ids = spans.read(store.ids)
        labels = {}
        if objective and masks:
            hidden = masks.hidden_slots(step, spans)
            labels[objective.address] = spans.lay_out_some(ids.take(hidden), hidden, np.int64, fill=IGNORE)
            ids[hidden] = MASK
        elif objective:
            labels[objective.address] = spans.lay_out(spans.read(store.ids[1:]), np.int64, fill=IGNORE)
        return {(*store.address, "ids"): spans.lay_out(ids, store.dtype), **spans.describe(), **labels}

    return gather
