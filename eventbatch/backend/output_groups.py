"""An output group: the tensors of an input that share their slots, such as `ids`, `labels` and `field_ids`.

Each event has some *items*: its tokens, the elements of a list field, or just the event itself. A sample's *sequence*
is the items of its events, with any markers among them. It takes one slot for each::

    events      [   e0   ]     [ e1 ]
    sequence    BOS a b c  SEP  d  e   EOS
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from eventbatch.backend.array_types import StoredArray
from eventbatch.backend.dropout import DropoutDraws
from eventbatch.backend.event_ranges import EventRanges
from eventbatch.backend.placement import BatchKey, Placement
from eventbatch.backend.sources import ByTable, Counted, Linked, Source, Stored
from eventbatch.backend.special_ids import MASK

ALL_DRAWS = 2**32
"""A draw is 32 random bits, so every draw is below this threshold."""

_LABEL_BYTES = 8


def threshold_of(rate: float) -> int:
    """Return the integer that a share `rate` of all random draws are below."""
    return min(round(rate * ALL_DRAWS), ALL_DRAWS)


@dataclass(frozen=True)
class GapRule:
    """Each event's first stored item is its gap token, which a sequence may skip.

    It shows the token only if the event is at least `least` later than the one before it in that very history.
    """

    times: StoredArray  # [events]
    least: int


@dataclass(frozen=True)
class EventItems:
    """Event `e` has the stored items from `offsets[e]` to `offsets[e + 1]`. With no offsets, each has `width` items."""

    offsets: StoredArray | None = None  # [events + 1]
    width: int = 1
    """The most items that any event has."""
    gap_rule: GapRule | None = None
    """It comes only with `offsets`."""


@dataclass(frozen=True)
class Markers:
    """The special ids that stand before a history, between its events, and after it."""

    head: tuple[int, ...] = ()
    separator: tuple[int, ...] = ()
    tail: tuple[int, ...] = ()
    trails: bool = False
    """If true, the separator also follows the last event."""

    @property
    def ids(self) -> tuple[int, ...]:
        return self.head + self.separator + self.tail

    def count(self, events: np.ndarray) -> np.ndarray:
        """Count the markers of histories with these numbers of events.

        >>> Markers(head=(4,), separator=(5,)).count(np.array([0, 1, 3])).tolist()
        [1, 1, 3]
        """
        separators = events if self.trails else np.maximum(events - 1, 0)
        return np.asarray(len(self.separator) * separators + len(self.head) + len(self.tail))

    def with_mask(self) -> Markers:
        """Return the markers under which a history ends as if it had one more event, whose only token is the mask.

        >>> Markers(separator=(5,), tail=(6,)).with_mask()
        Markers(head=(), separator=(5,), tail=(3, 6), trails=True)
        """
        after_mask = self.separator if self.trails else ()
        return Markers(self.head, self.separator, (MASK, *after_mask, *self.tail), trails=True)


@dataclass(frozen=True)
class Masking:
    """Which tokens are chosen for prediction, and what replaces them. `cpu_fallback/masking.py` has the steps."""

    thresholds: tuple[int, int, int]
    """For a token's own draw, its event's and its field's. A draw succeeds if it is below its threshold."""
    needs_all: bool
    """If true, a token is chosen when all three draws succeed. Otherwise one is enough."""
    replacement_thresholds: tuple[int, int, int]
    """A fourth draw decides what a chosen token shows.

    Below the first threshold it shows the unknown id, below the second a random id of its field, and below the third
    its own id. Otherwise it shows the mask id.
    """
    supervises_unknown: bool
    """Whether a token that shows the unknown id has a label."""
    forces_one: bool
    """Whether one token is masked in a sample that would otherwise have no label."""
    sample_keys: StoredArray  # [samples]
    fields: StoredArray | None  # [stored tokens], uint16
    """Each token's field. It is None if nothing depends on fields."""
    ranges: StoredArray | None  # [fields * 3], int32
    """For each field: whether it can be chosen, its first id, and its number of ids."""
    changed: BatchKey | None
    """The output that flags the slots which show another id than their own."""


