"""The base class of datasets that code generates: cached, saved and filtered as prepared ones are."""

import functools
import os
import secrets
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
import pyarrow as pa
import pydantic

from eventbatch import storage
from eventbatch.errors import EventbatchError, at, position_among
from eventbatch.options import Natural, Options, plain_errors

_Function = TypeVar("_Function", bound=Callable[..., Any])
_KIND = "generated dataset"


class Generated:
    """A dataset that its configuration decides. Give a subclass a `Config` and `generate`.

    `data` is a list, a NumPy array, an Arrow array or table, or a dict of those that have one length. For other
    data that can be saved, override `__len__`, `item` and `take`.
    """

    class Config(Options):
        """This holds all that decides the data. A subclass adds its own fields."""

        model_config = pydantic.ConfigDict(ser_json_inf_nan="constants")

        name: str
        """This names the dataset, and starts the name of its entry in a cache."""
        seed: Natural | None = 0
        """All that is random comes from this seed. For None, one is drawn and recorded here."""
        filters: tuple[storage.FilterRecord, ...] = ()
        """These filters are applied in order, after the data is generated."""

        def model_post_init(self, _: Any, /) -> None:
            if self.seed is None:
                # Every library takes a seed of 32 bits.
                object.__setattr__(self, "seed", secrets.randbits(32))
                self.model_fields_set.add("seed")

    _filters: ClassVar[storage.Filters] = storage.Filters()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        parents = [base for base in cls.__bases__ if issubclass(base, Generated)]
        cls._filters = storage.Filters([parent._filters for parent in parents])  # noqa: SLF001

    def __init__(self, config: Any, data: Any) -> None:
        self.config = config
        """This is the configuration, with a record of each filter that was applied."""
        self.data = data
        """This is what `generate` returned, less the items that filters removed."""

    @classmethod
    def generate(cls, config: Any) -> Any:
        """Return the data, before any filter. All that is random must come from `config.seed`."""
        raise EventbatchError(f"{cls.__name__} cannot generate its data. Give it a class method `generate(config)`.")

    @classmethod
    def download(cls, config: Any) -> Any:
        """Return what `generate` would, from elsewhere, or None to have it generated."""
        return None

    @classmethod
    def from_config(
        cls, config: Config | Mapping[str, Any], *, cache: storage.Cache | str | os.PathLike[str] | None = None
    ) -> Self:
        """Load, download or generate the dataset, with the filters that `config` records."""
        checked = cls._checked(config)
        records = cls._filters.check(checked.filters)
        plain = checked.model_copy(update={"filters": ()})

        def finish(data: Any) -> Any:
            dataset = cls(plain, data)
            # Data with no length raises an error now, before it is saved.
            len(dataset)
            return cls._filters.replay(dataset, records)

        def download() -> Any:
            data = cls.download(plain)
            return None if data is None else finish(data)

        recipe = storage.Recipe(
            name=checked.name,
            kind=_KIND,
            configuration=cls._configuration(plain.model_copy(update={"filters": records})),
            build=lambda: finish(cls.generate(plain)),
            download=download,
            pack=cls._pack,
            unpack=cls._unpack,
        )
        return storage.Cache.of(cache).get(recipe)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the data and its configuration to a folder."""
        storage.save(folder, self._pack())

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Self:
        """Check every file of a folder that `save` wrote, and open it."""
        saved = storage.load(folder, _KIND)
        with at(str(folder)):
            return cls._unpack(saved)

    @classmethod
    def register_filter(cls, function: _Function) -> _Function:
        """Decorate `function(dataset, ...)`, which returns a boolean for each item or the positions to keep."""
        return cls._filters.register(function)

    @property
    def filter_by(self) -> storage.FilterBy[Self]:
        """This has a method for each filter. Each gives a new dataset."""
        return storage.FilterBy(self._filters, self)

    @functools.cached_property
    def data_hash(self) -> str:
        """This is a hash of the data's content."""
        return storage.content_hash(self.data)

    def summary(self) -> dict[str, Any]:
        """Return the length, the configuration and `data_hash`, as plain data."""
        return {"length": len(self), **self.config.model_dump(mode="json"), "data_hash": self.data_hash}

    def __len__(self) -> int:
        """Return the number of items."""
        with at(type(self).__name__):
            return _length(self.data)

    def item(self, position: int) -> Any:
        """Return the item at a position from 0 that is known to exist."""
        return _item(self.data, position)

    def take(self, positions: np.ndarray) -> Any:
        """Return the data of the items at these rising positions."""
        return _take(self.data, positions)

    def __getitem__(self, index: int | slice) -> Any:
        """Return the item at an index, or a list of the items in a slice."""
        if isinstance(index, slice):
            return [self.item(position) for position in range(len(self))[index]]
        return self.item(position_among(len(self), index, "item"))

    def __iter__(self) -> Iterator[Any]:
        """Iterate over the items in order."""
        return map(self.item, range(len(self)))

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self):,} items: {self.config}>"

    def _filtered(self, positions: np.ndarray, record: storage.FilterRecord) -> Self:
        return type(self)(
            self.config.model_copy(update={"filters": (*self.config.filters, record)}), self.take(positions)
        )

    @classmethod
    def _checked(cls, config: object) -> Config:
        with at(f"{cls.__name__}.Config"), plain_errors():
            return cls.Config.model_validate(config)

    @classmethod
    def _configuration(cls, config: Config) -> dict[str, Any]:
        return {"class": cls.__name__, "config": config.model_dump(mode="json")}

    def _pack(self) -> storage.Saved:
        configuration = self._configuration(self.config)
        return storage.Saved(_KIND, self.data, configuration, {"data": self.data_hash}, {"length": len(self)})

    @classmethod
    def _unpack(cls, saved: storage.Saved) -> Self:
        name = saved.configuration["class"]
        if name != cls.__name__:
            raise EventbatchError(f"it was saved by the class {name}, not {cls.__name__}. Load it with that class.")
        return cls(cls._checked(saved.configuration["config"]), saved.tree)


@Generated.register_filter
def first(dataset: Generated, n: int) -> range:
    """Keep the first `n` items."""
    if isinstance(n, bool) or not isinstance(n, int) or n < 0:
        raise EventbatchError(f"`n` is a whole number from 0, not {n!r}.")
    return range(min(n, len(dataset)))


def _length(data: Any) -> int:
    if isinstance(data, list | tuple | pa.Array | pa.ChunkedArray | pa.Table) or (
        isinstance(data, np.ndarray) and data.ndim
    ):
        return len(data)
    if not isinstance(data, Mapping):
        raise EventbatchError(f"its data holds a {type(data).__name__}. Use lists, arrays, tables or a dict of them.")
    lengths = {key: _length(column) for key, column in data.items()}
    if len(set(lengths.values())) > 1:
        raise EventbatchError(f"its columns' lengths differ: {lengths}. Override `__len__`, `item` and `take`.")
    return max(lengths.values(), default=0)


def _item(data: Any, position: int) -> Any:
    if isinstance(data, Mapping):
        return {key: _item(column, position) for key, column in data.items()}
    if isinstance(data, pa.Table):
        return data.slice(position, 1).to_pylist()[0]
    return data[position].as_py() if isinstance(data, pa.Array | pa.ChunkedArray) else data[position]


def _take(data: Any, positions: np.ndarray) -> Any:
    if isinstance(data, Mapping):
        return {key: _take(column, positions) for key, column in data.items()}
    if isinstance(data, list | tuple):
        return [data[position] for position in positions]
    return data[positions] if isinstance(data, np.ndarray) else data.take(positions)
