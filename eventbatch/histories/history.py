"""`History`: the part that makes all tensors of one input's events, its targets' included."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from eventbatch.backend.picks import Picks
from eventbatch.backend.protocol import Backend, Kept
from eventbatch.backend.stores import Address, Placement
from eventbatch.backend.tracks import Gathering, Output, Tokens, Track
from eventbatch.backend.trees import map_kept
from eventbatch.errors import EventbatchError
from eventbatch.histories.clipping import Draw, RandomWindow
from eventbatch.histories.listing import Slices, count_pieces, narrowed
from eventbatch.layouts import Packed, Rows
from eventbatch.layouts.base import Layout, Shapes
from eventbatch.randomness import Purpose, mix64
from eventbatch.store.parts import Bound, Epoch, Part, Sequences, Sizing


@dataclass(frozen=True)
class Laid:
    """A track, and how its slots relate to the first track's, which the layout places."""

    track: Track
    address: Address
    form: Literal["layout", "packed", "grid", "longer"] = "layout"
    """`packed` has no padding. `grid` gives each of the first track's slots a row, `longer` each sample one more."""
    outputs: frozenset[str] = frozenset()
    """The layout's tensors to make, beyond those that the first track's layout always has."""

    def lengths(self, counts: np.ndarray, pieces: np.ndarray) -> np.ndarray:
        track, markers = self.track, self.track.markers
        if track.row_width:
            return np.asarray(counts * track.row_width)
        if markers.ids:
            pieces = pieces + markers.count(counts)
        return np.maximum(pieces - 1, 0) if track.tokens and track.tokens.drops_last else pieces


@dataclass(frozen=True)
class Sizes:
    """On the host: each sample's events, and its pieces in each track."""

    counts: np.ndarray
    pieces: tuple[np.ndarray, ...]

    @classmethod
    def of(cls, picks: Picks, tracks: Sequence[Track], backend: Backend) -> "Sizes":
        def pieces(track: Track) -> np.ndarray:
            counted = count_pieces(picks, track.pieces, backend)
            return backend.download(counted - picks.trims if track.tokens and picks.trims is not None else counted)

        return cls(backend.download(picks.counts), tuple(map(pieces, tracks)))


@dataclass(frozen=True)
class History(Part):
    name: str
    """The input whose layout it takes."""
    layout: Layout
    picks: Picks
    sizes: Sizes
    """Before the epoch's `draws`."""
    laid: tuple[Laid, ...]
    draws: tuple[Draw, ...] = ()
    sample_keys: Kept = None
    describes_layout: bool = True

    @property
    def token_track(self) -> int | None:
        return next((index for index, laid in enumerate(self.laid) if laid.track.tokens), None)

    @property
    def tokens(self) -> Tokens | None:
        return None if self.token_track is None else self.laid[self.token_track].track.tokens

    def with_tokens(self, tokens: Tokens) -> "History":
        return self._with_track(self.token_track or 0, tokens=tokens)

    def with_outputs(self, outputs: Sequence[Output]) -> "History":
        return self._with_track(0, outputs=(*self.laid[0].track.outputs, *outputs))

    def _with_track(self, index: int, **changes: object) -> "History":
        changed = replace(self.laid[index], track=replace(self.laid[index].track, **changes))  # type: ignore[arg-type]
        return replace(self, laid=(*self.laid[:index], changed, *self.laid[index + 1 :]))

    def with_laid(self, more: Sequence[Laid], backend: Backend) -> "History":
        pieces = Sizes.of(self.picks, [laid.track for laid in more], backend).pieces
        return replace(self, laid=(*self.laid, *more), sizes=Sizes(self.sizes.counts, self.sizes.pieces + pieces))

    def bind(self, epoch: Epoch) -> Bound:
        picks, sizes = self._drawn(epoch) if self.draws else (self.picks, self.sizes)
        layout, counts = epoch.layouts.get(self.name, self.layout), sizes.counts.take(epoch.rows)
        bound, placements = Bound([]), list[Placement]()
        for laid, pieces in zip(self.laid, (each.take(epoch.rows) for each in sizes.pieces), strict=True):
            track, lengths, outputs = laid.track, laid.lengths(counts, pieces), laid.outputs
            if not placements:
                # A loader checks its inputs' lengths, but a view of a shifted input can be one longer.
                if layout.longest and (longest_view := lengths.max(initial=0)) > layout.longest:
                    raise EventbatchError(
                        f"{'.'.join(laid.address)}: takes {longest_view:,} slots, over the width of {self.name!r}. "
                        "Raise `width` by one."
                    )
                first = layout.place(lengths, epoch.edges)
                outputs |= layout.outputs if self.describes_layout else frozenset()
            owned, shapes = _shaped(laid, lengths, *first, epoch.edges)
            placed = epoch.placement(laid.address, lengths, owned, shapes, layout.pad_left, outputs, track.slot_bytes)
            placements.append(placed)
            if "max_seqlen" in outputs:
                longest = [track.pieces.width] * len(shapes) if track.grouping else epoch.longest(lengths)
                bound.constants[*laid.address, "max_seqlen"] = longest
            if track.tokens or track.outputs or outputs:
                events = placements[0] if track.grouping else None
                gathering = Gathering(track, picks, placed, events, counts, pieces, epoch.key(Purpose.MASK))
                bound.gathers.append(epoch.backend.gather_track(gathering))
        return bound

    def _drawn(self, epoch: Epoch) -> tuple[Picks, Sizes]:
        backend, tracks = epoch.backend, tuple(Track(laid.track.pieces, tokens=laid.track.tokens) for laid in self.laid)
        with backend.workspace():
            kept: dict[int, Kept] = {}

            def borrow(array: Kept) -> object:
                kept[id(borrowed := backend.borrow(array))] = array
                return borrowed

            mine = map_kept(replace(self, laid=tuple(Laid(track, ()) for track in tracks)), borrow)
            words = mix64(mine.sample_keys ^ epoch.key(Purpose.WINDOW))

            def change(slices: Slices) -> Slices:
                for draw in mine.draws:
                    slices = draw.draw(slices, words[slices.samples])
                return slices

            picks = narrowed(mine.picks, change, backend)
            sizes = Sizes.of(picks, [laid.track for laid in mine.laid], backend)
            return map_kept(picks, lambda array: kept[id(array)] if id(array) in kept else backend.keep(array)), sizes


