"""What every kind of configured loader shares."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, Self

import pydantic

from eventbatch.options import Natural, Options, option_error


class LoaderOptions(Options):
    """The options of every kind. A kind adds its own in a subclass."""

    kind: str
    """This names the kind of loader: `device`, `pytorch` or a registered one."""
    combine: Literal["zip", "chain", "mix"] = "zip"
    """`zip` gives a tuple with an item of each dataset, until one ends.

    `chain` gives all of each dataset in turn, and `mix` draws the dataset of each item.
    """
    mix_weights: tuple[Annotated[pydantic.FiniteFloat, pydantic.Field(gt=0)], ...] | None = None
    """Under `combine: mix`, each dataset is drawn in proportion to its weight."""
    max_samples: Annotated[Natural, pydantic.Field(ge=1)] | None = None
    """A pass has at most this many items, over all ranks."""

    @pydantic.model_validator(mode="after")
    def _check_weights(self) -> Self:
        if self.mix_weights is not None and self.combine != "mix":
            raise option_error("mix_weights", "applies only to `combine: mix`. Set that, or remove this key.")
        return self


@dataclass(frozen=True)
class Processing:
    """The user's functions that each item goes through, in order."""

    preprocessors: tuple[Callable[[Any], Any], ...]
    finalizer: Callable[[Any], Any] | None

    @property
    def is_empty(self) -> bool:
        return not self.preprocessors and self.finalizer is None

    def __call__(self, item: Any) -> Any:
        for preprocessor in self.preprocessors:
            item = preprocessor(item)
        return item if self.finalizer is None else self.finalizer(item)


def name_of(thing: object) -> str:
    return str(getattr(thing, "__name__", type(thing).__name__))


def _never_ends(dataset: object) -> bool:
    """An endless iterable cannot be told from a long one, so a dataset has to say so itself."""
    is_infinite = getattr(dataset, "is_infinite", None)
    if callable(is_infinite):
        return bool(is_infinite())
    return isinstance(dataset, itertools.count | itertools.cycle)


class ConfiguredLoader(ABC):
    """This is the base class of a kind of loader.

    A kind sets `options_type`, and implements `__iter__`, passing each item through `self.process`.
    """

    options_type: ClassVar[type[LoaderOptions]] = LoaderOptions
    """The configuration is checked against this subclass of `LoaderOptions`."""

    def __init__(self, options: LoaderOptions, datasets: Sequence[Any], process: Processing, seed: int) -> None:
        self.options = options
        """These are the checked options."""
        self.datasets = list(datasets)
        """These are the datasets that `create` was given."""
        self.process = process
        """This function runs the preprocessors and the finalizer on an item."""
        self.seed = seed
        """With the epoch, this decides all that is random."""

    @abstractmethod
    def __iter__(self) -> Iterator[Any]:
        """Yield the items of one pass."""

    @property
    def info(self) -> dict[str, Any]:
        """This is the configuration, as JSON data."""
        return {
            "config": self.options.model_dump(mode="json"),
            "datasets": [name_of(dataset) for dataset in self.datasets],
            "preprocessors": [name_of(preprocessor) for preprocessor in self.process.preprocessors],
            "finalizer": None if self.process.finalizer is None else name_of(self.process.finalizer),
            "seed": self.seed,
        }

    def is_infinite(self) -> bool:
        """Say whether a pass would never end. A dataset says that it is endless with `is_infinite()`."""
        endless = all if self.options.combine == "zip" else any
        return self.options.max_samples is None and endless(map(_never_ends, self.datasets))
