"""`negatives` on `next_token`, `next_event` and `masked`: the ids that a sampled softmax sets each label against.

This file fits their weights and stores their pools. They are drawn in `cpu_fallback/label_negatives.py`, and on a GPU
in `gpu/kernels/label_negatives.cu`.
"""

from collections.abc import Mapping, Sequence
from typing import Literal, cast

import numpy as np
import pydantic

from eventbatch.backend.array_types import Array
from eventbatch.backend.device_ragged import owners_of, versions_at
from eventbatch.backend.event_ranges import NEVER
from eventbatch.backend.label_negatives import NegativeKeys
from eventbatch.backend.placement import BatchKey
from eventbatch.backend.special_ids import FIRST_ID
from eventbatch.encode.encodings.base import IdEncoder
from eventbatch.encode.encodings.popularity import IdCounts, Popularity
from eventbatch.encode.fields import Field
from eventbatch.encode.fit_data import IdCountData
from eventbatch.encode.visible_rows import VisibleRows
from eventbatch.errors import EventbatchError
from eventbatch.features.histories.label_sampler import LabelSampler
from eventbatch.features.histories.selection import Selection
from eventbatch.features.inputs.base import BuildContext
from eventbatch.features.inputs.events import EventInput
from eventbatch.features.inputs.fields import used_as
from eventbatch.features.ranking.id_pools import Pool, lay_out_pools, pool_starts
from eventbatch.features.targets.base import InputTarget
from eventbatch.features.targets.item_dates import dates_of_ids, warn_of_unshared_catalogues
from eventbatch.options import Count, Options


class LabelNegatives(Options):
    """This says how to draw wrong ids for a sampled softmax. A bare number stands for `{count: number}`."""

    count: Count
    """This many ids are drawn, with replacement."""
    by: Literal["uniform", "popularity"] = "uniform"
    """Ids are drawn with equal chances, or in proportion to their counts in the rows that the fit split can see."""
    per: Literal["position", "batch"] = "position"
    """Each `position` gets negatives of its own, or all labels of a `batch` share one set."""

    @pydantic.model_validator(mode="before")
    @classmethod
    def _spell_out(cls, negatives: object) -> object:
        return negatives if isinstance(negatives, Mapping | LabelNegatives) else {"count": negatives}


