"""A feature after it is built: how it is stored, and how it is bound to an epoch.

`build`, in `inputs/` and `targets/`, returns a `FeatureStore`. At the start of each epoch, `load/assembler.py` makes an
`Epoch` and passes it to the `bind` method of each `StoredFeature` in the store. That gives an `EpochFeature`, whose
gathers the loader calls once for each batch:

    options --build--> StoredFeature --bind(epoch)--> EpochFeature --gather(step)--> tensors
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self, TypeAlias

import numpy as np

from eventbatch.backend.placement import BatchKey, Entries, Placement, StoredColumn
from eventbatch.backend.protocol import Backend, Gather, Tensors
from eventbatch.backend.ragged import running_totals
from eventbatch.backend.randomness import Purpose, epoch_key
from eventbatch.errors import EventbatchError
from eventbatch.features.layouts.base import Layout, Shapes
from eventbatch.read.memory import check_room

_MAX_BATCH_SLOTS = 2**31 - 1
_LAYOUT_SLOT_BYTES = {"valid": 1, "position_ids": 8, "segment_ids": 8}
"""The bytes of one slot, in each of a layout's tensors that has an element for every slot."""
_HOW_TO_SHRINK = "Lower `batch_size`, or the input's `width`, `max_events` or `max_event_tokens`."

CandidateLister: TypeAlias = Callable[[np.ndarray, Tensors], list[Any]]
"""Takes a batch's samples and its tensors, and returns the keys of each sample's candidates.

It refers to no device array of the store, so a batch that outlives its dataset does not keep those in memory.
"""


@dataclass(frozen=True)
class Epoch:
    """The samples that one rank reads in one epoch. Step `s` has the samples `rows[offsets[s]:offsets[s + 1]]`.

    An element of `rows` is called an entry, since one sample can come up several times in an epoch.
    """

    backend: Backend
    rows: np.ndarray  # [entries]
    offsets: np.ndarray  # [steps + 1]
    entries: Entries
    """The same samples, on the device."""
    layouts: Mapping[str, Layout]
    """The loader's layouts, by input. They take the place of the spec's."""
    seed: int
    number: int

    def key(self, purpose: Purpose) -> np.uint64:
        """Return the random key of this epoch for one kind of draw."""
        return epoch_key(self.seed, self.number, purpose)

    def placement(
        self,
        batch_key: BatchKey,
        lengths: np.ndarray,
        owned: np.ndarray,
        shapes: Shapes,
        pad_left: bool,
        outputs: frozenset[str],
        slot_bytes: int = 16,
    ) -> Placement:
        """Upload where each entry goes in its batch, or raise an error if a batch would be too large.

        A slot is one position of a tensor. Entry `e` takes `owned[e]` slots, of which `lengths[e]` are not padding.
        `outputs` names the layout's own tensors, and `slot_bytes` is what one slot takes in all the others.
        """
        step_slots = np.add.reduceat(owned, self.offsets[:-1], dtype=np.int64)  # [steps]
        self._check_batch_fits(batch_key, int(step_slots.max()), slot_bytes)

        length_offsets = self.backend.send(running_totals(lengths))  # [entries + 1]
        # A layout with no padding returns the lengths themselves, which saves an upload.
        owned_offsets = length_offsets if owned is lengths else self.backend.send(running_totals(owned))

        layout_bytes = sum(_LAYOUT_SLOT_BYTES.get(name, 0) for name in outputs)
        step_bytes = step_slots * (slot_bytes + layout_bytes)
        return Placement(batch_key, self.entries, length_offsets, owned_offsets, shapes, pad_left, outputs, step_bytes)

    def _check_batch_fits(self, batch_key: BatchKey, slots: int, slot_bytes: int) -> None:
        if slots > _MAX_BATCH_SLOTS:
            raise EventbatchError(
                f"a batch of {batch_key[1]!r} would have {slots:,} slots. Set `max_tokens` below 2^31. {_HOW_TO_SHRINK}"
            )
        task = f"{'.'.join(batch_key)}: a batch of {slots:,} slots"
        check_room(slots * slot_bytes, task, _HOW_TO_SHRINK, self.backend)

    def longest(self, lengths: np.ndarray) -> list[int]:
        """Return the greatest length in each step, given the `lengths` of the entries."""
        longest: list[int] = np.maximum.reduceat(lengths, self.offsets[:-1]).tolist()
        return longest


