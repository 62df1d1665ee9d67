"""Store a field as `values` and `present`: for each event of a timeline, or for each sample."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from eventbatch.backend.columns import Versions
from eventbatch.backend.groups import take_rows, versions_at
from eventbatch.backend.picks import NEVER, Picks
from eventbatch.backend.protocol import Array
from eventbatch.backend.sources import Source, Stored, Versioned
from eventbatch.backend.stores import Address, StoredColumn
from eventbatch.backend.tracks import Output, Pieces, Track
from eventbatch.encodings.base import Encoded
from eventbatch.errors import EventbatchError
from eventbatch.fitting.encoding import Encoders
from eventbatch.histories.event_tokens import EventTokens, Slot
from eventbatch.histories.history import History, Laid, Sizes
from eventbatch.histories.lapses import elapsed
from eventbatch.histories.selection import Selection
from eventbatch.histories.timeline import Timeline
from eventbatch.layouts import Packed
from eventbatch.special_ids import IGNORE
from eventbatch.store.database import SAMPLES
from eventbatch.store.fields import Field
from eventbatch.store.parts import Built

_FLAG = np.dtype(np.bool_)


def versioned(field: Field, by_strand: Sequence[Array], fill: int, timeline: Timeline, encoders: Encoders) -> Versioned:
    """Join the strands' values, of which some depend on the sample. The others have one version, always known."""
    xp, first, parts = timeline.backend.xp, 0, []
    if timeline.edges is not None:
        raise EventbatchError(
            f"{field.place}: a value as of the cut-off does not go with `group`. Read it as of the event."
        )
    for strand, values in zip(timeline.strands, by_strand, strict=True):
        starts, known = xp.arange(strand.count), xp.full(len(values), NEVER, np.int64)
        stops = starts + 1
        if (versions := encoders.versions(field, strand.table)) is not None:
            starts, stops, known[:-1] = versions.starts, versions.stops, versions.known
        parts.append((starts + first, stops + first, known))
        first += len(values)
    starts, stops, known = zip(*parts, strict=True)
    data = xp.concatenate([*by_strand, xp.full(1, fill, by_strand[0].dtype)])
    return Versioned(data, timeline.of_rows(starts), timeline.of_rows(stops), xp.concatenate(known))


