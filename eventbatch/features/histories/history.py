"""`History`: the stored feature that makes all tensors of an input's events, including those of its targets.

`bind` works out the shapes on the host, and draws random windows and crops. The tensors of a batch are filled by
`cpu_fallback/output_groups.py`, and on a GPU by `gpu/kernels/output_groups.cu` or `gpu/kernels/slices.cu`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from eventbatch.backend.array_types import Array, StoredArray
from eventbatch.backend.device_tree import device_arrays, map_device_arrays
from eventbatch.backend.dropout import DropoutDraws
from eventbatch.backend.event_ranges import EventRanges
from eventbatch.backend.output_groups import GatherArgs, Output, OutputGroup, Tokens
from eventbatch.backend.placement import Placement
from eventbatch.backend.protocol import Backend, Gather
from eventbatch.backend.randomness import Purpose, mix64
from eventbatch.errors import EventbatchError
from eventbatch.features.base import Epoch, EpochFeature, Sequences, Sizing, StoredFeature
from eventbatch.features.histories.clipping import Caps, Draw, NewestWindow, RandomCrop
from eventbatch.features.histories.evaluation import evaluated_group
from eventbatch.features.histories.event_dropout import EventDropout
from eventbatch.features.histories.label_sampler import LabelSampler
from eventbatch.features.histories.output_layout import GroupLayout, HistorySizes
from eventbatch.features.histories.slices import Slices, narrow_ranges
from eventbatch.features.layouts import Packed, Rows
from eventbatch.features.layouts.base import Layout


@dataclass(frozen=True)
class History(StoredFeature):
    """Each sample's range of events, and the groups of tensors to gather from those events."""

    name: str
    """The name of the input whose layout it takes."""
    layout: Layout
    event_ranges: EventRanges
    sizes: HistorySizes
    """The sizes of `event_ranges`, before any `draws`."""
    group_layouts: tuple[GroupLayout, ...]
    draws: tuple[Draw, ...] = ()
    """What shortens the ranges at random in each epoch, in order."""
    sample_keys: StoredArray | None = None
    """Each sample's random key, if anything is drawn in each epoch."""
    describes_layout: bool = True
    """Whether a batch gets the layout's own tensors, such as `valid` and `lengths`."""
    dropout: EventDropout | None = None
    """What leaves out some events in each epoch, after the `draws`."""
    label_samplers: tuple[LabelSampler, ...] = ()
    """What draws negatives for its labels."""

    @property
    def token_group(self) -> int | None:
        """The index of the first group that has tokens."""
        for index, group in enumerate(self.group_layouts):
            if group.output_group.tokens:
                return index
        return None

    @property
    def tokens(self) -> Tokens | None:
        if self.token_group is None:
            return None
        return self.group_layouts[self.token_group].output_group.tokens

    def with_tokens(self, tokens: Tokens) -> Self:
        """Return a copy whose tokens are replaced, as by a target that masks or shifts them."""
        index = self.token_group
        assert index is not None
        return self._with_output_group(index, replace(self.group_layouts[index].output_group, tokens=tokens))

    def with_outputs(self, outputs: Sequence[Output]) -> Self:
        """Return a copy with more tensors in its first group."""
        first = self.group_layouts[0].output_group
        return self._with_output_group(0, replace(first, outputs=(*first.outputs, *outputs)))

    def with_groups(self, groups: Sequence[GroupLayout], backend: Backend) -> Self:
        """Return a copy with more groups."""
        added = HistorySizes.measure(self.event_ranges, groups, backend)
        sizes = HistorySizes(self.sizes.counts, self.sizes.pieces + added.pieces)
        return replace(self, group_layouts=(*self.group_layouts, *groups), sizes=sizes)

    def with_samplers(self, samplers: Sequence[LabelSampler]) -> Self:
        """Return a copy that draws negatives for more of its labels."""
        return replace(self, label_samplers=(*self.label_samplers, *samplers))

    def _with_output_group(self, index: int, output_group: OutputGroup) -> Self:
        groups = list(self.group_layouts)
        groups[index] = replace(groups[index], output_group=output_group)
        return replace(self, group_layouts=tuple(groups))

    def for_evaluation(self) -> Self:
        """A view stays random, as it is the target itself. But it is cut from the newest events."""
        draws = tuple(draw if isinstance(draw, RandomCrop) else NewestWindow(draw.caps) for draw in self.draws)
        return self._evaluated(draws, appends_mask=False)

    def _evaluated(self, draws: tuple[Draw, ...], *, appends_mask: bool) -> Self:
        keeps_newest = any(isinstance(draw, NewestWindow) for draw in draws)
        groups = [
            evaluated_group(group, keeps_newest=keeps_newest, appends_mask=appends_mask) for group in self.group_layouts
        ]
        return replace(self, draws=draws, group_layouts=tuple(groups))

    def bind(self, epoch: Epoch) -> EpochFeature:
        event_ranges, sizes, dropout = self._ranges_of_epoch(epoch)
        # All of these arrays have the shape [entries], and the lists have one for each group.
        event_counts = sizes.counts.take(epoch.rows)
        item_counts = [counts.take(epoch.rows) for counts in sizes.pieces]
        lengths = [
            group.lengths(event_counts, counts) for group, counts in zip(self.group_layouts, item_counts, strict=True)
        ]
        placements = self._place_groups(lengths, epoch)

        bound = EpochFeature([])
        mask_key = epoch.key(Purpose.MASK)
        for index, placement in enumerate(placements):
            group = self.group_layouts[index].output_group
            # A group with a `grouping` divides its items among the first group's slots, which are events.
            event_placement = placements[0] if group.grouping else None
            if "max_seqlen" in placement.outputs:
                if group.grouping:
                    longest = [group.pieces.width] * len(placement.shapes)
                else:
                    longest = epoch.longest(lengths[index])
                bound.constants[*placement.batch_key, "max_seqlen"] = longest
            if group.tokens or group.outputs or placement.outputs:
                arguments = GatherArgs(
                    group, event_ranges, placement, event_placement, event_counts, item_counts[index], mask_key, dropout
                )
                bound.gathers.append(self._gather(arguments, epoch))
        return bound

    def _gather(self, arguments: GatherArgs, epoch: Epoch) -> Gather:
        gather = epoch.backend.gather_output_group(arguments)
        for sampler in self.label_samplers:
            if sampler.is_for(arguments.output_group):
                gather = sampler.bind(gather, arguments, epoch)
        return gather

    def _place_groups(self, lengths_by_group: Sequence[np.ndarray], epoch: Epoch) -> list[Placement]:
        """Work out where each entry goes in each group's tensors."""
        layout = epoch.layouts.get(self.name, self.layout)
        self._check_width(lengths_by_group[0], layout)
        first_owned, first_shapes = layout.place(lengths_by_group[0], epoch.offsets)

        placements = []
        for index, (group, lengths) in enumerate(zip(self.group_layouts, lengths_by_group, strict=True)):
            outputs = group.layout_outputs
            if index == 0 and self.describes_layout:
                outputs = outputs | layout.outputs
            owned, shapes = group.place(lengths, epoch.offsets, first_owned, first_shapes)
            slot_bytes = group.output_group.slot_bytes
            placement = epoch.placement(group.batch_key, lengths, owned, shapes, layout.pad_left, outputs, slot_bytes)
            placements.append(placement)
        return placements

    def _check_width(self, lengths: np.ndarray, layout: Layout) -> None:
        """A loader checks the lengths of its inputs. But a view is not shifted, so it can be one longer than those."""
        if not layout.longest:
            return
        longest = lengths.max(initial=0)
        if longest > layout.longest:
            place = ".".join(self.group_layouts[0].batch_key)
            raise EventbatchError(
                f"{place}: takes {longest:,} slots, over the width of {self.name!r}. Raise `width` by one."
            )

    def _ranges_of_epoch(self, epoch: Epoch) -> tuple[EventRanges, HistorySizes, DropoutDraws | None]:
        """Apply the `draws` and the `dropout`, and return this epoch's ranges and their sizes."""
        if not (self.draws or self.dropout):
            return self.event_ranges, self.sizes, None
        backend = epoch.backend
        assert self.sample_keys is not None
        with backend.planning():
            event_ranges = self._drawn_ranges(self.sample_keys, epoch) if self.draws else self.event_ranges
            if self.dropout:
                event_ranges, sizes, dropout = self.dropout.plan(
                    event_ranges, self.group_layouts, self.sample_keys, epoch
                )
            else:
                sizes, dropout = HistorySizes.measure(event_ranges, self.group_layouts, backend), None

            # The arrays that the draws left alone are persistent already, and are not copied.
            unchanged = {id(array) for array in device_arrays(self.event_ranges)}

            def persist_if_new(array: Array) -> StoredArray:
                return array if id(array) in unchanged else backend.persist(array)

            return map_device_arrays(event_ranges, persist_if_new), sizes, dropout

    def _drawn_ranges(self, sample_keys: StoredArray, epoch: Epoch) -> EventRanges:
        random_words = mix64(epoch.backend.as_working(sample_keys) ^ epoch.key(Purpose.WINDOW))  # [samples]

        def apply_draws(slices: Slices) -> Slices:
            for draw in self.draws:
                slices = draw.draw(slices, random_words[slices.samples])
            return slices

        return narrow_ranges(self.event_ranges, apply_draws, epoch.backend)


