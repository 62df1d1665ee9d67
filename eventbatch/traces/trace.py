"""`Trace`: a dataset of requests whose prompts are made when they are asked for."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, overload

import numpy as np
import pyarrow as pa

from eventbatch.errors import EventbatchError, at, position_among
from eventbatch.load.options import RankOptions
from eventbatch.options import Natural, Options, fingerprint, plain_errors
from eventbatch.traces.batches import token_loader
from eventbatch.traces.epoch import SharedEpoch
from eventbatch.traces.replay import Replay
from eventbatch.traces.summary import Summary, summarize
from eventbatch.traces.writing import Row, write_rows

if TYPE_CHECKING:
    import torch
    from numpy.typing import ArrayLike

    from eventbatch.batch import Batch
    from eventbatch.load.dumps.dumper import Dumper
    from eventbatch.load.loader import Loader

_VERSION = 1


class _Epoch(Options):
    epoch: Natural


class _State(_Epoch):
    version: Natural = _VERSION
    cursor: Natural
    fingerprint: str


class Trace:
    """Made by `open`. Indexing gives a row, and slicing another `Trace` with the same prompts and times."""

    def __init__(self, replay: Replay, rows: range) -> None:
        self._replay = replay
        self._rows = rows
        self.format = replay.format
        """This names the format that the trace was read as."""
        self.is_checked = replay.prompts.checker is not None
        """This is true on the slower route, where each prompt is tokenised before it is given out."""
        self._epoch = SharedEpoch(0, is_shared=replay.options.salt)
        self._latest_position = -1
        self._ahead: dict[tuple[int, int], Row] = {}
        """Rows that were made before they were asked for, by epoch and position."""
        self._cursor = [0]
        """How many rows the latest pass has yielded. It is a list so that the pass can change it."""
        self._is_resuming = False

    def __len__(self) -> int:
        """Return the number of requests."""
        return len(self._rows)

    def __repr__(self) -> str:
        return f"Trace({len(self):,} requests, format={self.format!r})"

    @overload
    def __getitem__(self, index: int) -> Row: ...
    @overload
    def __getitem__(self, index: slice) -> Self: ...
    def __getitem__(self, index: int | slice) -> Row | Self:
        """Return a request's row, with its prompt. A slice gives another `Trace`."""
        if not isinstance(index, slice):
            return self._at(position_among(len(self), index, "request"))
        part = type(self)(self._replay, self._rows[index])
        part.set_epoch(self.epoch)
        return part

    def __getitems__(self, indices: Sequence[int]) -> list[Row]:
        """What a DataLoader calls for a batch."""
        return self._replay.rows(np.array([self._row(index) for index in indices], np.int64), self.epoch)

    def _at(self, position: int) -> Row:
        """Nearly all of a short prompt's cost is that of the calls, so indexing in order makes the next rows too."""
        epoch = self.epoch
        is_next = position == self._latest_position + 1
        self._latest_position = position
        row = self._ahead.pop((epoch, position), None)
        if row is None:
            rest = self._rows[position:]
            run = next(self._replay.prompts.in_runs(rest)) if is_next else np.array([rest[0]])
            row, *ahead = self._replay.rows(run, epoch)
            self._ahead = {(epoch, later): each for later, each in enumerate(ahead, position + 1)}
        return row

    def _row(self, index: int) -> int:
        return self._rows[position_among(len(self), index, "request")]

    def _row_array(self) -> np.ndarray:
        return np.arange(self._rows.start, self._rows.stop, self._rows.step)

    def __iter__(self) -> Iterator[Row]:
        """Yield the requests' rows in time order."""
        # The pass moves its own cursor, so that one left half done cannot disturb a later one.
        cursor = self._cursor = [self._cursor[0] if self._is_resuming else 0]
        epoch = self.epoch

        def rows() -> Iterator[Row]:
            for run in self._replay.prompts.in_runs(self._rows[cursor[0] :]):
                for row in self._replay.rows(run, epoch):
                    cursor[0] += 1
                    yield row

        self._is_resuming = False
        return rows()

    def token_ids(self, index: int) -> list[int]:
        """Return the ids that a request's prompt tokenises to, with the special tokens if they count."""
        ids = self._replay.prompts.token_ids(np.array([self._row(index)]), self._replay.key(self.epoch))
        return list(ids.tolist())

    def loader(
        self,
        *,
        device: str | torch.device | None = "auto",
        weights: ArrayLike | str | None = None,
        finalizer: Callable[[Batch], Any] | None = None,
        dumper: Dumper | None = None,
        **options: Any,
    ) -> Loader:
        """Return batches of the prompts' token ids, as `inputs["prompt"]`, from this trace's epoch on.

        Args:
            device: Where the ids are made, as for `prepare`.
            weights: As for `Dataset.loader`.
            finalizer: Turns each batch into what the loader yields.
            dumper: Dumps each batch.
            options: `layout`, `pad_id`, `extras`, and those of `Dataset.loader`, such as `max_tokens` and `bucket`.
                `seed` decides the order, and not the words.
        """
        device = "auto" if device is None else device
        loader = token_loader(self._replay, self._row_array(), device, weights, finalizer, dumper, options)
        loader.set_epoch(self.epoch)
        return loader

    def shard(self, rank: int | None = None, world_size: int | None = None) -> Self:
        """Return every `world_size`-th request from `rank` on. Both are torch.distributed's by default."""
        rank, world_size = RankOptions(rank=rank, world_size=world_size).rank_and_world_size()
        return self[rank::world_size]

    @property
    def epoch(self) -> int:
        """This is the epoch, which decides the words of a trace that was opened with `salt`."""
        return self._epoch.get()

    def set_epoch(self, epoch: int) -> None:
        """Choose the salt, if the trace was opened with one. A state of that same epoch, if just loaded, is kept."""
        epoch = _Epoch(epoch=epoch).epoch
        if not (self._is_resuming and epoch == self.epoch):
            self._cursor, self._is_resuming = [0], False
            self._epoch.set(epoch)

    def state_dict(self) -> dict[str, Any]:
        """Return JSON data from which a pass goes on after the last row that it yielded."""
        return _State(epoch=self.epoch, cursor=self._cursor[0], fingerprint=self._fingerprint()).model_dump()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next pass go on from what `state_dict` returned."""
        with at("not a trace's state"), plain_errors():
            saved = _State.model_validate(state)
        if saved.version > _VERSION:
            raise EventbatchError(f"the state has format {saved.version}, newer than {_VERSION}. Upgrade eventbatch.")
        if saved.fingerprint != self._fingerprint():
            raise EventbatchError(
                "the state was saved with another file, tokenizer, shard or options, so it stands for other requests. "
                "Restore those, or go on from a slice such as trace[done:]."
            )
        if saved.cursor > len(self):
            raise EventbatchError(f"the state is damaged: its cursor is {saved.cursor}, of {len(self)} requests.")
        self._epoch.set(saved.epoch)
        self._cursor, self._is_resuming = [saved.cursor], True

    def _fingerprint(self) -> str:
        return fingerprint([self._replay.fingerprint, self._rows.start, self._rows.step, len(self)])

    @property
    def schema(self) -> pa.Schema:
        """This has the names and types of a row's values."""
        return self._replay.schema

    def summary(self) -> Summary:
        """Return the rate, the lengths and the prefix reuse, without making any prompt."""
        return summarize(self._replay, self._row_array())

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write every row to a `.jsonl` or `.parquet` file, which appears whole or not at all."""
        write_rows(Path(path).expanduser(), self[:], self.schema)

    def to_hugging_face(self) -> Any:
        """Return a `datasets.IterableDataset` with features. It and this trace share their epoch."""
        try:
            from eventbatch.traces.streaming import TraceStream
        except ModuleNotFoundError as error:
            raise EventbatchError(f"{error.name} is not installed. Install eventbatch[hugging-face].") from error
        return TraceStream(self)
