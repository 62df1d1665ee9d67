"""Store the fields of a view: a whole table, whose rows each batch chooses on the device."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from eventbatch.backend.picks import NEVER, UNDATED
from eventbatch.backend.protocol import Array
from eventbatch.backend.rows import RowFields, RowLists
from eventbatch.backend.sources import Source, Stored, Versioned
from eventbatch.backend.stores import StoredColumn
from eventbatch.backend.tracks import Output
from eventbatch.encodings.base import Encoded
from eventbatch.histories.lapses import elapsed_since
from eventbatch.histories.outputs import Placer
from eventbatch.store.database import Rows
from eventbatch.store.fields import Field
from eventbatch.store.parts import Built


class RowPlacer(Placer):
    def of_rows(self, fields: Sequence[Field], rows: Rows, *, source_rows: bool = False) -> RowFields:
        encoders, outputs, lists, horizons = self.encoders, list[Output](), list[RowLists](), None
        for each in fields:
            if each.lapse:
                age, dtype = elapsed_since(each, self._and_missing(rows.times, UNDATED), encoders)
                dtype = np.dtype(self.id_dtype) if age.form == "ids" else dtype
                outputs += self._outputs(each, age, replace(age, form="present", cuts=None), dtype)
                continue
            encoded = encoders.final(each, each.table)
            arrays, dtype = (encoded.values, encoded.present), self._dtype(each, encoded.values)
            sources: list[Source]
            if encoded.edges is not None:
                pieces = self._outputs(each, Stored(encoded.values), Stored(encoded.present), dtype)
                edges = self._and_missing(encoded.edges, len(encoded.values))
                lists.append(RowLists(self._at("value_offsets", each), edges, tuple(pieces)))
                continue
            if (versions := encoders.versions(each, each.table)) is not None:
                spans = [self._and_missing(ends.astype(np.int64), 0) for ends in (versions.starts, versions.stops)]
                known, horizons = self._and_missing(versions.known, NEVER), encoders.database.horizons
                sources = [Versioned(array, spans[0], spans[1], known) for array in arrays]
            else:
                sources = [
                    Stored(self._and_missing(*own)) for own in zip(arrays, (encoders.fill(each), 0), strict=True)
                ]
            outputs += self._outputs(each, sources[0], sources[1], dtype)
        if source_rows:
            numbers = encoders.backend.xp.arange(len(rows)) if rows.sources is None else rows.sources
            stored = Stored(self._and_missing(numbers, -1))
            outputs.append(Output((*self.address, "source_rows"), stored, np.dtype(np.int64), -1))
        return RowFields(len(rows), tuple(outputs), tuple(lists), horizons)

    def of_values(self, field: Field, encoded: Encoded, places: Array) -> list[Output]:
        """Give each event of a track the value at its place. The place after the last has a missing one."""
        values = self._and_missing(encoded.values, self.encoders.fill(field))[places]
        present = self._and_missing(encoded.present, 0)[places]
        return self._outputs(field, Stored(values), Stored(present), self._dtype(field, values))

    def of_places(self, field: Field, places: Encoded) -> Built:
        """Store each sample's place in a catalogue, or its list of them."""
        if places.edges is not None:
            rows = self.encoders.backend.xp.arange(len(places.edges) - 1)
            return Built({f"{self.address[1]}.{field.name}": self._lists(field, places, rows)})
        arrays = {"values": places.values, "present": places.present}
        return Built(columns=[StoredColumn(self._at(key, field), array, array.dtype) for key, array in arrays.items()])

    def _and_missing(self, values: Array, fill: int) -> Array:
        xp = self.encoders.backend.xp
        return xp.concatenate([values, xp.full((1, *values.shape[1:]), fill, values.dtype)])
