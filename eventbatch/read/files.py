"""Find the files that a path or a URL names, and open their bytes."""

import glob
import io
import lzma
import os
import re
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import IO, Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from eventbatch.errors import EventbatchError, choices

_COMPRESSIONS = {
    rb"\x1f\x8b": "gzip",
    rb"BZh[1-9](1AY&SY|\x17rE8P\x90)": "bz2",
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": "zstd",
    rb"\x04\x22\x4d\x18": "lz4",
    rb"\xfd7zXZ\x00": "xz",
    rb"PK\x03\x04|PK\x05\x06": "zip",
}
_COMPRESSED_SUFFIXES = (".gz", ".gzip", ".bz2", ".zst", ".zstd", ".lz4", ".xz", ".zip")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


@contextmanager
def remotely() -> Iterator[None]:
    """Each of fsspec's file systems has exceptions of its own."""
    try:
        yield
    except (EventbatchError, MemoryError):
        raise
    except Exception as error:
        raise EventbatchError(
            f"cannot be reached ({type(error).__name__}: {error}). Check the URL and `storage_options`."
        ) from error


@dataclass(frozen=True)
class DeltaEntry:
    """What a Delta table's log says of one of its files."""

    stored_names: Mapping[str, str]
    """The table's columns, but for those that it is partitioned by, each with its name inside the files."""
    partitions: Mapping[str, str | None]
    deleted_rows: np.ndarray
    """The rising numbers of the rows that a deletion vector hides."""


@dataclass(frozen=True)
class File:
    name: str
    """The absolute path, or the URL."""
    label: str
    """What messages call it: its path below the folder that was searched."""
    _remote: tuple[Any, str] | None = field(default=None, repr=False, compare=False)
    delta: DeltaEntry | None = field(default=None, repr=False, compare=False)

    def location(self) -> tuple[Any, str]:
        """Return its fsspec file system, and its path there."""
        import fsspec

        return self._remote or (fsspec.filesystem("file"), Path(os.path.normpath(self.name)).as_posix())

    @property
    def local_path(self) -> Path | None:
        return None if self._remote else Path(self.name)

    @property
    def partitions(self) -> dict[str, str | None]:
        """The values that folders such as `year=2024` stand for."""
        if self.delta is not None:
            return dict(self.delta.partitions)
        pairs = (folder.split("=", 1) for folder in PurePosixPath(self.label).parts[:-1] if "=" in folder)
        return {unquote(name): unquote(value) if value not in ("", _NULL_PARTITION) else None for name, value in pairs}

    def size(self) -> int:
        if self._remote is None:
            return Path(self.name).stat().st_size
        with remotely():
            return int(self._remote[0].size(self._remote[1]) or 0)

    def open(self) -> IO[bytes]:
        """Open the bytes as they are stored."""
        if self._remote is None:
            return Path(self.name).open("rb")
        with remotely():
            stream: IO[bytes] = self._remote[0].open(self._remote[1], "rb")
        return stream

    @contextmanager
    def content(self) -> Iterator["Content"]:
        """Open the bytes without their compression, which the first of them show."""
        with ExitStack() as stack:
            stored = stack.enter_context(self.open())
            if self._remote:
                stack.enter_context(remotely())
            start = stored.read(16)
            stored.seek(0)
            codec = next((codec for magic, codec in _COMPRESSIONS.items() if re.match(magic, start)), None)
            stream, name = _unpack(stored, codec, stack), PurePosixPath(self.label)
            name = PurePosixPath(stream.name) if codec == "zip" else name
            name = name.with_suffix("") if name.suffix.lower() in _COMPRESSED_SUFFIXES else name
            yield Content(stream, stored, name.suffix.lower())

    @contextmanager
    def seekable(self) -> Iterator[Any]:
        """Open the content for a reader that jumps about in it."""
        with self.content() as content:
            if content.stream is not content.stored:
                yield pa.BufferReader(content.stream.read())
            elif self._remote:
                yield content.stream
            else:
                with pa.OSFile(self.name) as native:
                    yield native


@dataclass(frozen=True)
class Content:
    stream: IO[bytes]
    stored: IO[bytes]
    """What `stream` reads from: itself, if nothing is compressed."""
    suffix: str


