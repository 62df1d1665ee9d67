"""`Dumper`: saves values during a run, or takes them from another run."""

import itertools
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, cached_property
from pathlib import Path
from typing import Any, TypeVar

import torch

from eventbatch.batch import Batch
from eventbatch.errors import EventbatchError, at
from eventbatch.load.dumps import files, names
from eventbatch.load.dumps.entries import Entry, identity, list_entries
from eventbatch.load.dumps.index import Dumps

_Value = TypeVar("_Value", bound=torch.Tensor | Batch)

_DUMP_DIR, _REPLAY_DIR = "EVENTBATCH_DUMP_DIR", "EVENTBATCH_DUMP_LOADER_DIR"


@cache
def _running_index(folder: Path) -> Iterator[int]:
    """Count on from what the folder holds, for all dumpers of this process, so that no file is overwritten."""
    listing = "\n".join(file.name for file in folder.iterdir()) if folder.is_dir() else ""
    return itertools.count(1 + max(map(int, re.findall(r"___dump_index=(\d+)", listing)), default=-1))


def _own_rank() -> int:
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_rank()
    rank = os.environ.get("RANK", "")
    return int(rank) if rank.isdecimal() else 0


def _folder(given: str | os.PathLike[str] | None, variable: str) -> Path | None:
    folder = given or os.environ.get(variable)
    return Path(folder).resolve() if folder else None


class Dumper:
    """A dumper saves tensors and batches during a run. With no folder, it is off and does nothing."""

    def __init__(
        self, folder: str | os.PathLike[str] | None = None, *, replay_from: str | os.PathLike[str] | None = None
    ) -> None:
        """The two default to `EVENTBATCH_DUMP_DIR` and `EVENTBATCH_DUMP_LOADER_DIR`."""
        self.folder = _folder(folder, _DUMP_DIR)
        """Dumps are written to this folder. The default is the variable `EVENTBATCH_DUMP_DIR`."""
        self.replay_from = _folder(replay_from, _REPLAY_DIR)
        """`replay` reads another run's dumps from this folder.

        The default is the variable `EVENTBATCH_DUMP_LOADER_DIR`.
        """
        self.step = 0
        """Values belong to this step. A loader that has this dumper sets it at each batch."""
        self.rank: int | None = None
        """Values belong to this rank, by default the process's. A loader that is one of several ranks sets it too."""
        self._loops = 0
        self._replays = Counter[object]()

    def dump(self, name: str, value: torch.Tensor | Batch, /, **tags: object) -> None:
        """Save a value. The tags `step` and `rank` default to the current ones, and a tag of None is left out."""
        if self.folder is None:
            return
        with at(f"dump {name!r}"):
            own = self._tags(name, tags)
            indices = _running_index(self.folder)
            candidates = (names.file_name({"step": 0, "rank": 0, "dump_index": index} | own) for index in indices)
            files.write(self.folder, candidates, files.serialize(value))

    @contextmanager
    def _nested_loop(self) -> Iterator[None]:
        """Scope a loop that sets the step and rank. One that runs inside another gives them back when it ends."""
        outer = (self.step, self.rank) if self._loops else None
        self._loops += 1
        try:
            yield
        finally:
            self._loops -= 1
            self.step, self.rank = outer or (self.step, self.rank)

    def replay(self, name: str, compute: Callable[[], _Value], /, **tags: object) -> _Value:
        """Return what the other run dumped here (on the CPU), or with no such run `compute()`. Dump it either way."""
        value: _Value = compute() if self.replay_from is None else self._recorded(name, tags)
        self.dump(name, value, **tags)
        return value

    def _tags(self, name: str, given: Mapping[str, object]) -> dict[str, names.Tag]:
        """Check the user's tags, and add the name, the step and the rank."""
        if not isinstance(name, str):
            raise EventbatchError("the name comes first, and is text.")
        reserved = given.keys() & {"", "name", "dump_index", *names.ADDED_COLUMNS}
        if reserved:
            raise EventbatchError(f"{min(reserved)!r} cannot be a tag. Rename it.")
        rank = _own_rank() if self.rank is None else self.rank
        tags = {}
        for key, value in {"step": self.step, "rank": rank, "name": name, **given}.items():
            tag = names.as_tag(key, value)
            if tag is not None:
                tags[key] = tag
        if any(type(tags.get(key)) is not int for key in ("step", "rank")):
            raise EventbatchError("`step` and `rank` are whole numbers.")
        return tags

    @cached_property
    def _other_run(self) -> dict[object, Entry]:
        assert self.replay_from is not None
        return {identity(entry.tags): entry for entry in list_entries(self.replay_from)}

    @cached_property
    def _other_index(self) -> tuple[Dumps, set[str]]:
        """The other run's index, and every tag in it."""
        assert self.replay_from is not None
        return Dumps(self.replay_from), {key for entry in self._other_run.values() for key in entry.tags}

    def _recorded(self, name: str, given: Mapping[str, object]) -> Any:
        """The n-th call with the same name and tags gets the n-th such dump."""
        with at(f"replay {name!r}"):
            tags = self._tags(name, given)
            wanted = tags | {"duplicate_index": self._replays[identity(tags)]}
            self._replays[identity(tags)] += 1
            entry = self._other_run.get(identity(wanted))
            if entry:
                return files.read(entry.path)
            # The index casts tags to their columns' types, and otherwise lists the nearest dumps.
            index, known = self._other_index
            absent = dict.fromkeys(sorted(known - wanted.keys()))
            return index.load(name, **{k: v for k, v in wanted.items() if k != "name"}, **absent)


@cache
def _shared(folder: Path | None, replay_from: Path | None) -> Dumper:
    return Dumper(folder, replay_from=replay_from)


def default_dumper() -> Dumper:
    """Return the dumper that the environment asks for: the one that loaders use when they are given none."""
    return _shared(_folder(None, _DUMP_DIR), _folder(None, _REPLAY_DIR))
