"""How commands print and write.

Names and values come from users' files, and may hold characters that control a terminal. So commands print only
through this module, where all text passes through `visible_lines`.
"""

import logging
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console, ConsoleOptions, RenderableType
from rich.segment import Segment

from eventbatch.errors import EventbatchError
from eventbatch.preview.text import collected_warnings, visible, visible_lines


def say(message: object, *, end: str = "\n", to_stderr: bool = False) -> None:
    """Print a message. Control characters are spelled out, and so are those that the stream cannot encode."""
    stream = sys.stderr if to_stderr else sys.stdout
    encoding = getattr(stream, "encoding", None) or "utf-8"
    text = visible_lines(message).encode(encoding, "backslashreplace").decode(encoding)
    print(text, end=end, file=stream)


class SafeConsole(Console):
    """For tables and progress bars. It reads no text as markup, and spells out control characters as `say` does."""

    def __init__(self, *, stderr: bool = False) -> None:
        super().__init__(stderr=stderr, markup=False, emoji=False, highlight=False)

    def render(self, renderable: RenderableType, options: ConsoleOptions | None = None) -> Iterable[Segment]:
        for segment in super().render(renderable, options):
            # A control segment is Rich's own, and moves the cursor.
            yield segment if segment.control else Segment(visible_lines(segment.text), segment.style)


def _warn(message: object, *_: object) -> None:
    """Print a warning on one line. As `warnings.showwarning`, this is also given the place in our code."""
    say(f"warning: {visible(message)}", to_stderr=True)


class _LogPrinter(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            _warn(self.format(record))
        else:
            say(visible(self.format(record)), to_stderr=True)


@contextmanager
def printed_logs() -> Iterator[None]:
    """Print log records and Python's warnings as they come, whichever library they are from."""
    printer = _LogPrinter()
    logging.root.addHandler(printer)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _warn  # type: ignore[assignment]
            yield
    finally:
        logging.root.removeHandler(printer)


@contextmanager
def printed_warnings() -> Iterator[None]:
    """Print each distinct warning once the block ends, even if that is with an error that they may explain."""
    with collected_warnings() as collected:
        try:
            yield
        finally:
            for warning in collected:
                _warn(warning)


def write_whole(path: Path, text: str) -> None:
    from eventbatch.storage.atomic import atomic_file

    try:
        with atomic_file(path) as temporary:
            temporary.write_text(text, encoding="utf-8")
    except OSError as error:
        raise EventbatchError(f"cannot write {path} ({error.strerror}). Check the folder.") from error
