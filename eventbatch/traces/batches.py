"""A trace's prompts as batches of token ids, through the ordinary `Loader`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
import pyarrow as pa
import pydantic
import torch

from eventbatch.backend.device_tree import map_device_arrays
from eventbatch.backend.placement import StoredColumn
from eventbatch.backend.prompts import PromptArgs, Wording
from eventbatch.backend.protocol import Backend
from eventbatch.backend.randomness import mix64
from eventbatch.batch import Batch
from eventbatch.devices import open_backend
from eventbatch.features.base import Epoch, EpochFeature, FeatureStore, Sequences
from eventbatch.features.layouts import AnyLayout, Padded
from eventbatch.features.layouts.base import Layout
from eventbatch.join.sample_index import SampleIndex
from eventbatch.load.dumps.dumper import Dumper
from eventbatch.load.loader import Loader
from eventbatch.load.options import Batching, RankOptions
from eventbatch.load.planner import planner_in_memory
from eventbatch.load.store import SAMPLE_INDEX, Store
from eventbatch.options import Integer, Options, plain_errors
from eventbatch.traces.replay import Replay

_NAME = "prompt"


class _TokenOptions(Options):
    layout: AnyLayout = Padded()
    pad_id: Annotated[Integer, pydantic.Field(ge=-(2**31), lt=2**31)] = 0
    extras: tuple[Literal["position_ids", "segment_ids"], ...] = ()


class _Options(_TokenOptions, Batching, RankOptions):
    """All together, so that an unknown key is met with the nearest of them all."""


class _Requests(SampleIndex):
    def describe(self, row: int) -> str:
        return f"request {row}"


@dataclass(frozen=True)
class _PromptIds(Sequences):
    replay: Replay
    requests: np.ndarray
    """Each sample's row in the whole trace."""
    wording: Wording
    layout: Layout
    pad_id: int
    extras: frozenset[str]
    is_leading: bool = True

    @property
    def lengths(self) -> np.ndarray:
        lengths: np.ndarray = self.replay.prompts.lengths[self.requests]
        return lengths

    def how_to_shorten(self, name: str) -> str:
        return "leave that request out"

    def bind(self, epoch: Epoch) -> EpochFeature:
        prompts, key, requests = self.replay.prompts, self.replay.key(epoch.number), self.requests[epoch.rows]
        layout, lengths, batch_key = epoch.layouts[_NAME], prompts.lengths[requests], ("inputs", _NAME)
        owned, shapes = layout.place(lengths, epoch.offsets)
        placement = epoch.placement(batch_key, lengths, owned, shapes, layout.pad_left, layout.outputs | self.extras)

        def checked_ids(step: int) -> np.ndarray:
            return prompts.token_ids(requests[epoch.offsets[step] : epoch.offsets[step + 1]], key)

        prompt_args = PromptArgs(self.wording, key, placement, self.pad_id, checked_ids if prompts.checker else None)
        bound = EpochFeature([epoch.backend.gather_prompts(prompt_args)])
        if "max_seqlen" in layout.outputs:
            bound.constants[*batch_key, "max_seqlen"] = epoch.longest(lengths)
        return bound


def _store(replay: Replay, rows: np.ndarray, options: _TokenOptions, backend: Backend) -> Store:
    numbers = {"output_tokens_count": replay.requests.output_counts, "relative_timestamp": replay.seconds}
    columns = {name: pa.array(values) for name, values in numbers.items()} | replay.requests.passthrough
    samples = _Requests(
        entity_keys=pa.array(rows),
        entities=np.arange(len(rows)),
        cutoffs=None,
        clock="us",
        keys=mix64(rows.view(np.uint64)),
        splits=None,
        ids=None,
        passthrough={name: pa.chunked_array([values.take(rows)]) for name, values in columns.items()},
    )
    wording, extras = replay.prompts.wording_of(rows), frozenset[str](options.extras)
    feature_store = FeatureStore(
        {_NAME: _PromptIds(replay, rows, wording, options.layout, options.pad_id, extras)},
        [StoredColumn(SAMPLE_INDEX, samples.entities, np.dtype(np.int64))],
    )
    return Store(samples, backend, map_device_arrays(feature_store, backend.send), {"trace": replay})


def token_loader(
    replay: Replay,
    rows: np.ndarray,
    device: str | torch.device,
    weights: object | None,
    finalizer: Callable[[Batch], Any] | None,
    dumper: Dumper | None,
    given: Mapping[str, Any],
) -> Loader:
    with plain_errors():
        options = _Options.model_validate(given)
    batching, rank_options = (
        {key: getattr(options, key) for key in kind.model_fields} for kind in (Batching, RankOptions)
    )
    store = _store(replay, rows, options, open_backend(device))
    planner = planner_in_memory(store, Batching(**batching), weights)
    return Loader(store, planner, RankOptions(**rank_options), None, finalizer, dumper, may_be_empty=True)
