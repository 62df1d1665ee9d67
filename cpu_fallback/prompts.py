"""Make and lay out the token ids of synthetic prompts."""

import numpy as np

from eventbatch.backend.prompts import Prompting
from eventbatch.backend.protocol import Gather, Tensors
from eventbatch.backend.words import choose_words, token_ids
from eventbatch.cpu_fallback.spans import Spans


def gather_prompts(prompting: Prompting) -> Gather:
    wording, placement = prompting.wording, prompting.placement

    def gather(step: int) -> Tensors:
        spans = Spans(placement, step)
        if prompting.checked_ids:
            ids = prompting.checked_ids(step)
        else:
            ids = token_ids(wording, choose_words(wording, spans.rows, spans.lengths, prompting.key), spans.lengths)
        return {(*placement.address, "ids"): spans.lay_out(ids, np.int64, fill=prompting.fill)} | spans.describe()

    return gather
