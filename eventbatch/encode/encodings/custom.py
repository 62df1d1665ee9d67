"""Users' own encodings: the class that they subclass, and the function that registers one.

The user writes functions of plain arrays. `CustomEncoder` stands between those and the pipeline: it takes out the
missing values, adds the special ids, and holds what was fitted as data that can be saved. No code is ever saved, so an
encoder finds its class again by its kind and version.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
import pyarrow.compute as pc
import pydantic

from eventbatch.backend.array_types import Array
from eventbatch.backend.columns import Column
from eventbatch.backend.protocol import Backend
from eventbatch.backend.special_ids import FIRST_ID, MISSING, UNKNOWN
from eventbatch.encode.encodings import custom_checks
from eventbatch.encode.encodings.base import Encoded, Encoder, Encoding, IdEncoder, encoded_ids
from eventbatch.encode.encodings.registry import BUILT_IN_KINDS, CUSTOM_KINDS, REGISTER_FIRST
from eventbatch.errors import EventbatchError, at
from eventbatch.options import Count, kind_of, option_error, plain_errors
from eventbatch.read import types
from eventbatch.read.arrow import TEXT
from eventbatch.read.values import wide
from eventbatch.storage import content_hash


class CustomEncoding(Encoding):
    """The base class of an encoding of your own.

    A subclass gives `kind` and `version` their values, declares its options as further pydantic fields, and defines
    `encode`. It defines `fit` if it learns from the data, and `id_values` if it gives ids and not numbers.
    """

    version: Count
    """Raise this with every change to what the methods compute, so that nothing saved or cached before is used."""

    reads_text: ClassVar[bool] = False
    """If true, `values` is a NumPy array of `str` objects, and `xp` is NumPy on every backend."""

    # `values` and `xp` are NumPy's or CuPy's, with all of their functions, and the state's types are the user's.
    def fit(self, values: Any, xp: Any) -> dict[str, Any]:
        """Return the state to encode with. `values` are those that the fit split can see, sorted, with none missing."""
        return {}

    def encode(self, values: Any, state: dict[str, Any], xp: Any) -> Any:
        """Return an array with a float for each value, or its index in `id_values`, where -1 stands for unknown."""
        raise NotImplementedError

    def id_values(self, state: dict[str, Any]) -> Sequence[object]:
        """Return what each id stands for, in the order of the ids. The state's arrays are NumPy's here."""
        raise NotImplementedError

    @classmethod
    def __pydantic_init_subclass__(cls, **keywords: Any) -> None:
        super().__pydantic_init_subclass__(**keywords)
        cls.gives_ids = _defines(cls, "id_values")
        cls.needs_numbers = not cls.reads_text

    @classmethod
    def keys_of_the_use(cls) -> set[str]:
        return super().keys_of_the_use() - set(_option_keys(cls))

    @property
    def learns(self) -> bool:
        return _defines(type(self), "fit")

    @pydantic.model_validator(mode="after")
    def _check_identity(self) -> Self:
        """Check that the kind, the version and the options say exactly which function this is."""
        cls = type(self)
        if self.kind != kind_of(cls):
            raise option_error("kind", f"the kind of {cls.__name__} is {kind_of(cls)!r}. Remove this key.")
        if self.version != _version_of(cls):
            raise option_error("version", _other_version(cls, self.version))
        for key in _option_keys(cls):
            if not custom_checks.is_plain_data(getattr(self, key)):
                raise option_error(key, f"cannot be saved. An option holds {custom_checks.PLAIN_DATA}.")
            if not custom_checks.is_finite(getattr(self, key)):
                raise option_error(key, "holds an infinity or NaN, which a spec cannot save. For no limit, use None.")
        return self

    @pydantic.model_serializer(mode="wrap")
    def _keep_kind(self, dump: pydantic.SerializerFunctionWrapHandler) -> Any:
        """Write the version and all options too, even at their defaults, which are the user's to change."""
        identity = _identity(self)
        return identity | {key: value for key, value in dump(self).items() if key not in identity}

    def fit_encoder(self, column: Column, backend: Backend) -> "CustomEncoder":
        column_type = TEXT if self.reads_text else column.type
        state = self._fitted_state(column, backend) if self.learns else {}
        if not self.gives_ids:
            return CustomEncoder(column_type, _identity(self), state)
        return CustomIdEncoder(column_type, _identity(self), state, len(_id_values(self, state)))

    def _fitted_state(self, column: Column, backend: Backend) -> dict[str, object]:
        # Sorted values are the same whatever order the rows had.
        values = _sorted_text(column, backend) if self.reads_text else _sorted_numbers(column, backend)
        if not len(values):
            raise EventbatchError(f"the fit split has no value to fit `{self.kind}` on. Check the column and splits.")
        with _calling(self, "fit"):
            state = self.fit(values, np if self.reads_text else backend.xp)
            return custom_checks.storable_state(state, backend)


