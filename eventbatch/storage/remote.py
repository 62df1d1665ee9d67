"""Copy a cache's entries from and to any file system that fsspec knows."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from eventbatch.errors import EventbatchError
from eventbatch.storage.folders import read_manifest
from eventbatch.storage.manifest import MANIFEST, DamageError


class RemoteEntry:
    def __init__(self, remote: str, name: str, storage_options: Mapping[str, Any]) -> None:
        import fsspec

        try:
            self._system, root = fsspec.core.url_to_fs(remote, **storage_options)
        except Exception as error:
            raise EventbatchError(f"remote: cannot open {_shown(remote)} ({error}). Check the URL.") from error
        self._path = f"{root.rstrip('/')}/{name}" if root else name
        # Other processes add and remove entries, so a listing that the file system remembers may be stale.
        self._system.invalidate_cache(self._path)
        self.shown = f"{_shown(remote)}/{name}"

    @contextmanager
    def _plain_errors(self, verb: str) -> Iterator[None]:
        try:
            yield
        except EventbatchError:
            raise
        except Exception as error:
            # Each file system raises its own client's exceptions.
            raise EventbatchError(f"cannot {verb} {self.shown} ({type(error).__name__}: {error}).") from error

    def exists(self) -> bool:
        """A plain web server knows files but no folders, so the manifest is asked for first."""
        with self._plain_errors("reach"):
            return bool(self._system.exists(f"{self._path}/{MANIFEST}") or self._system.exists(self._path))

    def is_complete(self) -> bool:
        """Say whether an upload has finished. One that was cut short has no manifest."""
        with self._plain_errors("reach"):
            try:
                # Unlike `exists`, this does not take a failed request for a missing file.
                self._system.cat_file(f"{self._path}/{MANIFEST}")
            except FileNotFoundError:
                return False
        return True

    def download(self, folder: Path) -> None:
        """Copy the entry into an empty folder. The caller checks it by loading it."""
        self.download_file(MANIFEST, folder)
        for name in read_manifest(folder, self.shown).files:
            self.download_file(name, folder)

    def download_file(self, name: str, folder: Path) -> None:
        with self._plain_errors("download"):
            try:
                self._system.get_file(f"{self._path}/{name}", str(folder / name))
            except FileNotFoundError:
                raise DamageError.of(f"{self.shown}/{name}", "is missing") from None

    def read_range(self, name: str, start: int, stop: int) -> bytes:
        """Read a part of a file. `start` and `stop` count back from its end."""
        with self._plain_errors("download"):
            return bytes(self._system.cat_file(f"{self._path}/{name}", start=start, end=stop or None))

    def remove(self) -> None:
        """The manifest goes first, so that half an entry never counts as complete."""
        with self._plain_errors("remove"):
            with suppress(FileNotFoundError):
                self._system.rm_file(f"{self._path}/{MANIFEST}")
            with suppress(FileNotFoundError):
                self._system.rm(self._path, recursive=True)

    def upload(self, folder: Path) -> None:
        """Object stores cannot rename a folder. The manifest goes last, so that half an entry never loads."""
        with self._plain_errors("upload"):
            self._system.makedirs(self._path, exist_ok=True)
            for name in (*read_manifest(folder).files, MANIFEST):
                self._system.put_file(str(folder / name), f"{self._path}/{name}")


def _shown(url: str) -> str:
    """Keep a password out of messages.

    >>> _shown("sftp://user:secret@host/cache/")
    'sftp://host/cache'
    """
    return re.sub(r"(?<=://)[^/]*@", "", url).rstrip("/")
