"""Trace formats, and their registry."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Literal, Self, TypeVar

import numpy as np
import pydantic

from eventbatch.errors import EventbatchError, choices
from eventbatch.options import Count, option_error
from eventbatch.read.names import folded
from eventbatch.read.options import SourceOptions
from eventbatch.traces.blocks import Blocks
from eventbatch.traces.table import TraceTable


class Format(SourceOptions):
    """This is the `minimal` format of a trace, and the base class of the others. Its keys are options of `open`."""

    time: str = "timestamp"
    """This column holds the time at which each request arrived."""
    time_unit: Literal["s", "ms", "us", "ns"] | None = "s"
    """A `time` column of numbers counts this unit."""
    input_tokens: str = "input_length"
    """This column holds the number of tokens in each prompt."""
    output_tokens: str = "output_length"
    """This column holds the number of tokens in each response."""
    block_ids: str | None = None
    """This column lists the ids of each prompt's prefix blocks. Without it, prompts share nothing."""
    block_size: Count | None = None
    """Each of the `block_ids` stands for this many tokens."""

    marks: ClassVar[tuple[str, ...]] = ()
    """Further columns that the file must have."""

    @pydantic.model_validator(mode="before")
    @classmethod
    def _drop_unit_for_text(cls, data: Any) -> Any:
        is_text = isinstance(data, Mapping) and (data.get("time_format") or data.get("timezone"))
        return {"time_unit": None, **data} if is_text else data

    @pydantic.model_validator(mode="after")
    def _check_blocks(self) -> Self:
        if self.block_ids and not self.block_size:
            raise option_error("block_size", "say how many tokens each of the `block_ids` stands for.")
        if not self.block_ids and self.block_size and "block_size" in self.model_fields_set:
            raise option_error("block_size", "applies only with `block_ids`. Name that column, or remove this key.")
        return self

    def columns(self) -> list[str]:
        """Return the names of the columns to read."""
        named = (self.time, self.input_tokens, self.output_tokens, self.block_ids, *self.marks)
        return list(dict.fromkeys(name for name in named if name is not None))

    def check(self, table: TraceTable) -> None:
        """Raise an error for bad rows, by calling `table.refuse`. Times and counts have been checked already."""

    def blocks(self, table: TraceTable, lengths: np.ndarray) -> Blocks:
        """Say which blocks each prompt is made of, in the file's order. `lengths` are the prompts' token counts."""
        if self.block_ids and self.block_size:
            return Blocks(*table.id_lists(self.block_ids), self.block_size)
        return Blocks.unshared(lengths)


_Format = TypeVar("_Format", bound=type[Format])

_FORMATS: dict[str, type[Format]] = {"minimal": Format}


def register(name: str) -> Callable[[_Format], _Format]:
    """Return a class decorator that makes a `Format` known to `open`, by name and by its columns."""

    def add(cls: _Format) -> _Format:
        if name == "auto" or _FORMATS.setdefault(name, cls) is not cls:
            raise EventbatchError(f"the trace format {name!r} is taken. Pick another name.")
        return cls

    return add


@register("mooncake")
class Mooncake(Format):
    time_unit: Literal["s", "ms", "us", "ns"] | None = "ms"
    block_ids: str | None = "hash_ids"
    block_size: Count | None = 512


@register("bailian")
class Bailian(Format):
    block_ids: str | None = "hash_ids"
    block_size: Count | None = 16

    marks = ("chat_id", "parent_chat_id")


@register("azure")
class Azure(Format):
    time: str = "TIMESTAMP"
    time_unit: Literal["s", "ms", "us", "ns"] | None = None
    input_tokens: str = "ContextTokens"
    output_tokens: str = "GeneratedTokens"


@register("burstgpt")
class BurstGpt(Format):
    time: str = "Timestamp"
    input_tokens: str = "Request tokens"
    output_tokens: str = "Response tokens"


def format_named(name: str) -> type[Format]:
    if name not in list(_FORMATS):
        raise EventbatchError(f"format: unknown format {name!r} {choices(name, ['auto', *_FORMATS])}")
    return _FORMATS[name]


def has_doubtful_unit(form: Format) -> bool:
    """Say whether the unit of time is only a default, for a column that other formats count in another unit."""
    if "time_unit" in form.model_fields_set:
        return False
    usual = type(form).model_construct()
    others = [kind.model_construct() for kind in _FORMATS.values()]
    return any(other.time == usual.time and other.time_unit != usual.time_unit for other in others)


def recognise(names: Sequence[str]) -> str:
    """Pick the format that has the most of its columns among `names`, then lacks the fewest, then came first.

    It may lack some, which is then reported: falling back to a simpler format could misread the unit of time.

    >>> recognise(["timestamp", "input_length", "hash_ids"])
    'mooncake'
    """
    known = set(map(folded, names))

    def fit(name: str) -> tuple[int, int]:
        wanted = _FORMATS[name].model_construct().columns()
        found = sum(folded(column) in known for column in wanted)
        return found, found - len(wanted)

    return max(_FORMATS, key=fit)