_Class = TypeVar("_Class", bound=type[CustomEncoding])

_FOR_USERS = frozenset({"kind", "version", "reads_text", "fit", "encode", "id_values"})
_MAY_BE_OPTIONS = frozenset({"gap", "where"})
"""Encodings that were written for release 0.1 may have options of these names, which then keep their own meaning."""
_RESERVED = frozenset(
    {"by", "encoder", "learns", "pinned", "settings", "aggregate_of", "fit_encoder", "keys_of_the_use"}
)
"""Keys and methods that the pipeline goes by, beside the fields of `Encoding`. A subclass may not define them."""


def register(cls: _Class) -> _Class:
    """Let specs use a subclass of `CustomEncoding`, as an object or by its kind."""
    if not (isinstance(cls, type) and issubclass(cls, CustomEncoding)):
        raise EventbatchError(f"only a subclass of eb.encodings.CustomEncoding can be registered, not {cls!r:.80}.")
    with at(cls.__name__):
        _check_definition(cls)
        kind = kind_of(cls)
        holder = BUILT_IN_KINDS.get(kind) or CUSTOM_KINDS.get(kind, cls)
        # A notebook that runs a cell again defines the same class again.
        if _full_name(holder) != _full_name(cls):
            raise EventbatchError(f"the kind {kind!r} is taken by {_full_name(holder)}. Pick another.")
    CUSTOM_KINDS[kind] = cls
    return cls


def _check_definition(cls: type[CustomEncoding]) -> None:
    kind, version = kind_of(cls), _version_of(cls)
    if not isinstance(kind, str) or not re.fullmatch(r"[\w.-]+", kind):
        raise EventbatchError('needs a kind of one word, as in `kind: str = "min_max"`.')
    if type(version) is not int or version < 1:
        raise EventbatchError("needs a version from 1, as in `version: int = 1`.")
    if not _defines(cls, "encode"):
        raise EventbatchError("needs a method `encode(self, values, state, xp)`.")
    if "reads_text" in cls.model_fields:
        raise EventbatchError("`reads_text` is no option. Write `reads_text = True`, with no annotation.")
    for base in cls.__mro__:
        if base in CustomEncoding.__mro__:
            continue
        defined = {*vars(base), *base.__annotations__}
        taken = defined & (_RESERVED | Encoding.model_fields.keys()) - _FOR_USERS - _MAY_BE_OPTIONS
        if taken:
            raise EventbatchError(f"the name `{min(taken)}` has a meaning in every encoding. Rename yours.")


def _defines(cls: type[CustomEncoding], method: str) -> bool:
    return getattr(cls, method) is not getattr(CustomEncoding, method)


def _full_name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"


def _version_of(cls: type[Encoding]) -> object:
    return cls.model_fields["version"].default


def _option_keys(cls: type[CustomEncoding]) -> list[str]:
    declared = {key for base in cls.__mro__ if base not in CustomEncoding.__mro__ for key in base.__annotations__}
    inherited = CustomEncoding.model_fields.keys() - (declared & _MAY_BE_OPTIONS)
    return [key for key in cls.model_fields if key not in inherited]


def _identity(encoding: CustomEncoding) -> dict[str, object]:
    """Return the kind, the version and the subclass's own options, as JSON data."""
    options = {key: custom_checks.as_json(getattr(encoding, key)) for key in _option_keys(type(encoding))}
    return {"kind": encoding.kind, "version": encoding.version, **options}


def _other_version(cls: type[Encoding], version: object) -> str:
    return (
        f"this is for version {version} of `{kind_of(cls)}`, and version {_version_of(cls)} is registered. Register "
        f"version {version}, or fit again with a spec that names no version."
    )


@contextmanager
def _calling(encoding: CustomEncoding, method: str) -> Iterator[None]:
    """Name a user's method in any error from it or about its result. Other exceptions keep their type and traceback."""
    name = f"`{encoding.kind}` ({type(encoding).__name__}.{method})"
    try:
        with at(name):
            yield
    except EventbatchError:
        raise
    except Exception as error:
        error.add_note(f"It was raised in the encoding {name}.")
        raise


