"""`LabelSampler`: what a history stores to draw negatives for one tensor of its labels, and how that is bound.

The draws need to know each label's stop, sample and position. A second gather over the labels' own slots makes those,
so they are right under any layout, window, dropout or markers.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from eventbatch.backend.array_types import StoredArray
from eventbatch.backend.label_negatives import ANY_FIELD, IdPools, LabelNegativeArgs, LabelSlots, NegativeKeys
from eventbatch.backend.output_groups import GatherArgs, Markers, Output, OutputGroup
from eventbatch.backend.placement import BatchKey
from eventbatch.backend.protocol import Gather, Tensors
from eventbatch.backend.randomness import Purpose, mix64, named_key
from eventbatch.backend.sources import Counted, Stored
from eventbatch.features.base import Epoch
from eventbatch.read.memory import check_room

_STOPS, _OWN_STOPS, _SAMPLES, _POSITIONS = ("stops",), ("own stops",), ("samples",), ("positions",)
_INT64 = np.dtype(np.int64)
_BYTES_OF_A_NEGATIVE = 12


@dataclass(frozen=True)
class LabelSampler:
    labels: BatchKey
    batch_keys: NegativeKeys
    count: int
    pools: IdPools
    stops: StoredArray  # [stored tokens or events], int32
    """Where the pool ends for each of them, when it is a label."""
    sample_stops: np.ndarray  # [samples]
    """Where the pool of all fields ends at each sample's cut-off."""
    sample_keys: StoredArray  # [samples]

    def is_for(self, group: OutputGroup) -> bool:
        """Say whether the group makes these labels."""
        of_tokens = (group.tokens.batch_key, group.tokens.labels) if group.tokens else ()
        return self.labels in (*of_tokens, *(output.batch_key for output in group.outputs))

    def bind(self, gather_labels: Gather, arguments: GatherArgs, epoch: Epoch) -> Gather:
        """Extend the gather that `arguments` made, so that it also draws the negatives."""
        backend = epoch.backend
        self._check_room(arguments, epoch)
        placement = replace(arguments.placement, outputs=frozenset())
        group = self._group_of_slots(arguments.output_group)
        gather_slots = backend.gather_output_group(
            replace(arguments, output_group=group, placement=placement, events=None)
        )

        key = named_key(epoch.key(Purpose.LABEL_NEGATIVES), ".".join(self.labels))
        sample_keys = backend.as_working(self.sample_keys)[backend.as_working(epoch.entries.rows)]  # [entries]
        entry_stops = self.sample_stops[epoch.rows]
        sampling_args = LabelNegativeArgs(
            self.pools,
            self.count,
            self.batch_keys,
            epoch.entries.offsets,
            entry_keys=backend.persist(mix64(sample_keys ^ key)),
            entry_stops=backend.send(entry_stops),
            step_stops=np.minimum.reduceat(entry_stops, epoch.offsets[:-1]),
        )
        draw = backend.draw_label_negatives(sampling_args)

        def gather(step: int) -> Tensors:
            tensors, slots = gather_labels(step), gather_slots(step)
            labelled = LabelSlots(tensors[self.labels], slots[_STOPS], slots[_SAMPLES], slots[_POSITIONS])
            return tensors | draw(step, labelled)

        return gather

    def _group_of_slots(self, group: OutputGroup) -> OutputGroup:
        """Return a group with the same slots, which has each label's stop where `group` has the label."""
        outputs = Output(_SAMPLES, Counted("sample"), _INT64), Output(_POSITIONS, Counted("position"), _INT64)
        tokens = group.tokens
        if tokens is None:
            stops = Output(_STOPS, Stored(self.stops), _INT64, is_next=True)
            return replace(group, outputs=(*outputs, stops), grouping=())

        head, separator, tail = (
            (ANY_FIELD,) * len(ids) for ids in (tokens.markers.head, tokens.markers.separator, tokens.markers.tail)
        )
        tokens = replace(
            tokens,
            batch_key=_OWN_STOPS if tokens.drops_last else _STOPS,
            labels=_STOPS if tokens.drops_last else None,
            ids=self.stops,
            dtype=_INT64,
            computed=(),
            markers=Markers(head, separator, tail, tokens.markers.trails),
            masking=None,
        )
        return replace(group, outputs=outputs, tokens=tokens, grouping=())

    def _check_room(self, arguments: GatherArgs, epoch: Epoch) -> None:
        slots = max(map(math.prod, arguments.placement.shapes))
        slot_bytes = self.count * (1 if self.batch_keys.accidental_hits else _BYTES_OF_A_NEGATIVE)
        task = f"{'.'.join(self.batch_keys.negatives)}: {self.count:,} for each of {slots:,} slots"
        check_room(slots * slot_bytes, task, "Lower `count` or `batch_size`, or use `per: batch`.", epoch.backend)
