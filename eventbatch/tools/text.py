"""Show users' text as text, and gather warnings, which may quote it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager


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