@dataclass(frozen=True)
class EpochFeature:
    """A stored feature that is bound to one epoch."""

    gathers: list[Gather]
    """Each takes the number of a step, and makes some of that batch's tensors."""
    constants: dict[BatchKey, list[int]] = field(default_factory=dict)
    """The plain integers of the batches, such as `max_seqlen`, with one for each step."""


@dataclass(frozen=True)
class Sizing:
    """The sizes by which a loader buckets samples and fills a token budget."""

    lengths: np.ndarray
    """The slots of each sample, of shape [samples]."""
    layout: Layout
    scale: int = 1
    """How many tokens each slot counts as."""


class StoredFeature(ABC):
    """The arrays from which the tensors of an input or a target are gathered.

    A subclass is a frozen dataclass. Its device arrays are annotated `StoredArray`, by which they are found when the
    store is made persistent or saved. Saved files name the class and its fields: see `storage/stored_names.py`.
    """

    @abstractmethod
    def bind(self, epoch: Epoch) -> EpochFeature:
        """Do all the planning and uploading that an epoch needs, so that its batches need none."""

    def for_evaluation(self) -> Self:
        """Return the feature as `evaluate=True` has it: its inputs as in inference, with its labels."""
        return self

    @property
    def augmentation(self) -> str | None:
        """What makes its inputs differ from those of inference, in the words of a warning, if anything does."""
        return None

    @property
    def candidate_ids(self) -> CandidateLister | None:
        """What lists a batch's candidates by key for its metadata, if the feature has candidates."""
        return None


class Sequences(StoredFeature):
    """A stored input with a sequence for each sample. A loader can change its layout, and size batches by it."""

    layout: Layout
    is_leading: bool
    """Whether a loader prefers it for sizing batches, when no `length_input` is named."""

    @property
    @abstractmethod
    def lengths(self) -> np.ndarray:
        """The most slots that each sample takes in any epoch, without padding, of shape [samples]."""

    @property
    def has_labels(self) -> bool:
        """Whether a target makes labels of its tokens."""
        return False

    def sizing(self, layout: Layout) -> Sizing:
        """Return the sizes of the samples under the loader's layout."""
        return Sizing(self.lengths, layout)

    def check(self, layout: Layout) -> None:
        """Raise an error if the loader's layout cannot hold this input."""

    def how_to_shorten(self, name: str) -> str:
        """Return the advice for an error about a sample that is too long."""
        return f"lower inputs.{name}.max_events"


@dataclass(frozen=True)
class FeatureStore:
    """All that is stored for some inputs and targets. `a | b` joins two, and `b` wins where names are the same."""

    parts: dict[str, StoredFeature] = field(default_factory=dict)
    """By the name of their input or target. If that has several parts, a dot and another name follow."""
    columns: list[StoredColumn] = field(default_factory=list)
    """The tensors with one value for each sample. They need no binding, and are all gathered together."""
    unknown: dict[str, tuple[int, int]] = field(default_factory=dict)
    """If a fitted state was reused: how many of each field's values it did not know, and how many there were."""
    censored: dict[str, tuple[int, int, int, int]] = field(default_factory=dict)
    """For each computed label, what the end of the data removed: see `CensoredCounts`."""

    def __or__(self, other: "FeatureStore") -> "FeatureStore":
        return FeatureStore(self.parts | other.parts, self.columns + other.columns)
