"""`item`: which of an input's candidates, or which row of its catalogue, is the right one."""

from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar, Literal, Self, cast

import numpy as np
import pydantic

from eventbatch.backend.protocol import Array
from eventbatch.backend.sources import Stored
from eventbatch.backend.stores import StoredColumn
from eventbatch.backend.tracks import Output
from eventbatch.encodings.base import Encoded
from eventbatch.errors import choices
from eventbatch.histories.named_keys import NamedKeys
from eventbatch.histories.row_fields import RowPlacer
from eventbatch.histories.selection import Site
from eventbatch.inputs.base import Surroundings
from eventbatch.inputs.candidates import Candidates
from eventbatch.inputs.catalogue import ItemInput
from eventbatch.inputs.whole_tables import key_field
from eventbatch.options import refusal
from eventbatch.ranking.given import find_hits
from eventbatch.ranking.items import find_existing
from eventbatch.ranking.lists import GivenLists
from eventbatch.special_ids import IGNORE
from eventbatch.store.database import SAMPLES
from eventbatch.store.fields import Field
from eventbatch.store.parts import Built, Part
from eventbatch.targets.future import SampleTarget

_OF_KEYS = ("first", "last", "set", "next_basket")


class Item(SampleTarget):
    """A target that is missing, unknown, or not there yet at the cut-off is -100 and not `present`."""

    kind: Literal["item"] = "item"
    input: str
    column: str
    """A key, or a list of keys: of the samples, or of the `table`."""

    changes_input: ClassVar[bool] = True

    @pydantic.model_validator(mode="after")
    def _check_keys(self) -> Self:
        self._check_source()
        if self.aggregate not in (None, *_OF_KEYS):
            raise refusal("aggregate", f"`{self.aggregate}` gives no key. Use one of {', '.join(_OF_KEYS)}.")
        return self

    def fields(self, name: str) -> list[Field]:
        field = replace(key_field(f"targets.{name}.column", self.column, SAMPLES, use="values"), is_label=True)
        return [self._sourced(field, self._aggregate(self.column))]

    def check(self, name: str, around: Surroundings) -> None:
        usable = [each for each, part in around.inputs.items() if isinstance(part, ItemInput)]
        if self.input not in usable:
            known = choices(self.input, usable)
            raise refusal(f"targets.{name}.input", f"{self.input!r} is no input of candidates or a catalogue {known}")
        super().check(name, around)

    def fit(self, name: str, site: Site, fit_rows: Array) -> None:
        part, database = cast(ItemInput, site.spec.inputs[self.input]), site.encoders.database
        if part.items and len(fit_rows):
            NamedKeys.of(site.fields[name][0], database).check_matches(part.view(database), database.backend)

    def build(self, name: str, site: Site, parts: Mapping[str, Part]) -> Built:
        database, (field,), part = (
            site.encoders.database,
            site.fields[name],
            cast(ItemInput, site.spec.inputs[self.input]),
        )
        xp, named, address = database.backend.xp, NamedKeys.of(field, database), ("targets", name)

        def columns(**arrays: Array) -> list[StoredColumn]:
            return [StoredColumn((*address, key), array, array.dtype) for key, array in arrays.items()]

        if not isinstance(part, Candidates):
            found = find_existing(named, part.view(database), database)
            places = Encoded(xp.where(found < 0, IGNORE, found), found >= 0, named.edges if named.is_list else None)
            return RowPlacer(address, site.encoders, by_name=False).of_places(field, places)
        if part.negatives:
            drawn = replace(part.drawn(self.input, site, named), target=name)
            edges = drawn.pool.target_edges
            return Built({self.input: drawn}, columns(present=edges[1:] > edges[:-1]))
        items = part.view(database) if part.items else None
        hits, firsts = find_hits(part.listed(self.input, site), named, items, database)
        given = cast(GivenLists, parts[self.input]).with_outputs(
            [Output((*address, "hits"), Stored(hits), np.dtype(bool))]
        )
        return Built({self.input: given}, columns(values=xp.where(firsts < 0, IGNORE, firsts), present=firsts >= 0))