def _unpack(stored: IO[bytes], codec: str | None, stack: ExitStack) -> IO[bytes]:
    if codec is None:
        return stored
    if codec == "xz":
        return stack.enter_context(lzma.open(stored))
    if codec != "zip":
        return stack.enter_context(io.BufferedReader(pa.CompressedInputStream(stored, codec)))
    archive = stack.enter_context(zipfile.ZipFile(stored))
    names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)(\.[^./]|__MACOSX/)", name)]
    if "[Content_Types].xml" in names:
        raise EventbatchError("is a workbook or a document. Save the sheet as CSV.")
    if len(names) != 1:
        raise EventbatchError(
            f"a zip archive must hold one file, and this has {len(names)} ({', '.join(names):.200}). "
            "Unpack it, or choose with a URL such as zip://events.csv::file:///data/export.zip."
        )
    try:
        return stack.enter_context(archive.open(names[0]))
    except (RuntimeError, ValueError) as error:
        raise EventbatchError(f"cannot be unpacked ({error}). Unpack it with another tool.") from error


def is_url(path: object) -> bool:
    return isinstance(path, str) and re.match(r"(\w+::)*[A-Za-z][\w+.-]+://", path) is not None


def _is_data(below: str) -> bool:
    """Skip what Spark and its like leave beside the data: names that start with a dot or an underscore."""
    return not any(part[0] in "._" and "=" not in part for part in PurePosixPath(below).parts)


def find_files(path: str | Path, storage_options: Mapping[str, object] | None = None) -> list[File]:
    """Return a file, a folder's files or a glob's matches, in the order of their paths."""
    if is_url(path):
        with remotely():
            return _find_remote(str(path), storage_options or {})
    try:
        return _find_local(Path(path).expanduser())
    except (OSError, RuntimeError, ValueError) as error:
        raise EventbatchError(f"cannot look for {path} ({error}). Correct the path.") from error


def _in_folder(folder: Path) -> list[Path]:
    return [path for path in folder.rglob("*") if not path.is_dir() and _is_data(path.relative_to(folder).as_posix())]


def _find_local(path: Path) -> list[File]:
    # A folder that exists is taken literally, even if its name has brackets.
    root = next(folder for folder in (path, *path.parents) if folder.exists())
    pattern = str(path.relative_to(root))
    matches = [path] if root == path else [root / match for match in glob.glob(pattern, root_dir=root, recursive=True)]  # noqa: PTH207
    files = sorted({file for match in matches for file in (_in_folder(match) if match.is_dir() else [match])})
    if files:
        return [File(str(f.absolute()), f.name if f == root else f.relative_to(root).as_posix()) for f in files]
    if matches or not root.is_dir():
        raise EventbatchError(f"there is no file in {path}. Correct the path.")
    nearby = choices(path.relative_to(root).parts[0], sorted(entry.name for entry in root.iterdir()))
    raise EventbatchError(f"no file matches {path}. Correct the path; {root} exists {nearby}")


def _find_remote(url: str, storage_options: Mapping[str, object]) -> list[File]:
    import fsspec

    system, path = fsspec.core.url_to_fs(url, **storage_options)
    # Listings may be cached from before the files changed.
    system.invalidate_cache()
    is_web = path.startswith(("http://", "https://"))
    magic = re.search(r"\*" if is_web else r"[*?\[]", path)
    if not magic and (is_web or system.isfile(path)):
        return [File(url, PurePosixPath(path.split("?")[0]).name, (system, path))]
    root = path[: path.rfind("/", 0, magic.start()) + 1] if magic else path.rstrip("/") + "/" * bool(path)
    found: set[str] = set()
    for match in system.glob(path) if magic else [path]:
        found.update(name for name in system.find(match) if _is_data(name[len(match) :].lstrip("/")))
    if not found:
        raise EventbatchError(f"no file matches {url}. Correct the URL.")
    ordered = sorted(found, key=lambda name: name.split("/"))
    return [File(system.unstrip_protocol(name), name.removeprefix(root), (system, name)) for name in ordered]