@dataclass(frozen=True)
class InputHistory(History, Sequences):
    """The history of an input, by which a loader can size its batches."""

    is_leading: bool = True
    caps_beside_mask: Caps | None = None
    """If evaluation appends the mask token, to this input or to its leader: the caps that leave room for it."""

    def for_evaluation(self) -> Self:
        if self.caps_beside_mask:
            evaluated = self._evaluated((NewestWindow(self.caps_beside_mask),), appends_mask=True)
        else:
            evaluated = super().for_evaluation()
        return replace(evaluated, dropout=None)

    @property
    def augmentation(self) -> str | None:
        tokens = self.tokens
        applies = {
            "is a random window": self.draws,
            "has event dropout": self.dropout,
            "is masked": tokens and tokens.masking,
            "lacks its last token": tokens and tokens.drops_last,
            "lacks its appended mask": tokens and self.caps_beside_mask,
        }
        return " and ".join(what for what, is_so in applies.items() if is_so) or None

    @cached_property
    def lengths(self) -> np.ndarray:
        return self._max_lengths(0)

    @property
    def has_labels(self) -> bool:
        return self.tokens is not None and bool(self.tokens.labels or self.tokens.drops_last)

    def sizing(self, layout: Layout) -> Sizing:
        index = self.token_group
        if index is None or index == 0:
            return Sizing(self.lengths, layout)
        # In a `nested` input the first group has events, but a budget counts tokens.
        row_width = self.group_layouts[index].output_group.row_width
        if row_width:
            return Sizing(self.lengths, layout, scale=row_width)
        return Sizing(self._max_lengths(index), Packed())

    def check(self, layout: Layout) -> None:
        has_prefix = any(group.form == "longer" for group in self.group_layouts)
        if has_prefix and isinstance(layout, Rows):
            raise EventbatchError(
                f"{self.name!r} has a prefix, which `rows` has no room for. Use `padded` or `packed`."
            )

    def _max_lengths(self, index: int) -> np.ndarray:
        """Return the most slots that each sample takes in a group, whichever random window an epoch draws."""
        group = self.group_layouts[index].output_group
        caps = self._window_caps()
        event_counts = self.sizes.counts
        item_counts = self.sizes.pieces[index]
        if caps.max_events:
            event_counts = np.minimum(event_counts, caps.max_events)
            item_counts = np.minimum(item_counts, event_counts * group.pieces.width)

        lengths = self.group_layouts[index].lengths(event_counts, item_counts)
        if caps.max_tokens and group.tokens and not group.row_width:
            loses_a_token = group.tokens.drops_last and not isinstance(self.draws[0], NewestWindow)
            lengths = np.minimum(lengths, caps.max_tokens - int(loses_a_token))
        return lengths

    def _window_caps(self) -> Caps:
        """Return the caps that `sizes` does not reflect, because they are applied in each epoch."""
        for draw in self.draws:
            if not isinstance(draw, RandomCrop):
                return draw.caps
        return Caps()
