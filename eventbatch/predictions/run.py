"""`predict`: one pass over a loader, with a row of results for each sample."""

import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import torch

from eventbatch.batch import Batch, leaves_of
from eventbatch.errors import EventbatchError, at, choices
from eventbatch.load.loader import Loader
from eventbatch.load.metadata import HostMetadata
from eventbatch.load.store import Store
from eventbatch.load.whole_pass import whole_pass_of
from eventbatch.predictions.decoding import Decoder, Meaning, decoder_of
from eventbatch.predictions.outputs import InMemory, ParquetFile
from eventbatch.predictions.ranks import Ranks
from eventbatch.predictions.rows import as_column, checked_results, sample_rows, sample_schema

_STEPS_AT_ONCE = 16
"""Ranks hand in their rows after this many steps."""


def predict(
    function: Callable[[Any], Any],
    loader: Loader,
    path: str | os.PathLike[str] | None = None,
    *,
    decode: Mapping[str, Meaning] | None = None,
) -> pa.Table | None:
    """Call a function on each batch, with no gradients, and keep a row for each sample. All ranks must call this.

    Args:
        function: Takes what the loader yields. It returns a tensor, or a dict of tensors, with a row for each sample.
        loader: It makes one whole pass of its current epoch, and stays where it was.
        path: The Parquet file to write. With none, the rows are returned as an Arrow table, in the samples' order.
        decode: For each result that holds ids, the input or target whose they are, or a pair of that and a field.
    """
    if not callable(function):
        raise EventbatchError(f"function: expected a function of a batch, got {function!r:.60}.")
    if not isinstance(path, str | os.PathLike | None):
        raise EventbatchError(f"path: expected a file's path, got {path!r:.60}.")
    whole_pass, store, ranks = _whole_pass(loader)
    decoders = _decoders({} if decode is None else decode, store)
    schema = sample_schema(store)

    with ExitStack() as stack, torch.no_grad():
        with ranks.failing_together():
            output = InMemory(schema.empty_table())
            if path is not None and ranks.rank == 0:
                output = ParquetFile(schema.empty_table(), Path(path).expanduser(), stack)
            steps = stack.enter_context(closing(iter(whole_pass)))
            step_count = len(whole_pass)

        collected: list[pa.Table] = []
        for _ in range(0, step_count, _STEPS_AT_ONCE):
            own = []
            with ranks.failing_together():
                for rows in collected:
                    output.add(rows)
                for batch, item in islice(steps, _STEPS_AT_ONCE):
                    # A filler is run too, since the function may need all ranks, as a sharded model does.
                    own += _rows_of(batch, function(item), schema, decoders)
            collected = ranks.collect(own, on_all=path is None)

        with ranks.failing_together():
            for rows in collected:
                output.add(rows)
            table = output.finish()
    return table if path is None else None


def _whole_pass(loader: Loader) -> tuple[Loader, Store, Ranks]:
    """Check that the loader gives each sample once. Return a pass over it, its store and its ranks."""
    if not isinstance(loader, Loader):
        raise EventbatchError(f"loader: expected what `Dataset.loader` returns, got {loader!r:.60}.")
    planner = loader._planner  # noqa: SLF001
    options = planner.options
    if options.drop_last:
        raise EventbatchError("loader: `drop_last` would leave samples out. Make a loader without it.")
    if options.balance is not None or planner.settings["weights"] is not None:
        raise EventbatchError("loader: `weights` and `balance` repeat samples. Make a loader without them.")
    ranks = Ranks(*loader._rank_options.rank_and_world_size())  # noqa: SLF001
    ranks.check_are_running()
    return whole_pass_of(loader), loader._store, ranks  # noqa: SLF001


def _decoders(decode: Mapping[str, Meaning], store: Store) -> dict[str, Decoder]:
    if not isinstance(decode, Mapping):
        raise EventbatchError(f"decode: expected a dict by the results' names, got {decode!r:.60}.")
    decoders = {}
    for name, meaning in decode.items():
        with at(f"decode.{name}"):
            decoders[name] = decoder_of(meaning, store)
    return decoders


def _rows_of(batch: Batch, returned: object, schema: pa.Schema, decoders: Mapping[str, Decoder]) -> list[pa.Table]:
    """Return one table with a batch's rows, or none for a filler."""
    metadata = leaves_of(batch)[1]
    assert isinstance(metadata, HostMetadata)
    if metadata.is_filler:
        return []
    results = checked_results(returned, len(metadata.rows))
    for name in decoders.keys() - results.keys():
        raise EventbatchError(f"decode: the function returns no {name!r} {choices(name, results)}")

    table = sample_rows(metadata.store.samples, metadata.rows).cast(schema)
    for name, values in results.items():
        if name in schema.names:
            raise EventbatchError(f"the result {name!r} is named as a column of the samples. Give it another name.")
        if name not in decoders:
            flat = pa.array(values.ravel())
        elif values.dtype.kind not in "iu":
            raise EventbatchError(f"decode.{name}: ids are integers, and this result is {values.dtype}.")
        else:
            with at(f"decode.{name}"):
                flat = decoders[name](values.astype("int64"), batch)
        table = table.append_column(name, as_column(flat, values.shape))
    return [table]