def _shaped(
    laid: Laid, lengths: np.ndarray, owned: np.ndarray, shapes: Shapes, edges: np.ndarray
) -> tuple[np.ndarray, Shapes]:
    """`owned` and `shapes` are the first track's."""
    if laid.form == "packed":
        return Packed().place(lengths, edges)
    if laid.form == "grid":
        width = laid.track.row_width or 1
        return owned * width, [(*shape, width) for shape in shapes]
    if laid.form == "longer":
        steps = zip(shapes, np.diff(edges).tolist(), strict=True)
        return owned + 1, [
            (shape[0], shape[1] + 1) if len(shape) > 1 else (shape[0] + count,) for shape, count in steps
        ]
    return owned, shapes


@dataclass(frozen=True)
class InputHistory(History, Sequences):
    """An input's history, which a loader can size batches by."""

    is_leading: bool = True

    def _most(self, index: int) -> np.ndarray:
        laid, counts, pieces = self.laid[index], self.sizes.counts, self.sizes.pieces[index]
        caps = next((draw.caps for draw in self.draws if isinstance(draw, RandomWindow)), None)
        if caps and caps.max_events:
            counts = np.minimum(counts, caps.max_events)
            pieces = np.minimum(pieces, counts * laid.track.pieces.width)
        lengths, tokens = laid.lengths(counts, pieces), laid.track.tokens
        if caps and caps.max_tokens and tokens and not laid.track.row_width:
            lengths = np.minimum(lengths, caps.max_tokens - tokens.drops_last)
        return lengths

    @cached_property
    def lengths(self) -> np.ndarray:
        return self._most(0)

    @property
    def has_labels(self) -> bool:
        return bool(self.tokens and (self.tokens.labels or self.tokens.drops_last))

    def sizing(self, layout: Layout) -> Sizing:
        if not self.token_track:
            return Sizing(self.lengths, layout)
        width = self.laid[self.token_track].track.row_width
        return Sizing(self.lengths, layout, width) if width else Sizing(self._most(self.token_track), Packed())

    def check(self, layout: Layout) -> None:
        if isinstance(layout, Rows) and any(laid.form == "longer" for laid in self.laid):
            raise EventbatchError(
                f"{self.name!r} has a prefix, which `rows` has no room for. Use `padded` or `packed`."
            )
