"""Errors that say which file, or which value, they are about."""

import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from eventbatch.errors import EventbatchError, at

_DAMAGE = (OSError, EOFError, UnicodeError, pa.ArrowException, zipfile.BadZipFile, zlib.error, lzma.LZMAError)


class BadValueError(EventbatchError):
    """Keeps the value, so that the file which holds it can be found. Later stages add its table and column."""

    def __init__(self, message: str, value: object = None, origin: tuple[str | None, str] | None = None) -> None:
        super().__init__(message)
        self.value, self.origin = value, origin


@contextmanager
def reading(label: str) -> Iterator[None]:
    """Put `label` in front of errors, and turn the libraries' errors for a damaged file into ours."""
    with at(label):
        try:
            yield
        except MemoryError as error:
            raise EventbatchError("does not fit in memory, or is damaged. Name fewer columns, or split it.") from error
        except NotImplementedError as error:
            raise EventbatchError(
                f"uses something that Arrow cannot read ({error}). Write it again with the usual types and codecs, "
                "or read it with the library that wrote it, and pass the frame."
            ) from error
        except _DAMAGE as error:
            raise EventbatchError(f"cannot be read ({error}). If it is cut short or damaged, replace it.") from error
