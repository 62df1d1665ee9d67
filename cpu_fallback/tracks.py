"""Assemble a track: its ids and labels, its other outputs, and the tensors that describe them."""

import numpy as np
import torch

from eventbatch.backend.protocol import Gather, Tensors
from eventbatch.backend.tracks import Gathering, Tokens
from eventbatch.cpu_fallback.masking import Masks
from eventbatch.cpu_fallback.sources import event_values, stream_values
from eventbatch.cpu_fallback.spans import Spans
from eventbatch.cpu_fallback.streams import Stream
from eventbatch.ragged import running_totals
from eventbatch.special_ids import IGNORE


def gather_track(gathering: Gathering) -> Gather:
    track, tokens = gathering.track, gathering.track.tokens
    masking = tokens.masking if tokens else None
    masks = Masks(masking, gathering.placement.entries, gathering.mask_key) if masking else None

    def gather(step: int) -> Tensors:
        stream = Stream(gathering, step)
        tensors = _ids_and_labels(tokens, masks, stream, step) if tokens else {}
        tensors |= stream.spans.describe()
        for output in track.outputs:
            values = stream_values(output, stream)
            tensors[output.address] = stream.lay_out(values, output.dtype, fill=output.fill)
        if gathering.events:
            grouping = _grouping(stream, Spans(gathering.events, step))
            tensors |= {address: grouping[name] for name, address in track.grouping}
        return tensors

    return gather


def _ids_and_labels(tokens: Tokens, masks: Masks | None, stream: Stream, step: int) -> Tensors:
    ids = stream.read(tokens.ids)
    for number, source in enumerate(tokens.computed):
        np.copyto(ids, stream.of_events(event_values(source, stream)), where=ids == -1 - number)
    # Widening before any change is made lets NumPy move the ids as plain memory from here on.
    ids = ids.astype(tokens.dtype, copy=False)
    if tokens.markers.ids:
        ids = stream.with_markers(ids)
        stream.write_markers(ids)
    labels: Tensors = {}
    if tokens.labels and masks:
        labels = masks.apply(ids, tokens.labels, stream, step)
    elif tokens.labels:
        labels[tokens.labels] = stream.lay_out(ids, np.int64, fill=IGNORE, ahead=1)
    return {tokens.address: stream.lay_out(ids, tokens.dtype, fill=tokens.fill), **labels}


def _grouping(stream: Stream, events: Spans) -> dict[str, torch.Tensor]:
    lengths = events.lay_out(stream.widths.copy(), np.int64)
    offsets = torch.from_numpy(running_totals(lengths.numpy().ravel()))
    return {"lengths": lengths, "offsets": offsets, "cu_seqlens": offsets.int()}
