"""Find the files that a path names, and open each by its format."""

import glob
from collections.abc import Callable
from pathlib import Path

from eventbatch.errors import EventbatchError, choices
from eventbatch.read.csv import CsvPart
from eventbatch.read.parquet import ParquetPart
from eventbatch.read.parts import Part

_FORMATS: dict[str, Callable[[Path], Part]] = {
    ".parquet": ParquetPart,
    ".pq": ParquetPart,
    ".csv": CsvPart,
    ".tsv": CsvPart,
}
_COMPRESSIONS = (".gz", ".bz2", ".zst", ".lz4")
_PARQUET_MAGIC = b"PAR1"


def _format(path: Path) -> Callable[[Path], Part] | None:
    plain = path.with_suffix("") if path.suffix in _COMPRESSIONS else path
    if plain.suffix.lower() in _FORMATS:
        return _FORMATS[plain.suffix.lower()]
    with path.open("rb") as file:
        return ParquetPart if file.read(len(_PARQUET_MAGIC)) == _PARQUET_MAGIC else None


def open_file(path: Path) -> Part:
    opener = _format(path)
    if opener is None:
        raise EventbatchError(
            f"not a file that can be read: {', '.join(_FORMATS)}, with CSV compressed as {', '.join(_COMPRESSIONS)}. "
            "Rename it, or name the table's files with a glob such as `*.parquet`."
        )
    return opener(path)


def _in_folder(folder: Path) -> list[Path]:
    """Skip what Spark and its like leave beside the data: names that start with a dot or an underscore."""
    paths = (path for path in folder.rglob("*") if not path.is_dir())
    return [path for path in paths if not any(part[0] in "._" for part in path.relative_to(folder).parts)]


def find_files(path: Path) -> list[Path]:
    """Return a file, a folder's files or a glob's matches, in the order of their paths."""
    try:
        return _find_files(path.expanduser())
    except (OSError, RuntimeError, ValueError) as error:
        raise EventbatchError(f"cannot look for {path} ({error}). Correct the path.") from error


def _find_files(path: Path) -> list[Path]:
    # A folder that exists is taken literally, even if its name has brackets.
    root = next(folder for folder in (path, *path.parents) if folder.exists())
    pattern = str(path.relative_to(root))
    matches = [path] if root == path else [root / match for match in glob.glob(pattern, root_dir=root, recursive=True)]  # noqa: PTH207
    files = sorted({file for match in matches for file in (_in_folder(match) if match.is_dir() else [match])})
    if files:
        return files
    if matches or not root.is_dir():
        raise EventbatchError(f"there is no file in {path}. Correct the path.")
    nearby = choices(path.relative_to(root).parts[0], sorted(entry.name for entry in root.iterdir()))
    raise EventbatchError(f"no file matches {path}. Correct the path; {root} exists {nearby}")
