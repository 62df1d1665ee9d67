"""List a folder's dumps from their file names alone."""

import os
import warnings
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from eventbatch.dumps import names
from eventbatch.errors import EventbatchError


@dataclass(frozen=True)
class Entry:
    path: Path
    tags: dict[str, names.Tag]
    """`name`, `step`, `rank`, the user's tags and `duplicate_index`: what the same dump has in another run too."""
    dump_index: int
    moment: tuple[int, int, int]
    """Sorts dumps into the order in which they were made, as far as that is known across ranks."""


def identity(tags: dict[str, names.Tag]) -> frozenset[tuple[str, names.Tag]]:
    return frozenset(tags.items())


def list_entries(folder: Path) -> list[Entry]:
    try:
        files = os.listdir(folder)  # noqa: PTH208
    except OSError as error:
        raise EventbatchError(f"cannot list the dumps in {folder} ({error.strerror}). Check the path.") from error
    found = []
    for file in sorted(files):
        if file.endswith((names.OURS, names.SGLANG)) and not file.startswith("."):
            try:
                tags = names.parse(file)
            except ValueError as error:
                warnings.warn(f"skipped {file!r} in {folder}: {error}", stacklevel=3)
            else:
                found.append((int(tags.pop("dump_index")), file, tags))

    entries, repeats, furthest = [], Counter[object](), dict[int, int]()
    for index, file, tags in sorted(found):
        repeats[key := identity(tags)] += 1
        # A validation loader counts its own steps, so a dump's place is the furthest step that its rank had reached.
        rank, step = int(tags["rank"]), int(tags["step"])
        furthest[rank] = max(step, furthest.get(rank, step))
        tags["duplicate_index"] = repeats[key] - 1
        entries.append(Entry(folder / file, tags, index, (furthest[rank], index, rank)))
    return sorted(entries, key=lambda entry: entry.moment)