class SampledTarget(InputTarget):
    """A target whose labels are its input's ids, and which can draw negatives for them."""

    negatives: LabelNegatives | None = None
    """These wrong ids are drawn to set each label against, in a sampled softmax."""

    def fields(self, name: str) -> list[Field]:
        if self.negatives is None or self.negatives.by != "popularity":
            return []
        place = f"targets.{name}.negatives"
        return [Field("popularity", place, None, Popularity(), (), key=place, use="popularity")]

    def _id_fields(self, context: BuildContext) -> list[Field]:
        """List the input's fields that such a target could predict."""
        fields = context.fields[self.input]
        return used_as("tokens", fields) or [field for field in fields if field.encoding.gives_ids]

    def tuples_to_fit(self, name: str, context: BuildContext, fit_rows: Array) -> list[IdCountData]:
        encoders = context.encoders
        if not context.fields[name] or context.fields[name][0].key in encoders.state.encoders:
            return []
        fields = self._id_fields(context)
        counted = [field for field in fields if not field.time_delta]
        if any(field.key not in encoders.state.encoders for field in counted):
            # In shards, a composite's tuples are fitted in this round, and can be counted only in the next.
            return []

        visible_rows = VisibleRows(context.database, fit_rows)
        counts = {field.key: np.zeros(0, np.int64) for field in fields}
        for field in counted:
            own_counts = self._count_ids(field, visible_rows, context)
            counts[field.key] = own_counts + counts[field.key] if len(counts[field.key]) else own_counts
        (popularity,) = context.fields[name]
        return [IdCountData(popularity.key, popularity.place, counts)]

    def _count_ids(self, field: Field, visible_rows: VisibleRows, context: BuildContext) -> np.ndarray:
        """Count how often each of a field's ids is in the rows that fitting may see."""
        backend = context.database.backend
        options = cast(EventInput, context.inputs[self.input])
        size = cast(IdEncoder, context.encoders.state.encoders[field.key]).size
        counts = np.zeros(size, np.int64)
        for table in [source.table for source in field.field_sources] or options.event_tables:
            encoded = options.encoded(self.input, context, field, table)
            is_visible = visible_rows.visible(table)
            if encoded.offsets is not None:
                is_visible = is_visible[owners_of(encoded.offsets, backend)]
            ids, versions = encoded.values, context.encoders.versions(field, table)
            if versions is not None:
                # Of each row, fitting sees the version that the latest of its fit samples sees.
                ids = ids[versions_at(versions, visible_rows.visible_until_of_rows(table), backend)]
            offsets = backend.download(backend.find_offsets(ids[is_visible], FIRST_ID + size))
            counts += np.diff(offsets)[FIRST_ID:]
        return counts

    def _token_samplers(self, name: str, predicted: Sequence[Field], context: BuildContext) -> list[LabelSampler]:
        """Return what draws the negatives of the tensor `labels`, which has tokens of the `predicted` fields."""
        if self.negatives is None:
            return []
        warn_of_unshared_catalogues(name, predicted, context)
        backend = context.database.backend
        selection = context.selections[self.input]
        assert selection.tokens

        # Fields that share an encoder share their ids, and so their pool.
        by_key = {field.key: field for field in predicted}
        pools = [self._pool(name, field, context) for field in by_key.values()]
        pool_numbers = {key: number for number, key in enumerate(by_key)}
        if len(pools) > 1:
            pools.append(Pool.of(pools, backend))
        if self.negatives.per == "batch":
            pools, pool_numbers = pools[-1:], {}

        pool_of_token = selection.tokens.order.tag_items(
            [pool_numbers.get(field.key, 0) for field in selection.tokens.fields], np.int32
        )
        visible_until = _token_times(selection) - context.database.cutoff_margin  # [tokens]
        stops = backend.xp.zeros(len(pool_of_token), np.int32)
        for number, (pool, start) in enumerate(zip(pools, pool_starts(pools), strict=True)):
            tokens = backend.xp.flatnonzero(pool_of_token == number)
            stops[tokens] = (start + pool.count_existing(visible_until[tokens], backend)).astype(np.int32)
        return [self._sampler(("targets", name, "labels"), predicted[0], pools, stops, context)]

    def _event_samplers(self, name: str, predicted: Sequence[Field], context: BuildContext) -> list[LabelSampler]:
        """Return what draws the negatives of `values[field]`, for each of the `predicted` fields that has ids."""
        if self.negatives is None:
            return []
        warn_of_unshared_catalogues(name, predicted, context)
        database = context.database
        visible_until = context.selections[self.input].timeline.times - database.cutoff_margin  # [events]
        samplers = []
        for field in predicted:
            if field.encoding.gives_ids:
                pool = self._pool(name, field, context)
                stops = pool.count_existing(visible_until, database.backend).astype(np.int32)
                samplers.append(self._sampler(("targets", name, "values", field.name), field, [pool], stops, context))
        return samplers

    def _pool(self, name: str, field: Field, context: BuildContext) -> Pool:
        backend = context.database.backend
        ids = context.encoders.ids(field)
        weights = np.ones(len(ids), np.int64)
        for popularity in context.fields[name]:
            counts = cast(IdCounts, context.encoders.state.encoders[popularity.key]).counts.get(field.key)
            if counts is None or len(counts) not in (0, len(ids)):
                raise EventbatchError(f"{popularity.place}: was fitted on other ids than {field.place}. Fit it again.")
            if len(counts):
                weights = np.maximum(counts, 1)

        known = dates_of_ids(field, context)
        if known is None:
            known = backend.xp.full(len(ids), NEVER, np.int64)
        return Pool.of([Pool(backend.xp.arange(len(ids)) + ids.start, backend.upload(weights), known)], backend)

    def _sampler(
        self, labels: BatchKey, field: Field, pools: Sequence[Pool], stops: Array, context: BuildContext
    ) -> LabelSampler:
        """The last of the `pools` has all fields. The tensors go beside the labels, under their field's name if any."""
        assert self.negatives
        database, backend = context.database, context.database.backend

        def key(tensor: str) -> BatchKey:
            return (*labels[:2], tensor, *labels[3:])

        hits = key("accidental_hits") if self.negatives.per == "batch" else None
        sample_stops = pool_starts(pools)[-1] + pools[-1].count_existing(database.visible_until, backend)
        return LabelSampler(
            labels,
            NegativeKeys(key("negatives"), key("log_q"), key("label_log_q"), hits),
            self.negatives.count,
            lay_out_pools(pools, context.encoders.space(field).size, backend),
            stops,
            backend.download(sample_stops),
            database.sample_keys,
        )


def _token_times(selection: Selection) -> Array:
    """Give each stored token the time of its event."""
    assert selection.tokens
    timeline, items = selection.timeline, selection.tokens.order.event_items
    backend = timeline.backend
    offsets = backend.xp.arange(len(timeline) + 1) * items.width if items.offsets is None else items.offsets
    return timeline.times[owners_of(backend.as_working(offsets), backend)]
