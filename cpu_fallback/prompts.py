"""Make and lay out the token ids of synthetic prompts."""

import numpy as np

from eventbatch.backend.prompts import Prompting
from eventbatch.backend.protocol import Gather, Tensors
from eventbatch.backend.words import choose_words, token_ids
from eventbatch.cpu_fallback.spans import Spans


def gather_prompts(prompting: Prompting) -> Gather:
    wording, placement = prompting.wording, prompting.placement
    spans = Spans(placement)

    def gather(step: int) -> Tensors:
        slots = spans.at(step)
        if prompting.checked_ids:
            ids = prompting.checked_ids(step)
        else:
            ids = token_ids(wording, choose_words(wording, slots.rows, slots.lengths, prompting.key), slots.lengths)
        return {(*placement.address, "ids"): slots.lay_out(ids, np.int64, fill=prompting.fill)} | slots.describe()

    return gather
