"""The cache: look in a local folder, then at a remote, then build, and then save."""

import contextlib
import dataclasses
import logging
import os
import re
import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, Self, TypeVar, cast

import pydantic

from eventbatch.errors import EventbatchError
from eventbatch.options import Options
from eventbatch.storage import atomic, folders
from eventbatch.storage.comparing import differences
from eventbatch.storage.folders import Saved
from eventbatch.storage.hashes import content_hash
from eventbatch.storage.manifest import FORMAT, DamageError
from eventbatch.storage.remote import RemoteEntry

_Value = TypeVar("_Value")
_ENTRY_NAME = re.compile(r"[\w-]+-[0-9a-f]{32}", re.ASCII)
_log = logging.getLogger("eventbatch")


class MismatchError(EventbatchError):
    """An entry that has the right name, but was made from another configuration."""


class CacheWarning(UserWarning):
    """A step of a cache failed, and the next was taken."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Recipe(Generic[_Value]):
    """What a cache must know of a value.

    `configuration` is plain data that decides the value entirely, and `name` makes the entry's name readable.
    `download` is a source of the caller's own, tried after the remote; it gives None if it has nothing.
    """

    name: str
    kind: str
    configuration: Any
    build: Callable[[], _Value]
    pack: Callable[[_Value], Saved]
    unpack: Callable[[Saved], _Value]
    download: Callable[[], _Value | None] = lambda: None

    @property
    def entry_name(self) -> str:
        readable = re.sub(r"\W+", "-", self.name, flags=re.ASCII)[:60].strip("-") or "data"
        return f"{readable}-{content_hash([FORMAT, self.kind, self.configuration])[:32]}"


def entries(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if _ENTRY_NAME.fullmatch(path.name) and path.is_dir())
    except OSError as error:
        raise EventbatchError(f"cannot list the cache {folder} ({error.strerror}). Check the path.") from error


def _path_as_text(value: object) -> object:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


class Cache(Options):
    """A cache says where to look for a prepared dataset, and which steps to take."""

    folder: Path | None = None
    """This folder is the local cache. Without it, nothing is kept."""
    remote: Annotated[str | None, pydantic.BeforeValidator(_path_as_text)] = None
    """This fsspec URL holds entries in the same way as `folder` does."""
    storage_options: dict[str, Any] = pydantic.Field(default={}, repr=False)
    """These options, such as credentials, are passed to the fsspec file system of `remote`."""
    load: bool = True
    """If true, the dataset is first looked for in `folder`."""
    download: bool = True
    """If true, it is then looked for at `remote`, and by a generated dataset's `download`."""
    build: bool = True
    """If true, a dataset that was not found is built."""
    save: bool = True
    """If true, what was downloaded or built is kept in `folder`."""
    upload: bool = False
    """If true, what was built is copied to `remote`."""
    on_mismatch: Literal["error", "warn"] = "error"
    """An entry that was made from another configuration is refused under `error`, and used with a warning under `warn`.
    """

    @pydantic.model_validator(mode="after")
    def _check_steps(self) -> Self:
        if not (self.load or self.download or self.build):
            raise ValueError("`load`, `download` and `build` are all off, so there is no way to get data. Turn one on.")
        if self.upload and not self.remote:
            raise ValueError("`upload` needs a `remote`. Give one.")
        if self.folder and re.match(r"\w\w+:/", str(self.folder)):
            raise ValueError("the cache's folder is a local path. Give a URL as `remote`.")
        return self

    @classmethod
    def of(cls, cache: "Cache | str | os.PathLike[str] | None") -> "Cache":
        """A folder stands for a cache with every step on."""
        return cache if isinstance(cache, Cache) else cls(folder=cast("Path | None", cache))

    def get(self, recipe: Recipe[_Value]) -> _Value:
        """Return the recipe's value. Of several processes that ask at once, one builds and the others wait."""
        name = recipe.entry_name
        entry = self.folder.expanduser() / name if self.folder else None
        saved = None
        # Damage is reported below, by the one process that mends it.
        with contextlib.suppress(DamageError):
            saved = self._load(recipe, entry)
            if saved:
                return recipe.unpack(saved)
        kept_at = entry if self.save else None
        lock = atomic.locked(kept_at.parent / ".locks" / name) if kept_at else contextlib.nullcontext()
        with lock:
            # Another process may have built the entry while this one waited.
            with _reported("Passing over a damaged entry of the cache"):
                saved = self._load(recipe, entry)
            saved = saved or self._download(recipe, kept_at)
            if saved is None:
                return self._make(recipe, kept_at)
        return recipe.unpack(saved)

    def _load(self, recipe: Recipe[Any], entry: Path | None) -> Saved | None:
        if not (self.load and entry and os.path.lexists(entry)):
            return None
        return self._read(recipe, entry, str(entry))

    def _read(self, recipe: Recipe[Any], folder: Path, origin: str) -> Saved:
        saved = folders.load(folder, recipe.kind, origin=origin)
        lines = differences(saved.configuration, recipe.configuration)
        if lines:
            message = "\n  ".join([f"{origin} was made from another configuration (its own against yours):", *lines])
            if self.on_mismatch == "error":
                raise MismatchError(f"{message}\nRemove the entry, or set on_mismatch='warn' to use it as it is.")
            warnings.warn(message, stacklevel=2)
        _log.info("Loaded %s.", origin)
        return saved

    def _download(self, recipe: Recipe[Any], kept_at: Path | None) -> Saved | None:
        """Return the remote's entry if it has a sound one, and keep a copy at `kept_at`."""
        if not (self.download and self.remote):
            return None
        source, saved = RemoteEntry(self.remote, recipe.entry_name, self.storage_options), None
        with _reported("The remote's entry could not be used or kept"), contextlib.ExitStack() as stack:
            if not source.exists():
                return None
            folder = None
            with _reported("The download will not be kept"):
                folder = stack.enter_context(_filled(kept_at))
            folder = folder or stack.enter_context(_filled(None))
            source.download(folder)
            # Not returned here: it must outlive a failure to keep the folder.
            saved = self._read(recipe, folder, source.shown)
        return saved  # noqa: RET504

    def _make(self, recipe: Recipe[_Value], kept_at: Path | None) -> _Value:
        """Get the value from the recipe's own download or build it, and then save and upload it."""
        value = recipe.download() if self.download else None
        if value is None:
            if not self.build:
                places = [str(self.folder)] if self.load and self.folder else []
                places += ["the remote"] if self.download and self.remote else []
                raise EventbatchError(
                    f"found no sound {recipe.entry_name} (looked in: {', '.join(places) or 'no folder or remote'}), "
                    "and `build` is off. Turn it on, or name a cache that has the entry."
                )
            value = recipe.build()
        if kept_at or self.upload:
            with _reported("The dataset is ready, but was not saved"), _filled(kept_at) as folder:
                folders.write_files(folder, dataclasses.replace(recipe.pack(value), configuration=recipe.configuration))
                if self.upload and self.remote:
                    with _reported("The dataset is ready, but was not uploaded"):
                        RemoteEntry(self.remote, recipe.entry_name, self.storage_options).upload(folder)
            _log.info("Built %s.", kept_at or recipe.entry_name)
        return value


@contextlib.contextmanager
def _filled(entry: Path | None) -> Iterator[Path]:
    """Yield a folder to fill, which becomes `entry` or else is removed. Arrays that were mapped from it stay valid."""
    with atomic.atomic_folder(entry, named_by_us=True) if entry else tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


@contextlib.contextmanager
def _reported(outcome: str) -> Iterator[None]:
    """A cache only saves time, so its troubles are warnings."""
    try:
        yield
    except MismatchError:
        raise
    except (EventbatchError, OSError, MemoryError) as error:
        warnings.warn(f"{outcome}: {str(error) or type(error).__name__}", CacheWarning, stacklevel=3)
