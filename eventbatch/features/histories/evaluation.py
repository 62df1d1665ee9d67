"""Turn a history's output groups into those of evaluation: the tokens that inference has, and the labels that fit."""

from dataclasses import replace

from eventbatch.backend.output_groups import Tokens
from eventbatch.backend.special_ids import IGNORE
from eventbatch.features.histories.output_layout import GroupLayout


def evaluated_group(group: GroupLayout, *, keeps_newest: bool, appends_mask: bool) -> GroupLayout:
    """Return the group with no token hidden or lost. `keeps_newest` says that it is now clipped as by `keep: last`."""
    tokens = group.output_group.tokens
    if tokens is None:
        return group
    if keeps_newest:
        tokens = replace(tokens, trims_front=True)

    if tokens.masking:
        tokens = replace(tokens, masking=None, labels=None)
    elif tokens.labels or group.form == "longer":
        # These are next-token labels, beside the ids or, after a prefix, in a group of their own.
        tokens = _ending_in_no_label(tokens)
    else:
        tokens = replace(tokens, drops_last=False)

    if appends_mask:
        tokens = replace(tokens, markers=tokens.markers.with_mask())
    return replace(group, output_group=replace(group.output_group, tokens=tokens))


def _ending_in_no_label(tokens: Tokens) -> Tokens:
    """Add an element that is only ever a label. The last real token then has a slot, and its label is IGNORE."""
    markers = tokens.markers
    return replace(tokens, markers=replace(markers, tail=(*markers.tail, IGNORE)))