@dataclass(frozen=True)
class Tokens:
    """The ids of an output group, and the labels that are made from them."""

    batch_key: BatchKey
    ids: StoredArray  # [stored tokens], int32
    """A negative id is a placeholder: `-1 - n` stands for the value of `computed[n]`."""
    dtype: np.dtype
    computed: tuple[Source, ...] = ()
    """The sources of ids that depend on the sample, such as the bucket of an age."""
    markers: Markers = Markers()
    trims_front: bool = False
    """Whether `EventRanges.trims` cuts an event's first tokens, and not its last."""
    fill: int = 0
    """The id of padding."""
    labels: BatchKey | None = None
    """The output with the labels: the masked ids if there is `masking`, and otherwise each slot's next id."""
    masking: Masking | None = None
    drops_last: bool = False
    """If true, a sequence's last id has no slot. It is only the label of the slot before it."""

    @property
    def finds_events(self) -> bool:
        """Whether an id or a label depends on which event its slot belongs to."""
        if self.computed or self.markers.separator:
            return True
        if self.masking is None:
            return False
        _, event_threshold, _ = self.masking.thresholds
        return event_threshold not in (0, ALL_DRAWS)


@dataclass(frozen=True)
class Output:
    """One tensor, other than ids and labels."""

    batch_key: BatchKey
    source: Source
    dtype: np.dtype
    """The type of the source, or a wider integer if no value is negative."""
    fill: int = 0
    """The value of padding."""
    marker_fill: int = 0
    """The value in a marker's slot."""
    is_next: bool = False
    """If true, a slot has the value of the next event, and the last event has `fill`."""

    @property
    def depth(self) -> tuple[int, ...]:
        """The shape of one slot's value, which is `()` unless the field is a vector."""
        if isinstance(self.source, Stored | Linked | ByTable):
            return tuple(self.source.data.shape[1:])
        return ()


@dataclass(frozen=True)
class OutputGroup:
    """Tensors that have the same slots, and so are gathered together."""

    pieces: EventItems = EventItems()
    outputs: tuple[Output, ...] = ()
    tokens: Tokens | None = None
    row_width: int | None = None
    """If set, each event takes this many slots, and those after its items are padding."""
    grouping: tuple[tuple[str, BatchKey], ...] = ()
    """The outputs that say which of these slots each event has, by name: `lengths`, `offsets` or `cu_seqlens`."""

    @property
    def markers(self) -> Markers:
        return self.tokens.markers if self.tokens else Markers()

    @property
    def slot_bytes(self) -> int:
        """The bytes that one slot takes, over all of the group's tensors."""
        total = sum(output.dtype.itemsize * math.prod(output.depth) for output in self.outputs)
        if self.tokens:
            total += self.tokens.dtype.itemsize
            if self.tokens.labels:
                total += _LABEL_BYTES
        return total

    @property
    def finds_events(self) -> bool:
        """Whether any value depends on which event its slot belongs to. If none does, a kernel skips that search."""
        if self.row_width or any(_depends_on_event(output.source) for output in self.outputs):
            return True
        return self.tokens is not None and self.tokens.finds_events


def _depends_on_event(source: Source) -> bool:
    if isinstance(source, Stored):
        return source.per == "event"
    if isinstance(source, Counted):
        return source.what in ("event", "place")
    return True


@dataclass(frozen=True)
class GatherArgs:
    """All that a backend needs to gather an output group throughout one epoch."""

    output_group: OutputGroup
    event_ranges: EventRanges
    placement: Placement
    events: Placement | None
    """Where the events themselves go, if the group has a `grouping`. Those outputs have a slot for each event."""
    counts: np.ndarray  # [entries], on the host
    """Each entry's number of events."""
    pieces: np.ndarray  # [entries], on the host
    """Each entry's number of items."""
    mask_key: np.uint64
    """The epoch's random key for masking."""
    dropout: DropoutDraws | None = None

    @property
    def lists_events(self) -> bool:
        """Whether each chunk must list its events, because a sequence is not one slice of the stored items."""
        return bool(self.event_ranges.merged_ranges or self.dropout or self.output_group.pieces.gap_rule)
