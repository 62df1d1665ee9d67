"""Save a tree of plain data as a checked folder, and load it. `docs/formats.md` gives the format."""

import functools
import hashlib
import json
import os
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from eventbatch.errors import EventbatchError
from eventbatch.storage import arrow_files, numpy_files, trees
from eventbatch.storage.atomic import atomic_folder
from eventbatch.storage.manifest import FORMAT, FORMAT_KEY, MANIFEST, TREE, DamageError, Manifest

_BYTES_PER_FILE = 8 << 20


@dataclass(frozen=True)
class Saved:
    """What a folder holds. Only `tree` may contain arrays: the rest goes in the manifest, for people and listings."""

    kind: str
    tree: Any
    configuration: Any = None
    fingerprints: Any = None
    summary: Any = None


class _Writer:
    """Writes arrays as they come. Small NumPy arrays wait to share a file; a large one is let go at once."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._waiting: dict[str, np.ndarray] = {}
        self._waiting_bytes = self._array_files = self._table_files = 0

    def add(self, value: Any) -> Any:
        if isinstance(value, trees.ARROW):
            name = f"table-{self._table_files}.arrow"
            self._table_files += 1
            with (self._folder / name).open("wb") as file:
                arrow_files.write(file, value)
            return {"$arrow": [name, arrow_files.form_of(value)]}
        array, key = numpy_files.canonical(value), str(len(self._waiting))
        node = {"$array": [self._array_file, key, array.dtype.str, list(array.shape)]}
        self._waiting[key] = numpy_files.storable(array)
        self._waiting_bytes += array.nbytes
        if self._waiting_bytes >= _BYTES_PER_FILE:
            self.flush()
        return node

    @property
    def _array_file(self) -> str:
        return f"arrays-{self._array_files}.safetensors"

    def flush(self) -> None:
        if self._waiting:
            with (self._folder / self._array_file).open("wb") as file:
                file.writelines(numpy_files.serialize(self._waiting))
            self._waiting, self._waiting_bytes = {}, 0
            self._array_files += 1


def _describe(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        return {"size": path.stat().st_size, "sha256": hashlib.file_digest(file, "sha256").hexdigest()}


def write_files(folder: Path, saved: Saved) -> None:
    """Write the files of `saved` into an empty folder. The manifest comes last, since it has the others' checksums."""
    writer = _Writer(folder)
    document = {FORMAT_KEY: FORMAT, "tree": trees.encode(saved.tree, writer.add)}
    writer.flush()
    (folder / TREE).write_bytes(json.dumps(document).encode())
    paths = sorted(folder.iterdir())
    with ThreadPoolExecutor() as pool:
        files = {path.name: entry for path, entry in zip(paths, pool.map(_describe, paths), strict=True)}
    manifest = Manifest(saved.kind, saved.configuration, saved.fingerprints, saved.summary, files)
    (folder / MANIFEST).write_bytes(manifest.serialize())


def save(folder: str | os.PathLike[str], saved: Saved) -> None:
    """Write `folder`, whole or not at all. It may be new, empty, or an earlier save of the same kind."""
    path = Path(folder).expanduser()
    try:
        kind = read_manifest(path).kind
    except DamageError:
        kind = saved.kind
    if kind != saved.kind:
        raise EventbatchError(f"{path} holds a {kind}, which a {saved.kind} does not replace. Name another folder.")
    with atomic_folder(path) as temporary:
        write_files(temporary, saved)


def _map(path: Path, shown: str) -> pa.Buffer:
    try:
        # Unlike Python's own, Arrow's mappings keep no file descriptor open.
        with pa.memory_map(str(path)) as file:
            return file.read_buffer()
    except FileNotFoundError:
        raise DamageError.of(shown, "is missing") from None
    except OSError as error:
        raise DamageError.of(shown, f"cannot be read ({error})") from error


