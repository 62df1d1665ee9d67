"""What `tokens`, `nested` and `composite` share: events that are made of ids in one space."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, Literal, Self

import numpy as np
import pydantic

from eventbatch.backend import tracks
from eventbatch.backend.protocol import Array
from eventbatch.backend.sources import Source, Stored
from eventbatch.backend.stores import Address
from eventbatch.encodings.base import Encoded
from eventbatch.encodings.field_names import FieldName
from eventbatch.errors import EventbatchError
from eventbatch.histories.clipping import Caps
from eventbatch.histories.event_tokens import EventTokens, Slot
from eventbatch.histories.lapses import elapsed
from eventbatch.histories.missing import Policy, as_tokens, lacking_rows
from eventbatch.histories.outputs import versioned
from eventbatch.histories.selection import Selection, Site
from eventbatch.histories.timeline import Strand, Timeline, merge
from eventbatch.inputs import base
from eventbatch.inputs.events import Input
from eventbatch.options import Count, refusal
from eventbatch.special_ids import MISSING, ROLES
from eventbatch.store.fields import Field, Space

_MOST_FIELDS = 2**16

Strands = list[tuple[Strand, list[Field]]]
"""Each strand of a timeline, with the fields that its events have."""


class TokenInput(Input):
    missing: Policy = "emit"
    max_tokens: Count | None = None
    """The most tokens of a sample, markers included."""
    max_event_tokens: Count | None = None
    keep_event_tokens: Literal["first", "last"] = "first"
    columns: base.EncodingsByTable = pydantic.Field(default_factory=dict)
    """Fields by table that come as `values` and `present`, beside the ids."""
    field_id_space: str | None = None
    """The id space of `field_ids`, if they are not to have their own."""

    possible_extras: ClassVar[tuple[str, ...]] = (*Input.possible_extras, "table", "field_ids", "value_positions")

    @pydantic.model_validator(mode="after")
    def _check_tokens(self) -> Self:
        if self.stride and self.max_tokens:
            raise refusal("stride", "`max_tokens` would drop events between the tiles. Use `max_event_tokens`.")
        if not self.max_event_tokens:
            self._refuse_given(["keep_event_tokens"], "applies only with `max_event_tokens`. Add that, or remove this.")
        if "field_ids" not in self.extras:
            self._refuse_given(["field_id_space"], "applies only with `extras: [field_ids]`. Add that, or remove this.")
        for table in self.columns.keys() - self.timeline_tables:
            raise refusal(f"columns.{table}", "this input has no tokens of this table.")
        return self

    @property
    def _roles(self) -> tuple[str, ...]:
        return ()

    def _token_fields(self, place: str) -> list[Field]:
        return base.table_fields(f"{place}.events", self.events, use="tokens")

    def fields(self, name: str) -> list[Field]:
        place = f"inputs.{name}"
        space = (
            Space(place, tuple(dict.fromkeys(ROLES + self._roles)))
            if self.id_space is None
            else Space.named(self.id_space)
        )
        tokens = [
            replace(field, space=space) if field.use == "tokens" else field for field in self._token_fields(place)
        ]
        values = base.merged_by_name(base.table_fields(f"{place}.columns", self.columns))
        names = self._field_names(place, base.used_as("tokens", tokens)) if "field_ids" in self.extras else []
        return [*tokens, *base.in_spaces(values, None), *names]

    def _field_names(self, place: str, tokens: Sequence[Field]) -> list[Field]:
        space = Space(f"{place}.field_ids") if self.field_id_space is None else Space.named(self.field_id_space)
        keys = [f"{space.key}.names.{field.table or ''}.{field.name}" for field in tokens]
        return [
            Field(field.name, f"{field.place}.name", field.table, FieldName(), (), key, space, use="field_ids")
            for field, key in zip(tokens, keys, strict=True)
        ]

    def check(self, name: str, around: base.Surroundings) -> None:
        super().check(name, around)
        fields = [field for field in around.fields[name] if field.use in ("tokens", "members")]
        if not 0 < len(fields) <= _MOST_FIELDS:
            raise refusal(f"inputs.{name}.events", f"name at least one table, and at most {_MOST_FIELDS:,} fields.")
        for field in fields:
            if not field.encoding.gives_ids:
                raise refusal(
                    field.place,
                    f"`{field.encoding.kind}` gives numbers, and tokens are ids. "
                    "Use `buckets` or `vocabulary`, or list it under `columns`.",
                )
        for role in self._roles:
            if (space := base.used_as("tokens", fields)[0].space) and role not in space.roles:
                raise refusal(f"inputs.{name}.markers", f"{space.key} has no role {role!r}. Add it to its `roles`.")

    def _caps(self) -> Caps:
        return replace(super()._caps(), max_tokens=self.max_tokens)

    def _strands(self, name: str, site: Site) -> Strands:
        fields = base.used_as("tokens", site.fields[name])
        return [(Strand.of(t, site.encoders.database), [f for f in fields if f.table == t]) for t in self.events]

    def _encoded(self, name: str, field: Field, table: str | None, site: Site) -> Encoded | None:
        """Return None for a field whose ids depend on the sample."""
        if site.encoders.versions(field, table) is None:
            return None if field.lapse else site.encoders.own(field, table)
        if self.missing != "emit":
            raise EventbatchError(f"{field.place}: a value as of the cut-off needs `missing: emit`.")
        return None

    def _complete(self, name: str, strand: Strand, fields: Sequence[Field], site: Site) -> Strand:
        """Leave out, or refuse, the events that lack a value."""
        database = site.encoders.database
        for field in fields if self.missing in ("skip_event", "error") else ():
            if encoded := self._encoded(name, field, strand.table, site):
                lacking = lacking_rows(encoded, database.backend)
                if self.missing == "error":
                    _refuse_lacking(field, strand.table, lacking, site)
                strand = strand.without(lacking, database.backend)
        return strand

    def _merged(self, strands: Sequence[Strand], site: Site) -> tuple[Timeline, Array | None]:
        """Return the timeline, and the samples' owners in it if those are not their entities."""
        database = site.encoders.database
        if self.missing == "skip_event" or self._drops_events:
            return merge(strands, database.entity_count, database.backend), None
        return self._whole_timeline(site), None

    @property
    def _drops_events(self) -> bool:
        return False

    def _located(self, name: str, site: Site) -> Selection:
        backend, strands = site.encoders.backend, self._strands(name, site)
        timeline, owners = self._merged(
            [self._complete(name, strand, fields, site) for strand, fields in strands], site
        )
        selection = self._locate(timeline, site, owners)
        slots, slot_fields, slot_ids, computed = [], [], [], 0
        for number, (strand, fields) in enumerate(strands):
            for field in fields:
                if encoded := self._encoded(name, field, strand.table, site):
                    ids, edges = as_tokens(encoded, self.missing, backend)
                else:
                    computed += 1
                    ids, edges = backend.xp.full(strand.count, -computed, np.int32), None
                slots.append(Slot(number, len(ids), edges))
                slot_fields.append(field)
                slot_ids.append(ids)
        tokens = EventTokens(
            selection.timeline, slots, self.max_event_tokens, keeps_last=self.keep_event_tokens == "last"
        )
        return replace(selection, tokens=tokens, token_fields=slot_fields, token_ids=slot_ids)

    def _tokens(self, name: str, site: Site, markers: tracks.Markers) -> tracks.Tokens:
        selection, encoders = site.selections[name], site.encoders
        assert selection.tokens
        slots = zip(selection.token_fields, selection.token_ids, strict=True)
        ids = selection.tokens.arrange([encoders.shifted(field, ids) for field, ids in slots])
        computed = tuple(filter(None, (_computed(field, selection, site) for field in selection.token_fields)))
        address, dtype = ("inputs", name, "ids"), np.dtype(self.id_dtype)
        return tracks.Tokens(address, ids, dtype, computed, markers, trims_front=self.keep == "last")

    def _token_extras(self, name: str, site: Site) -> list[tracks.Output]:
        selection, outputs = site.selections[name], []
        assert selection.tokens

        def output(key: str, values: Array) -> tracks.Output:
            address: Address = ("inputs", name, key)
            return tracks.Output(address, Stored(values, "piece"), np.dtype(self.id_dtype))

        if "field_ids" in self.extras:
            names = {
                (f.table, f.name): site.encoders.ids(f).start for f in base.used_as("field_ids", site.fields[name])
            }
            ids = [names[field.table, field.name] for field in selection.token_fields]
            outputs.append(output("field_ids", selection.tokens.tagged(ids, np.min_scalar_type(max(ids)))))
        if "value_positions" in self.extras:
            outputs.append(output("value_positions", selection.tokens.value_positions()))
        return outputs


def _computed(field: Field, selection: Selection, site: Site) -> Source | None:
    encoders = site.encoders
    if field.lapse:
        return elapsed(field, selection, encoders)[0]
    if encoders.versions(field, field.table) is None:
        return None
    ids = encoders.final(field, field.table).values
    by_strand = [
        ids if strand.table == field.table else encoders.backend.xp.full(strand.count, MISSING, np.int32)
        for strand in selection.timeline.strands
    ]
    return versioned(field, by_strand, MISSING, selection.timeline, encoders)


def _refuse_lacking(field: Field, table: str | None, lacking: Array, site: Site) -> None:
    database = site.encoders.database
    xp, sources = database.backend.xp, database.tables[table].sources
    if len(rows := xp.flatnonzero(lacking & database.visible_to(table, xp.arange(len(database.samples))))):
        row = int(rows[0] if sources is None else sources[rows].max())
        where = f"such as row {row} (counting from 0)" if row >= 0 else "since an entity has no row"
        raise EventbatchError(
            f"{field.place}: is missing {len(rows):,} time(s), {where}. Fill them, or set `missing` to emit, omit or "
            "skip_event."
        )
