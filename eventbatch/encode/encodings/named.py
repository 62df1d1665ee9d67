"""`named`: a use of one of the spec's `encoders`."""

from typing import Literal

from eventbatch.backend.columns import Column
from eventbatch.backend.protocol import Backend
from eventbatch.encode.encodings.base import Encoder, Encoding
from eventbatch.encode.encodings.registry import built_in
from eventbatch.options import option_error


@built_in
class Named(Encoding):
    """This is a use of one of the spec's `encoders`, written as `{encoder: NAME}`. All uses of a name share one fit."""

    kind: Literal["named"] = "named"
    encoder: str
    """The field uses the encoder of this name."""
    by: str | None = None
    """This column holds the groups, where the encoder's own `by` names another."""

    def fit_encoder(self, column: Column, backend: Backend) -> Encoder:
        raise AssertionError("a spec replaces each use by its definition")


def check_use(definition: Encoding, use: Encoding, place: str) -> None:
    """Raise an error if a field's keys do not go with the shared encoder that it names."""
    if getattr(use, "by", None) is not None and getattr(definition, "by", None) is None:
        raise option_error(f"{place}.by", "its encoder is not fitted by group. Give that a `by`, or remove this key.")
    for key in ("column", "time", "aggregate") if definition.time else ():
        if getattr(use, key) is not None:
            raise option_error(f"{place}.{key}", "its encoder reads a `time`. Remove one of them.")


def as_used(definition: Encoding, use: Encoding) -> Encoding:
    """Return the definition, reading what the use reads."""
    given = {key: getattr(use, key) for key in definition.keys_of_the_use() if getattr(use, key, None) is not None}
    return definition.model_copy(update=given)