def read_manifest(folder: Path, origin: str | None = None) -> Manifest:
    """Check and return the manifest alone. `origin` stands for the folder in messages."""
    shown = f"{origin or folder}/{MANIFEST}"
    if not os.path.isdir(folder):  # noqa: PTH112 - `Path.is_dir` raises where it may not look.
        raise DamageError(f"{shown} is missing: there is no such folder. Check the path.")
    return Manifest.parse(_map(folder / MANIFEST, shown).to_pybytes(), shown)


def _checked_file(folder: Path, name: str, manifest: Manifest, origin: str | None) -> pa.Buffer:
    """Map a file, and check the very bytes that will be used."""
    shown, expected = f"{origin or folder}/{name}", manifest.files[name]
    content = _map(folder / name, shown)
    if content.size != expected["size"]:
        raise DamageError.of(shown, f"is damaged: it has {content.size:,} bytes, not {expected['size']:,}")
    if hashlib.sha256(content).hexdigest() != expected["sha256"]:
        raise DamageError.of(shown, "is damaged: its checksum does not match")
    return content


def _checked(folder: Path, origin: str | None) -> tuple[Manifest, dict[str, pa.Buffer]]:
    """Map and check every file."""
    manifest = read_manifest(folder, origin)
    check = functools.partial(_checked_file, folder, manifest=manifest, origin=origin)
    before = folder.stat()
    try:
        with ThreadPoolExecutor() as pool:
            return manifest, dict(zip(manifest.files, pool.map(check, manifest.files), strict=True))
    except DamageError:
        if read_manifest(folder, origin).files == manifest.files and os.path.samestat(before, folder.stat()):
            raise
    # Another process replaced the folder meanwhile.
    return _checked(folder, origin)


def verify(folder: Path) -> Manifest:
    return _checked(folder, None)[0]


def load(folder: str | os.PathLike[str], kind: str, *, origin: str | None = None) -> Saved:
    """Check every file and return what was saved. Its arrays are read-only views of the files."""
    manifest, contents = _checked(Path(folder).expanduser(), origin)
    if manifest.kind != kind:
        raise EventbatchError(f"{origin or folder} holds a {manifest.kind}, not a {kind}. Check the path.")
    tree = trees.decode(json.loads(contents[TREE].to_pybytes())["tree"], _bulk_readers(contents.__getitem__))
    return Saved(kind, tree, manifest.configuration, manifest.fingerprints, manifest.summary)


def load_part(
    folder: Path, choose: Callable[[Any], Any], fetch: Callable[[str], None] | None = None, origin: str | None = None
) -> Any:
    """Return the part of the saved tree that `choose` picks, and check only the files which that part needs.

    `choose` gets the tree with a placeholder for each array. `fetch` is called with a file's name before it is read.
    """
    if fetch:
        fetch(MANIFEST)
    manifest = read_manifest(folder, origin)

    @functools.cache
    def content_of(name: str) -> pa.Buffer:
        if fetch:
            fetch(name)
        return _checked_file(folder, name, manifest, origin)

    placeholders = {tag: functools.partial(trees.Lazy, fetch=read) for tag, read in _bulk_readers(content_of).items()}
    tree = trees.decode(json.loads(content_of(TREE).to_pybytes())["tree"], placeholders)
    return trees.all_fetched(choose(tree))


def _bulk_readers(content_of: Callable[[str], pa.Buffer]) -> Mapping[str, Callable[[Any], Any]]:
    """Return the functions that turn a tree's nodes into views of its files."""
    arrays_in = functools.cache(lambda name: numpy_files.parse(content_of(name)))

    @functools.cache
    def array(name: str, key: str, dtype: str, *shape: int) -> np.ndarray:
        view: np.ndarray = arrays_in(name)[key].view(dtype).reshape(shape)
        view.flags.writeable = False
        return view

    table = functools.cache(lambda name, form: arrow_files.parse(content_of(name), form))
    return {"$array": lambda node: array(*node[:3], *node[3]), "$arrow": lambda node: table(*node)}
