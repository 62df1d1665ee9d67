"""Turn the ids of a parsed row back into values: a vocabulary's own, or a typical one of each bucket."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import pyarrow as pa

from eventbatch.backend.special_ids import FIRST_ID, MISSING
from eventbatch.encode.encodings import Buckets, Vocabulary
from eventbatch.encode.encodings.base import IdEncoder
from eventbatch.encode.encodings.buckets import BucketEncoder, GroupedBucketEncoder
from eventbatch.encode.fields import Field
from eventbatch.errors import EventbatchError


@dataclass(frozen=True)
class FieldDecoder:
    """It takes ids as if its field had a space of its own."""

    field: Field
    encoder: IdEncoder
    is_list: bool

    @property
    def type(self) -> pa.DataType | None:
        """The type of its column, or None to go by the values."""
        if not isinstance(self.field.encoding, Buckets | Vocabulary):
            return None
        return pa.list_(self.encoder.type) if self.is_list else self.encoder.type

    @cached_property
    def _members(self) -> dict[str, BucketEncoder]:
        """Each group's own buckets. A group goes by its text, since two encoders may read one column as two types."""
        encoder = cast(GroupedBucketEncoder, self.encoder)
        groups = map(str, encoder.groups.values.to_pylist())
        return dict(zip(groups, cast(Sequence[BucketEncoder], encoder.members[1:]), strict=True))

    def buckets(self, group: object) -> BucketEncoder | None:
        """Return the buckets of a row of this group, if the field has any. A rare or missing group has the pooled."""
        if isinstance(self.encoder, GroupedBucketEncoder):
            pooled = cast(BucketEncoder, self.encoder.members[0])
            return pooled if group is None else self._members.get(str(group), pooled)
        return cast(BucketEncoder, self.encoder) if isinstance(self.field.encoding, Buckets) else None

    def value(self, ids: Sequence[int], group: object = None) -> object:
        """Return a row's value. One that is unknown or missing is None."""
        buckets = self.buckets(group)
        decode = buckets.typical if buckets else self.encoder.value
        values = [decode(number - FIRST_ID) if number >= FIRST_ID else None for number in ids]
        if self.is_list:
            return None if list(ids) == [MISSING] else values
        return values[0] if values else None


@dataclass(frozen=True)
class RowDecoder:
    """The fields of one table, in their order."""

    table: str
    fields: Sequence[FieldDecoder]

    @cached_property
    def _group_fields(self) -> Mapping[int, int]:
        """For each field that was fitted `by` a column, the field that shows that column."""
        vocabularies = {
            decoder.field.field_sources[0].column: number
            for number, decoder in enumerate(self.fields)
            if isinstance(decoder.field.encoding, Vocabulary) and not decoder.is_list
        }
        group_fields = {}
        for number, decoder in enumerate(self.fields):
            by = decoder.field.field_sources[0].by
            if by is not None and by not in vocabularies:
                raise EventbatchError(
                    f"{decoder.field.place}: its buckets go by {by!r}, which no token shows. Add it as a `vocabulary`."
                )
            if by is not None:
                group_fields[number] = vocabularies[by]
        return group_fields

    def values(self, ids_by_field: Sequence[Sequence[int]]) -> list[object] | None:
        """Return each field's value, or None if the row names a bucket that its group lacks."""
        values = []
        for number, (decoder, ids) in enumerate(zip(self.fields, ids_by_field, strict=True)):
            if number not in self._group_fields:
                values.append(decoder.value(ids))
                continue
            group_field = self._group_fields[number]
            group_ids = ids_by_field[group_field]
            group = self.fields[group_field].value(group_ids)
            if group is None and group_ids and group_ids[0] != MISSING:
                # The group is unknown, and so is the meaning of its buckets.
                values.append(None)
                continue
            buckets = decoder.buckets(group)
            assert buckets
            if max(ids, default=0) >= FIRST_ID + buckets.size:
                return None
            values.append(decoder.value(ids, group))
        return values
