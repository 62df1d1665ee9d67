"""Long loops say how far they are. Nothing is shown unless a command asks for it."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Progress

_Item = TypeVar("_Item")
_bars: "ContextVar[Progress | None]" = ContextVar("bars", default=None)


def bars_on(console: "Console") -> "Progress":
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    task = TextColumn("{task.description}", markup=False)
    return Progress(task, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), console=console)


@contextmanager
def shown_on(bars: "Progress | None") -> Iterator[None]:
    """None hides the loops of one part of a longer task."""
    token = _bars.set(bars)
    try:
        with bars or nullcontext():
            yield
    finally:
        _bars.reset(token)


def tracked(items: Collection[_Item], task: str) -> Iterable[_Item]:
    bars = _bars.get()
    return bars.track(items, description=task) if bars and len(items) else items
