"""Give a warning only the first time, where the same work is done again and again, as for each request."""

import logging
from collections.abc import Hashable

_log = logging.getLogger("eventbatch")


class LogOnce:
    def __init__(self) -> None:
        self._subjects: set[Hashable] = set()

    def warning(self, subject: Hashable, message: str, *arguments: object) -> None:
        """Log a warning as `logging` does, unless there has been one about this `subject`."""
        if subject not in self._subjects:
            self._subjects.add(subject)
            _log.warning(message, *arguments)