@dataclass(frozen=True)
class Placer:
    """Gives fields their addresses under one input or target."""

    address: Address
    encoders: Encoders
    id_dtype: str = "int64"
    by_name: bool = True
    """If false there is one field, and `values` is its tensor."""

    def _at(self, key: str, field: Field) -> Address:
        return (*self.address, key, field.name) if self.by_name else (*self.address, key)

    def _dtype(self, field: Field, values: Array) -> np.dtype:
        return np.dtype(self.id_dtype if field.encoding.gives_ids and not field.is_label else values.dtype)

    def _outputs(self, field: Field, values: Source, present: Source, dtype: np.dtype) -> list[Output]:
        fill = IGNORE if field.is_label and field.encoding.gives_ids else 0
        return [
            Output(self._at("values", field), values, dtype, fill, fill),
            Output(self._at("present", field), present, _FLAG),
        ]

    def _ragged(self, field: Field, pieces: Pieces, values: Array, present: Array) -> Laid:
        outputs = self._outputs(field, Stored(values, "piece"), Stored(present, "piece"), self._dtype(field, values))
        track = Track(pieces, tuple(outputs), grouping=(("offsets", self._at("value_offsets", field)),))
        return Laid(track, self.address, "packed")

    def of_events(self, fields: Sequence[Field], selection: Selection) -> tuple[list[Output], list[Laid]]:
        """Return the outputs that have a slot for each event, and a track for each field with lists."""
        outputs, ragged = list[Output](), list[Laid]()
        for each in fields:
            if each.lapse:
                source, dtype = elapsed(each, selection, self.encoders)
                dtype = np.dtype(self.id_dtype) if source.form == "ids" else dtype
                outputs += self._outputs(each, source, replace(source, form="present", cuts=None), dtype)
            elif isinstance(stored := self._of_events(each, selection.timeline), Laid):
                ragged.append(stored)
            else:
                outputs += stored
        return outputs, ragged

    def _of_events(self, field: Field, timeline: Timeline) -> list[Output] | Laid:
        encoders, xp, fill = self.encoders, timeline.backend.xp, self.encoders.fill(field)
        own = {n: encoders.final(field, s.table) for n, s in enumerate(timeline.strands) if field.origin(s.table)}
        # A group's rows share their time.
        grouped = {strand.table for strand in timeline.strands if strand.leaders is not None}
        is_grouped = any(origin.table in grouped and not origin.encoding.time for origin in field.origins)
        if is_grouped or any(encoded.edges is not None for encoded in own.values()):
            self._refuse_versions(field)
            tokens = EventTokens(timeline, [Slot(n, len(encoded.values), encoded.edges) for n, encoded in own.items()])
            values, present = ([getattr(encoded, key) for encoded in own.values()] for key in ("values", "present"))
            return self._ragged(field, tokens.pieces, tokens.arrange(values), tokens.arrange(present))
        like = next(iter(own.values())).values
        absent = [
            own.get(n) or Encoded(xp.full((s.count, *like.shape[1:]), fill, like.dtype), xp.zeros(s.count, np.bool_))
            for n, s in enumerate(timeline.strands)
        ]
        columns = ([each.values for each in absent], fill), ([each.present for each in absent], 0)
        sources: list[Source]
        if any(encoders.versions(field, origin.table) is not None for origin in field.origins):
            sources = [versioned(field, arrays, empty, timeline, encoders) for arrays, empty in columns]
        else:
            sources = [Stored(timeline.of_events(arrays)) for arrays, _ in columns]
        return self._outputs(field, sources[0], sources[1], self._dtype(field, like))

    def _refuse_versions(self, field: Field) -> None:
        if any(self.encoders.versions(field, origin.table) is not None for origin in field.origins):
            raise EventbatchError(
                f"{field.place}: a value as of the cut-off cannot be a list. Read it as of the event."
            )

    def of_samples(self, fields: Sequence[Field]) -> Built:
        """Store fields of the samples, or of their entities."""
        built = Built()
        for each in fields:
            encoded, rows = self.encoders.final(each, each.table), rows_of_samples(each, self.encoders)
            if encoded.edges is None:
                for key, values in (("values", encoded.values[rows]), ("present", encoded.present[rows])):
                    dtype = self._dtype(each, values) if key == "values" else _FLAG
                    built.columns.append(StoredColumn(self._at(key, each), values, dtype))
            else:
                built.parts[f"{self.address[1]}.{each.name}"] = self._lists(each, encoded, rows)
        return built

    def flag_lists(self, fields: Sequence[Field]) -> Built:
        """For each of the samples' fields of lists, store which samples have one, even an empty one."""
        encoded = [(each, self.encoders.own(each, each.table)) for each in fields]
        lists = [(each, own.filled) for each, own in encoded if own.edges is not None]
        return Built(columns=[StoredColumn(self._at("has_label", each), flags, _FLAG) for each, flags in lists])

    def _lists(self, field: Field, encoded: Encoded, rows: Array) -> History:
        """A sample's list is a history of one event."""
        backend = self.encoders.backend
        picks = Picks(rows, backend.xp.full(len(rows), 1, np.int64))
        laid = Laid(Track(), self.address), self._ragged(field, Pieces(encoded.edges), encoded.values, encoded.present)
        sizes = Sizes.of(picks, [each.track for each in laid], backend)
        return History("", Packed(), picks, sizes, laid, describes_layout=False)


def rows_of_samples(field: Field, encoders: Encoders) -> Array:
    """Find each sample's value among a field's encoded ones."""
    database, backend = encoders.database, encoders.backend
    samples = database.samples
    rows = backend.xp.arange(len(samples)) if field.table is SAMPLES else samples.entities.astype(np.int64)
    if (versions := encoders.versions(field, field.table)) is None:
        return rows
    taken = take_rows(versions, rows, backend)
    assert isinstance(taken, Versions)
    return versions_at(taken, database.horizons, backend)
