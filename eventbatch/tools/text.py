"""Show users' text as text, and write what a tool makes."""

import logging
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from eventbatch.errors import EventbatchError


def visible(value: object, longest: int | None = None) -> str:
    r"""Spell out whatever would steer a terminal, break a line or turn text around.

    >>> visible("caf\xe9\x1b[2J\n"), visible("abcdef", 4)
    ('café\\x1b[2J\\n', 'abc…')
    """
    text = str(value)
    if longest and len(text) > longest:
        text = f"{text[: longest - 1]}…"
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def visible_lines(value: object) -> str:
    return "\n".join(map(visible, str(value).split("\n")))


class _Collector(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in self.messages:
            self.messages.append(message)


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """Gather the distinct warnings in place of logging them: a tool may read the same table several times."""
    log, collector = logging.getLogger("eventbatch"), _Collector()
    propagates, log.propagate = log.propagate, False
    log.addHandler(collector)
    try:
        yield collector.messages
    finally:
        log.removeHandler(collector)
        log.propagate = propagates


@contextmanager
def printed_warnings() -> Iterator[None]:
    """Print each distinct warning once the block ends, even if that is by a refusal which they may explain."""
    with collected_warnings() as warnings:
        try:
            yield
        finally:
            for warning in warnings:
                print(f"warning: {visible(warning)}", file=sys.stderr)


def write_whole(path: Path, text: str) -> None:
    try:
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder, path.name)
            draft.write_text(text, encoding="utf-8")
            draft.replace(path)
    except OSError as error:
        raise EventbatchError(f"cannot write {path} ({error.strerror}). Check the folder.") from error