def _id_values(encoding: CustomEncoding, state: dict[str, object]) -> Sequence[object]:
    with _calling(encoding, "id_values"):
        return custom_checks.checked_id_values(encoding.id_values(custom_checks.working_state(state, np.asarray)))


def _sorted_text(column: Column, backend: Backend) -> np.ndarray:
    distinct, counts = types.as_text(column, backend).value_counts(backend)
    order = pc.sort_indices(distinct).to_numpy()
    return np.repeat(distinct.to_numpy(zero_copy_only=False)[order], counts[order])


def _sorted_numbers(column: Column, backend: Backend) -> Array:
    numbers = column.as_numbers(backend)
    # Adding zero turns -0.0 into 0.0. The two would sort in any order.
    return backend.xp.sort(wide(numbers.values, backend)[numbers.present] + 0)


@dataclass(frozen=True)
class CustomEncoder(Encoder):
    """A user's encoding that gives float32 numbers, with what it has fitted."""

    identity: dict[str, object]
    """The encoding's kind, version and options."""
    fitted: dict[str, object]
    """What its `fit` returned, with NumPy arrays."""

    def state(self) -> object:
        return [self.identity, content_hash(self.fitted)]

    def _encoding(self) -> CustomEncoding:
        kind, version = str(self.identity["kind"]), self.identity["version"]
        if kind not in CUSTOM_KINDS:
            raise EventbatchError(f"the encoding {kind!r} is not registered in this process. {REGISTER_FIRST}")
        cls = CUSTOM_KINDS[kind]
        assert issubclass(cls, CustomEncoding)
        if version != _version_of(cls):
            raise EventbatchError(_other_version(cls, version))
        with plain_errors():
            return cls.model_validate(self.identity)

    def encode(self, column: Column, backend: Backend) -> Encoded:
        return Encoded(*self._encode_rows(column, None, backend))

    def _encode_rows(self, column: Column, id_count: int | None, backend: Backend) -> tuple[Array, Array]:
        """Return the user's result for each row, or zero where the row has no value, and which rows have one."""
        encoding = self._encoding()
        dtype = np.float32 if id_count is None else np.int32

        if encoding.reads_text:
            # Text is on the host. Each entry of the dictionary is encoded there, and the rows look their results up.
            text = types.as_text(column, backend)
            has_text = text.dictionary.is_valid().to_numpy(zero_copy_only=False)  # [dictionary]
            by_code = np.zeros(len(has_text), dtype)  # [dictionary]
            if has_text.any():
                strings = text.dictionary.drop_null().to_numpy(zero_copy_only=False)
                by_code[has_text] = self._call_encode(encoding, strings, id_count, custom_checks.HOST)
            return text.look_up(by_code, backend), text.is_present(backend)

        numbers = column.as_numbers(backend)
        rows = backend.xp.flatnonzero(numbers.present)
        results = backend.xp.zeros(len(numbers), dtype)  # [rows]
        if len(rows):
            results[rows] = self._call_encode(encoding, wide(numbers.values[rows], backend), id_count, backend)
        return results, numbers.present

    def _call_encode(
        self, encoding: CustomEncoding, values: Array, id_count: int | None, arrays: custom_checks.Arrays
    ) -> Array:
        def encode(given: Array) -> Array:
            # The method gets copies, so it does no harm by changing its arguments.
            state = custom_checks.working_state(self.fitted, arrays.upload)
            result = encoding.encode(given.astype(given.dtype), state, arrays.xp)
            return custom_checks.checked_result(result, given, id_count, arrays)

        with _calling(encoding, "encode"):
            results = encode(values)
            custom_checks.check_values_are_independent(encode, values, results, arrays)
        return results


@dataclass(frozen=True)
class CustomIdEncoder(CustomEncoder, IdEncoder):
    """A user's encoding that gives ids."""

    id_count: int

    @property
    def size(self) -> int:
        return self.id_count

    def encode(self, column: Column, backend: Backend) -> Encoded:
        indices, present = self._encode_rows(column, self.id_count, backend)
        ids = backend.xp.where(indices < 0, np.int32(UNKNOWN), indices + np.int32(FIRST_ID))
        return encoded_ids(backend.xp.where(present, ids, np.int32(MISSING)))

    @cached_property
    def _values(self) -> Sequence[object]:
        encoding = self._encoding()
        values = _id_values(encoding, self.fitted)
        if len(values) != self.id_count:
            raise EventbatchError(
                f"`{encoding.kind}` was fitted with {self.id_count:,} ids, and its `id_values` gives {len(values):,}. "
                "Raise its `version`, and fit again."
            )
        return values

    def value(self, index: int) -> object:
        return self._values[index]
