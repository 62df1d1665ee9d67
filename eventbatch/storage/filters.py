"""Recorded filters: each use is noted by name and arguments, so that it can be replayed on a rebuilt dataset."""

import copy
import datetime
import functools
import inspect
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np

from eventbatch.errors import EventbatchError, at, choices
from eventbatch.options import Options
from eventbatch.storage.comparing import differences

_NAMED = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


class FilterRecord(Options):
    """This records one use of a filter, so that it can be replayed."""

    name: str
    """This is the filter's name."""
    arguments: dict[str, Any] = {}  # noqa: RUF012 - pydantic copies defaults.
    """These are all of its arguments, with the defaults filled in."""


class Filterable(Protocol):
    def __len__(self) -> int: ...

    def _filtered(self, positions: np.ndarray, record: FilterRecord) -> Self:
        """Return a new dataset of the items at these rising positions, with `record` after its earlier ones."""


_Dataset = TypeVar("_Dataset", bound=Filterable)
_Function = TypeVar("_Function", bound=Callable[..., Any])


class UnknownFilterError(EventbatchError, AttributeError):
    """Also an `AttributeError`, so that `hasattr` works on `filter_by`."""


class Filters:
    """The filters of one class of dataset, beside those that it inherits."""

    def __init__(self, parents: Sequence["Filters"] = ()) -> None:
        self._parents = parents
        self._own: dict[str, Callable[..., Any]] = {}

    @property
    def functions(self) -> dict[str, Callable[..., Any]]:
        """All filters by name. As with methods, an earlier parent overrides a later one."""
        functions: dict[str, Callable[..., Any]] = {}
        for parent in reversed(self._parents):
            functions |= parent.functions
        return functions | self._own

    def register(self, function: _Function) -> _Function:
        """Make `function(dataset, ...)` a filter. It returns a boolean for each item, or the positions to keep."""
        name = getattr(function, "__name__", "")
        if not name.isidentifier() or name.startswith("_"):
            raise EventbatchError(f"a filter is known by its function's name, and {name!r} will not do. Rename it.")
        parameters = inspect.signature(function).parameters.values()
        if not parameters or any(parameter.kind not in _NAMED for parameter in parameters):
            raise EventbatchError(f"the filter {name!r} must take the dataset, and then named parameters only.")
        # A notebook that runs a cell again defines the same filter again.
        if _qualified_name(self._own.get(name, function)) != _qualified_name(function):
            raise EventbatchError(
                f"the filter {name!r} is taken by {_qualified_name(self._own[name])}. Pick another name."
            )
        self._own[name] = function
        return function

    def find(self, name: str) -> Callable[..., Any]:
        if name not in self.functions:
            raise UnknownFilterError(f"unknown filter {name!r} {choices(name, self.functions)} Register it first.")
        return self.functions[name]

    def record(self, name: str, /, *arguments: Any, **keywords: Any) -> FilterRecord:
        """Note a call with every parameter named and every default filled in."""
        signature = inspect.signature(self.find(name))
        with at(f"filter {name!r}"):
            try:
                bound = signature.bind(None, *arguments, **keywords)
            except TypeError as error:
                taken = ", ".join(list(signature.parameters)[1:]) or "nothing"
                raise EventbatchError(f"{error}. It takes: {taken}.") from None
            bound.apply_defaults()
            return FilterRecord(name=name, arguments=_as_json(dict(list(bound.arguments.items())[1:])))

    def check(self, records: Iterable[FilterRecord]) -> tuple[FilterRecord, ...]:
        """Return the records with their arguments in order, or raise if replaying one would give another record."""
        checked = []
        for record in records:
            again = self.record(record.name, **record.arguments)
            checked.append(again)
            given = {key: _as_json(record.arguments[key]) for key in again.arguments if key in record.arguments}
            lines = differences(given, again.arguments)
            if lines:
                raise EventbatchError(
                    f"replaying the filter {record.name!r} gives another record (the old against the new: "
                    f"{'; '.join(lines)}). Restore the filter's parameters, or list them all in the record."
                )
        return tuple(checked)

    def replay(self, dataset: _Dataset, records: Iterable[FilterRecord]) -> _Dataset:
        for record in self.check(records):
            function = self.find(record.name)
            with at(f"filter {record.name!r}"):
                # The function gets the recorded arguments the first time too, so that a replay does the same.
                positions = _positions(function(dataset, **copy.deepcopy(record.arguments)), len(dataset))
            # This method of `Filterable` has an underscore only to keep it from users.
            dataset = dataset._filtered(positions, record)  # noqa: SLF001
        return dataset


class FilterBy(Generic[_Dataset]):
    """`dataset.filter_by`: a method for each filter, which gives a new dataset."""

    def __init__(self, filters: Filters, dataset: _Dataset) -> None:
        self._filters, self._dataset = filters, dataset

    def __getattr__(self, name: str) -> Callable[..., _Dataset]:
        if name.startswith("_"):
            raise AttributeError(name)

        @functools.wraps(self._filters.find(name))
        def apply(*arguments: Any, **keywords: Any) -> _Dataset:
            return self._filters.replay(self._dataset, [self._filters.record(name, *arguments, **keywords)])

        return apply

    def __dir__(self) -> list[str]:
        return list(self._filters.functions)


def _qualified_name(function: Callable[..., Any]) -> str:
    return f"{function.__module__}.{function.__qualname__}"


def _as_json(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufUM":
        return _as_json((value.astype(str) if value.dtype.kind == "M" else value).tolist())
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, datetime.date):
        return value.isoformat()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, list | tuple):
        return [_as_json(item) for item in value]
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {key: _as_json(item) for key, item in value.items()}
    raise EventbatchError(f"{value!r:.80} cannot be recorded. Give numbers, text, dates, lists, or dicts by text.")


def _positions(chosen: object, count: int) -> np.ndarray:
    """Turn what a filter returned, booleans or positions, into ascending positions."""
    try:
        array = np.asarray(chosen)
    except (TypeError, ValueError):
        array = np.asarray(None)
    if array.dtype == bool and array.shape == (count,):
        return np.flatnonzero(array)
    if array.ndim == 1 and array.dtype != bool and (array.dtype.kind in "iu" or not array.size):
        positions = np.unique(array).astype(np.int64)
        if len(positions) == len(array) and np.all((positions >= 0) & (positions < count)):
            return positions
    raise EventbatchError(f"it must return {count:,} booleans, or distinct positions below that, not {chosen!r:.80}.")
