"""`Spec`, the root of all options, and the functions that the rest of the package applies to one."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Self

import pydantic

from eventbatch.backend.special_ids import ROLES
from eventbatch.encode.encodings import AnyEncoding, Text
from eventbatch.errors import EventbatchError, at
from eventbatch.features.inputs import AnyInput
from eventbatch.features.targets import AnyTarget
from eventbatch.join.sample_options import Samples
from eventbatch.join.table_options import Table
from eventbatch.options import Options, fingerprint, option_error, plain_errors, rewritten, walk
from eventbatch.read.options import FileOptions
from eventbatch.read.time_literals import Moment
from eventbatch.spec import files, limits
from eventbatch.spec.checks import check_spec
from eventbatch.spec.resolved import ResolvedSpec


def _expand_home(path: str | os.PathLike[str]) -> Path:
    """Expand `~`. Unlike `Path.expanduser`, leave an unknown user's name, to be reported as a missing file."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


class SharedIds(Options):
    """An id space is one numbering of ids. Inputs and targets that share it can use one embedding table."""

    roles: Annotated[tuple[str, ...], pydantic.Field(max_length=2**16)] = ()
    """These name further special ids, such as `bos`.

    They are numbered from 4, after padding, unknown, missing and mask.
    """

    @pydantic.model_validator(mode="after")
    def _check_roles(self) -> Self:
        all_roles = [*ROLES, *self.roles]
        if len(set(all_roles)) < len(all_roles):
            raise option_error("roles", f"name each once, and none of {', '.join(ROLES)}.")
        return self


class Spec(Options):
    """A spec says which tables there are, what a sample is, and which tensors each batch holds."""

    tables: dict[str, Table] = pydantic.Field(default_factory=dict)
    """These are the tables, by name. Only the tables and columns that the spec uses are read."""
    samples: Samples | None = None
    """This says what the samples are. Without it, each entity is one sample with its whole history."""
    include_cutoff: bool = False
    """If true, a sample also sees the rows that became known exactly at its cut-off."""
    inputs_until: Moment | None = None
    """No input sees a row that became known after this time, however late its cut-off is. Labels do."""
    fit_split: str | Annotated[tuple[str, ...], pydantic.Field(min_length=1)] | None = None
    """Encoders are fitted only on what the samples of this split, or these splits, can see.

    It is required where the samples have a `split`.
    """
    encoders: dict[str, AnyEncoding] = pydantic.Field(default_factory=dict)
    """These encodings are each fitted once, and shared by all fields that name them as their `encoder`."""
    id_spaces: dict[str, SharedIds] = pydantic.Field(default_factory=dict)
    """These are numberings of ids, which inputs and targets share by naming one as their `id_space`."""
    inputs: Annotated[dict[str, AnyInput], pydantic.Field(min_length=1)]
    """These are what the model reads. Each name becomes a key of `batch.inputs`."""
    targets: dict[str, AnyTarget] = pydantic.Field(default_factory=dict)
    """These are what the model predicts. Each name becomes a key of `batch.targets`, and may not be an input's."""
    pinned: dict[str, str] = pydantic.Field(default_factory=dict, repr=False)
    """This holds the fitted encoders that no other key can express.

    `Fitted.pinned_spec` writes it, and an edited value is refused.
    """

    @classmethod
    def load(cls, source: "str | os.PathLike[str] | Mapping[str, Any] | Spec") -> "Spec":
        """Read a YAML or JSON file, whose paths are relative to it, or check a dict."""
        if isinstance(source, str | os.PathLike):
            return cls._load_file(_expand_home(source))
        if not isinstance(source, Mapping | Spec):
            raise EventbatchError(
                f"a spec is a mapping with `tables` and `inputs`, or a file's path, not {type(source).__name__}."
            )
        limits.check_size(source)
        # A `Spec` is checked again too, since its dicts may have been changed in place.
        with plain_errors():
            return cls.model_validate(source)

    @classmethod
    def _load_file(cls, file: Path) -> "Spec":
        with at(str(file)):
            content = files.read(file)
            if not isinstance(content, Mapping):
                raise EventbatchError("a spec is a mapping with `tables` and `inputs`, and this file holds none.")
        folder = file.absolute().parent
        return with_paths(cls.load(content), lambda path: folder / _expand_home(path))

    def __repr__(self) -> str:
        """`to_dict()` has the details."""
        return f"Spec(tables={list(self.tables)}, inputs={list(self.inputs)}, targets={list(self.targets)})"

    __str__ = __repr__

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write YAML, or JSON if the name ends in `.json`. Paths are written relative to the file."""
        file = _expand_home(path)
        folder = file.parent.resolve()

        def relative_to_file(source: Path) -> Path:
            return Path(os.path.relpath(source.resolve(), folder))

        with at(str(file)):
            files.write(file, with_paths(self, relative_to_file).to_dict())

    def to_dict(self) -> dict[str, Any]:
        """Return the spec as plain data, with defaults left out."""
        return self.model_dump(mode="json", exclude_defaults=True)

    @property
    def fingerprint(self) -> str:
        """This is a hash of the whole spec, apart from its paths."""
        return fingerprint(without_paths(self).to_dict())

    @pydantic.field_validator("fit_split", mode="wrap")
    @classmethod
    def _check_fit_split(cls, names: object, validate: pydantic.ValidatorFunctionWrapHandler) -> object:
        """A union would report a fault once for each of its members."""
        try:
            return validate(names)
        except pydantic.ValidationError:
            raise ValueError(f"expected a split's name, or a list of some, got {names!r:.60}.") from None

    @pydantic.field_validator("samples")
    @classmethod
    def _complete_samples(cls, samples: Samples | None, info: pydantic.ValidationInfo) -> Samples | None:
        """Give samples that are made from a table that table's path, entity, time and links."""
        # pydantic leaves out `tables` if they have an error of their own.
        if samples is None or "tables" not in info.data:
            return samples
        return samples.among(info.data["tables"])

    @pydantic.model_validator(mode="after")
    def _check(self) -> Self:
        check_spec(resolve(self), list(walk(self)))
        return self


def resolve(spec: Spec) -> ResolvedSpec:
    """Work out what follows from a spec. Nothing is cached between calls, so call this once and pass the result on."""
    return ResolvedSpec(
        tables=spec.tables,
        samples=spec.samples,
        include_cutoff=spec.include_cutoff,
        inputs_until=spec.inputs_until,
        fit_splits=(spec.fit_split,) if isinstance(spec.fit_split, str) else spec.fit_split or (),
        encoders=spec.encoders,
        id_space_roles={name: space.roles for name, space in spec.id_spaces.items()},
        inputs=spec.inputs,
        targets=spec.targets,
        pinned=spec.pinned,
    )


def with_paths(spec: Spec, change: Callable[[Path], Path] | None) -> Spec:
    """Return a copy of the spec in which `change` was applied to every path. None removes the paths."""

    def change_path(options: Options) -> Options:
        if isinstance(options, FileOptions | Text):
            return options.with_path(change)
        return options

    return rewritten(spec, change_path)


def without_paths(spec: Spec) -> Spec:
    """Return a copy of the spec with no paths and no `storage_options`."""
    return with_paths(spec, None)
