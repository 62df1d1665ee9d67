"""Read-only views of fitted encoders."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any

import pyarrow as pa

from eventbatch.encode.encodings.base import Encoder, IdEncoder
from eventbatch.encode.encodings.groups import GroupedEncoder
from eventbatch.encode.state import FittedState
from eventbatch.errors import EventbatchError, choices
from eventbatch.read.types import type_name
from eventbatch.spec.resolved import ResolvedSpec


class _NoSuchEncoderError(EventbatchError, KeyError):
    __str__ = EventbatchError.__str__


@dataclass(frozen=True, eq=False)
class EncoderView:
    """This shows what one encoder learned. Whatever its kind does not have is None."""

    name: str
    """This is the encoder's name, or its place in the spec."""
    kind: str
    """This is the kind of encoding, such as `vocabulary`."""
    _encoder: Encoder = field(repr=False)

    @property
    def type(self) -> pa.DataType:
        """This is the type that the column had at fitting."""
        return self._encoder.type

    @property
    def size(self) -> int | None:
        """This is the number of its ids, without the special ones."""
        return self._encoder.size if isinstance(self._encoder, IdEncoder) else None

    @property
    def values(self) -> tuple[object, ...] | None:
        """This says what each of its ids stands for, in their order."""
        encoder = self._encoder
        return tuple(map(encoder.value, range(encoder.size))) if isinstance(encoder, IdEncoder) else None

    @property
    def cuts(self) -> tuple[float, ...] | None:
        """These are the values at which the buckets or classes are divided."""
        return getattr(self._pooled, "cuts", None)

    @property
    def mean(self) -> float | None:
        """`zscore` subtracts this."""
        return getattr(self._pooled, "mean", None)

    @property
    def scale(self) -> float | None:
        """`zscore` divides by this."""
        return getattr(self._pooled, "scale", None)

    @property
    def groups(self) -> Mapping[object, "EncoderView"] | None:
        """With `by`, this has each group's own fit. The view itself has the fit over all rows."""
        encoder = self._encoder
        if not isinstance(encoder, GroupedEncoder):
            return None
        own = (EncoderView(self.name, self.kind, member) for member in encoder.members[1:])
        return MappingProxyType({encoder.groups.value(number): view for number, view in enumerate(own)})

    @property
    def _pooled(self) -> Encoder:
        return self._encoder.members[0] if isinstance(self._encoder, GroupedEncoder) else self._encoder

    def summary(self) -> dict[str, Any]:
        """Return the kind, the type and any size, mean and scale, as plain data."""
        about: dict[str, Any] = {"kind": self.kind, "type": type_name(self.type), "size": self.size}
        about |= {"mean": self.mean, "scale": self.scale}
        return {key: value for key, value in about.items() if value is not None}

    def __repr__(self) -> str:
        return f"EncoderView({self.name!r}, {', '.join(f'{key}={value}' for key, value in self.summary().items())})"


class EncoderViews(Mapping[str, EncoderView]):
    """By name. A shared encoder is also found under the place of each field that uses it."""

    def __init__(self, spec: ResolvedSpec, state: FittedState) -> None:
        fields = [each for each in spec.all_fields if each.use != "field_ids"]
        self._views = {each.key: EncoderView(each.key, each.encoding.kind, state.encoders[each.key]) for each in fields}
        self._keys = {field_source.place: each.key for each in fields for field_source in each.field_sources}

    def __getitem__(self, name: str) -> EncoderView:
        key = self._keys.get(name, name)
        if key not in self._views:
            raise _NoSuchEncoderError(f"there is no encoder {name!r} {choices(name, self._views)}")
        return self._views[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._views)

    def __len__(self) -> int:
        return len(self._views)

    def __repr__(self) -> str:
        return "\n".join(map(repr, self._views.values()))
