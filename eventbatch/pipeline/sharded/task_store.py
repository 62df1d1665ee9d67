"""Where tasks leave their results: entries of the cache, in its folder or at its remote."""

import contextlib
import tempfile
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from eventbatch._version import __version__
from eventbatch.errors import EventbatchError
from eventbatch.storage import Cache, Saved, atomic, content_hash, folders
from eventbatch.storage.cache import CacheWarning
from eventbatch.storage.manifest import FORMAT, DamageError
from eventbatch.storage.remote import RemoteEntry

_ARRAY_FILE = "arrays-0.safetensors"


FIRST_RELEASE = "0.1.0"
"""Stands for the release in fingerprints, which must not change when the release does."""


def entry_name(kind: str, *configuration: object) -> str:
    """Name an entry of the cache. `configuration` must decide its content entirely, so that any run may use it."""
    return _hashed_name(FORMAT, __version__, kind, configuration)


def lasting_name(kind: str, *configuration: object) -> str:
    """Return the name that the first release gave to an entry, for use in a fingerprint."""
    return _hashed_name(1, FIRST_RELEASE, kind, configuration)


def _hashed_name(format_number: int, release: str, kind: str, configuration: tuple[object, ...]) -> str:
    return f"{kind}-{content_hash([format_number, release, kind, list(configuration)])[:32]}"


def _kind(name: str) -> str:
    return name.rpartition("-")[0]


@dataclass(frozen=True)
class TaskStore:
    cache: Cache
    folder: Path
    is_worker: bool = False
    """A cluster's worker keeps nothing on its own disk where a remote is shared."""

    @classmethod
    def of(cls, cache: Cache | None) -> "TaskStore":
        if cache is None or cache.folder is None or not cache.save:
            raise EventbatchError(
                "`memory_limit` and `client` keep the data on disk, so they need a folder to save in. Give `cache`."
            )
        return cls(cache, cache.folder.expanduser().absolute())

    def for_workers(self) -> "TaskStore":
        return replace(self, is_worker=self.cache.upload)

    def _remote(self, name: str) -> RemoteEntry | None:
        cache = self.cache
        is_used = cache.remote and (cache.download or cache.upload)
        return RemoteEntry(cache.remote or "", name, cache.storage_options) if is_used else None

    @contextlib.contextmanager
    def _new_folder(self, name: str) -> Iterator[Path]:
        """Give a folder to write an entry in. Arrays that were mapped from it outlive its move or removal."""
        if self.is_worker:
            with tempfile.TemporaryDirectory() as temporary:
                yield Path(temporary)
        else:
            with atomic.atomic_folder(self.folder / name, named_by_us=True) as folder:
                yield folder

    def _upload_target(self, name: str) -> RemoteEntry | None:
        return self._remote(name) if self.cache.upload else None

    def put(self, name: str, tree: Any, summary: Any = None) -> None:
        with self._new_folder(name) as folder:
            folders.write_files(folder, Saved(_kind(name), tree, summary=summary))
            remote = self._upload_target(name)
            if remote:
                remote.upload(folder)

    def get(self, name: str) -> Any:
        """Check an entry and map it."""
        remote = self._remote(name)
        if not self.is_worker:
            try:
                return folders.load(self.folder / name, _kind(name)).tree
            except DamageError:
                if not (remote and remote.exists()):
                    raise
        assert remote
        with self._new_folder(name) as folder:
            remote.download(folder)
            return folders.load(folder, _kind(name), origin=remote.shown).tree

    def get_part(self, name: str, choose: Callable[[Any], Any]) -> Any:
        """Map only the part of an entry that `choose` picks. Nothing else is downloaded, and no download is kept."""
        remote = self._remote(name)
        if remote is None or (not self.is_worker and (self.folder / name).exists()):
            return folders.load_part(self.folder / name, choose)
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            return folders.load_part(folder, choose, partial(remote.download_file, folder=folder), remote.shown)

    def find(self, name: str) -> Any | None:
        """Return an entry that an earlier run left, if it is sound and the cache allows its use."""
        remote = self._remote(name) if self.cache.download else None
        is_here = self.cache.load and not self.is_worker and (self.folder / name).exists()
        try:
            return self.get(name) if is_here or (remote and remote.exists()) else None
        except DamageError as error:
            warnings.warn(f"Passing over a damaged entry of the cache: {error}", CacheWarning, stacklevel=2)
            return None

    def has(self, name: str) -> bool:
        """Like `find`, but an entry at the remote stays there."""
        remote = self._upload_target(name)
        if remote:
            return remote.is_complete()
        return self.find(name) is not None

    def read_range(self, name: str, start: int, stop: int) -> bytes:
        """Read bytes of an entry that is one array, counted back from its end. The caller checks them."""
        path, remote = self.folder / name / _ARRAY_FILE, self._remote(name)
        if remote and (self.is_worker or not path.exists()):
            return remote.read_range(_ARRAY_FILE, start, stop)
        try:
            with path.open("rb") as file:
                file.seek(start, 2)
                return file.read(stop - start)
        except OSError as error:
            raise DamageError(
                f"cannot read {path} ({error.strerror}). Every worker must see the cache's folder at this path, or "
                "else the cache needs a `remote` and `upload=True`."
            ) from error

    def remove(self, name: str) -> None:
        if (self.folder / name).exists():
            atomic.remove_entry(self.folder / name)
        remote = self._upload_target(name)
        if remote:
            remote.remove()

    def on_disk(self, tree: Any) -> Any:
        """Move a tree's arrays out of memory, into files that last as long as they do."""
        parent = Path(tempfile.gettempdir()) if self.is_worker else self.folder
        with atomic.scratch_beside(parent / "parked") as folder:
            folder.mkdir()
            folders.write_files(folder, Saved("parked", tree))
            return folders.load(folder, "parked").tree
