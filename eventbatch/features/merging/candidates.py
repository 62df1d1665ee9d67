"""Merge lists of candidates. Every shard has all items, so only what belongs to the samples is merged."""

from collections.abc import Sequence
from typing import Any

from eventbatch.backend.candidates import NegativePool, SeenItems
from eventbatch.backend.output_groups import Output
from eventbatch.backend.sources import Elapsed
from eventbatch.features.base import StoredFeature
from eventbatch.features.merging.axes import Axis, present, rebuilt
from eventbatch.features.merging.histories import merge_histories
from eventbatch.features.merging.output_groups import side_by_side
from eventbatch.features.ranking.items import Items
from eventbatch.features.ranking.lists import DrawnLists, GivenLists


def merge_items(parts: Sequence[Items], samples: Axis) -> Items:
    all_fields = [part.fields for part in parts]
    fields = rebuilt(
        all_fields,
        shared=["lists"],
        outputs=tuple(_merge_item_output(each, samples) for each in side_by_side([own.outputs for own in all_fields])),
        visible_until=samples.optional_values([own.visible_until for own in all_fields]),
    )
    return rebuilt(parts, shared=["keys", "known"], fields=fields)


def _merge_item_output(parts: Sequence[Output], samples: Axis) -> Output:
    if not isinstance(parts[0].source, Elapsed):
        return rebuilt(parts, shared=["source"])
    ages: list[Any] = [part.source for part in parts]
    cutoffs = samples.optional_values([age.cutoffs for age in ages])
    return rebuilt(parts, source=rebuilt(ages, shared=["times", "cuts"], cutoffs=cutoffs))


def merge_given_lists(parts: Sequence[GivenLists], samples: Axis) -> StoredFeature:
    items = merge_items([present(part.items) for part in parts], samples) if parts[0].items else None
    return merge_histories(parts, samples, items=items, ids=samples.arrow_values([part.ids for part in parts]))


def merge_drawn_lists(parts: Sequence[DrawnLists], samples: Axis) -> DrawnLists:
    return rebuilt(
        parts,
        items=merge_items([part.items for part in parts], samples),
        pool=_merge_pools([part.pool for part in parts], samples),
        sizes=samples.host_values([part.sizes for part in parts]),
    )


def _merge_pools(parts: Sequence[NegativePool], samples: Axis) -> NegativePool:
    targets, target_offsets = samples.lists([part.target_offsets for part in parts])
    return rebuilt(
        parts,
        shared=["weights"],
        existing=samples.values([part.existing for part in parts]),
        sample_keys=samples.values([part.sample_keys for part in parts]),
        target_offsets=target_offsets,
        targets=targets.values([part.targets for part in parts]),
        seen=_merge_seen([present(part.seen) for part in parts], samples) if parts[0].seen else None,
    )


def _merge_seen(parts: Sequence[SeenItems], samples: Axis) -> SeenItems:
    pairs, starts, stops = samples.ranges([part.starts for part in parts], [part.stops for part in parts])
    return rebuilt(
        parts,
        starts=starts,
        stops=stops,
        items=pairs.values([part.items for part in parts]),
        known=pairs.values([part.known for part in parts]),
        visible_until=samples.values([part.visible_until for part in parts]),
    )
