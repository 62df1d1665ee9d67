"""The whole spec, and the checks that span its parts."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Self

import pydantic

from eventbatch.errors import EventbatchError, at, choices
from eventbatch.inputs import AnyInput
from eventbatch.options import Options, fingerprint, plain_errors, refusal
from eventbatch.read.options import Samples, Table
from eventbatch.spec import files
from eventbatch.store.database import SAMPLES
from eventbatch.store.fields import Field
from eventbatch.targets import AnyTarget
from eventbatch.targets.base import TokenTarget


def _at_home(path: str | os.PathLike[str]) -> Path:
    """Expand `~`. An unknown user's is left as it is, to be reported as a missing file."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


class Spec(Options):
    """Which tables there are, what a sample is, and which tensors each batch holds."""

    tables: dict[str, Table] = pydantic.Field(default_factory=dict)
    samples: Samples | None = None
    """With none, each entity is one sample with its whole history."""
    include_cutoff: bool = False
    fit_split: str | None = None
    inputs: Annotated[dict[str, AnyInput], pydantic.Field(min_length=1)]
    targets: dict[str, AnyTarget] = pydantic.Field(default_factory=dict)

    @classmethod
    def load(cls, source: "str | os.PathLike[str] | Mapping[str, Any] | Spec") -> "Spec":
        """Read a YAML or JSON file, whose paths are relative to it, or check a dict."""
        if not isinstance(source, str | os.PathLike):
            if not isinstance(source, Mapping | Spec):
                raise EventbatchError(f"a spec is a mapping with `tables` and `inputs`, not {source!r:.60}.")
            with plain_errors():
                return cls.model_validate(source)
        path = _at_home(source)
        with at(str(path)):
            content = files.read(path)
            if not isinstance(content, Mapping):
                raise EventbatchError("a spec is a mapping with `tables` and `inputs`, and this file holds none.")
        spec, folder = cls.load(content), path.absolute().parent
        return spec._with_paths(lambda path: folder / _at_home(path))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write YAML, or JSON if the name ends in `.json`. Paths are written relative to the file."""
        target = Path(path)
        folder = target.parent.resolve()
        with at(str(target)):
            files.write(target, self._with_paths(lambda path: Path(os.path.relpath(path.resolve(), folder))).to_dict())

    def to_dict(self) -> dict[str, Any]:
        """Return the spec as plain data, with defaults left out."""
        return self.model_dump(mode="json", exclude_defaults=True)

    @property
    def fingerprint(self) -> str:
        """A hash of everything but the paths."""
        return fingerprint(self._with_paths(None).to_dict())

    @property
    def counts_ticks(self) -> bool:
        """Whether the clock is no date."""
        return any(rows and rows.time_unit == "ticks" for rows in (self.samples, *self.tables.values()))

    def fields(self) -> dict[str, list[Field]]:
        """List the fields of each input and target."""
        return {name: part.fields(name) for parts in (self.inputs, self.targets) for name, part in parts.items()}

    def _with_paths(self, change: Callable[[Path], Path] | None) -> "Spec":
        tables = {name: table.with_path(change) for name, table in self.tables.items()}
        return self.model_copy(update={"tables": tables, "samples": self.samples and self.samples.with_path(change)})

    @pydantic.model_validator(mode="after")
    def _check_tables(self) -> Self:
        for name, part in self.inputs.items():
            for section, names in (("events", list(part.events)), ("entity", part.keyed_tables())):
                for table in names:
                    place = f"inputs.{name}.{section}.{table}"
                    if table not in self.tables:
                        raise refusal(place, f"there is no such table {choices(table, self.tables)}")
                    if (self.tables[table].time is None) != (section == "entity"):
                        raise refusal(place, "`events` takes tables with a `time`, and `entity` those with a `key`.")
        timed = {f"tables.{name}": table for name, table in self.tables.items()} | {"samples": self.samples}
        ticks = {rows.time_unit == "ticks": place for place, rows in timed.items() if rows and rows.time}
        if len(ticks) > 1:
            raise refusal(
                f"{ticks[False]}.time", f"holds dates, but {ticks[True]} counts ticks. Use `ticks` for all or for none."
            )
        return self

    @pydantic.model_validator(mode="after")
    def _check_targets(self) -> Self:
        taken: dict[str, str] = {}
        for name, target in self.targets.items():
            if name in self.inputs:
                raise refusal(f"targets.{name}", "an input has this name too. Rename one of them.")
            if isinstance(target, TokenTarget):
                place, usable = f"targets.{name}.input", [n for n, part in self.inputs.items() if part.takes_objective]
                if target.input not in usable:
                    raise refusal(place, f"{target.input!r} is no input of tokens {choices(target.input, usable)}")
                if taken.setdefault(target.input, name) != name:
                    raise refusal(
                        place, f"{taken[target.input]!r} changes this input already. Give each its own input."
                    )
        return self

    @pydantic.model_validator(mode="after")
    def _check_samples(self) -> Self:
        has_splits = self.samples is not None and self.samples.split is not None
        if has_splits and self.fit_split is None:
            raise refusal("fit_split", "the samples have splits. Name the one to fit on, as in `fit_split: train`.")
        if self.fit_split is not None and not has_splits:
            raise refusal("fit_split", "the samples have no `split` column. Name one there, or remove this key.")
        used = [(name, o) for name, fields in self.fields().items() for f in fields for o in f.origins]
        of_samples = [(name, origin) for name, origin in used if origin.table is SAMPLES]
        labels = {origin.column for name, origin in of_samples if name in self.targets}
        for name, origin in of_samples:
            if self.samples is None:
                raise refusal(origin.place, "reads the samples table, but the spec has no `samples`. Add them.")
            if name in self.inputs and origin.column in labels:
                raise refusal(origin.place, f"{origin.column!r} is a label, and as an input it would leak. Remove it.")
        return self
