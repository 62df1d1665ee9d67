"""Prepare one spec in memory and in shards, and compare every batch."""

import numpy as np
import pyarrow as pa

import eventbatch as eb
from eventbatch._dataset_state import store_of
from tests.support.small_datasets import TICKS, plain

_METADATA = ("sample_id", "entity_id", "cutoff", "time_unit", "passthrough", "tile", "candidate_id")


def described(batch):
    return repr([plain(batch), *(batch.metadata.get(key) for key in _METADATA)])


def each_sample(data, **options):
    """Return all that each sample's batch holds, by its split, number and tile."""
    found = {}
    for split in data.splits or [None]:
        loader = data.loader(split, batch_size=1, seed=3, epoch=2, in_order=False, **options)
        for batch in loader if len(loader) else ():
            place = split, batch.metadata["sample_index"].item(), *batch.metadata.get("tile", [])
            assert place not in found
            found[place] = described(batch)
    return found


def each_batch(data, **options):
    """Return all that the batches of every split hold, in their order."""
    loaders = [data.loader(split, seed=3, epoch=2, **options) for split in data.splits or [None]]
    return [described(batch) for loader in loaders if len(loader) for batch in loader]


def assert_same(sharded, whole):
    assert sharded.fitted.fingerprint == whole.fitted.fingerprint
    assert (len(sharded), sharded.splits, sharded.left_out) == (len(whole), whole.splits, whole.left_out)
    assert sharded.key_matches == whole.key_matches
    assert each_sample(sharded) == each_sample(whole)
    # With one resident shard, the samples are read from all shards' files. With many, the shards are merged whole.
    expected = each_batch(whole, batch_size=7)
    for resident_shards in (1, 1000):
        assert each_batch(sharded, batch_size=7, resident_shards=resident_shards) == expected


def shard_count(data):
    return len(store_of(data).members)


def compared(spec, cache, device="cpu", *, limit="40KB", least_shards=2, **given):
    sharded = eb.prepare(spec, device=device, cache=cache, memory_limit=limit, **given)
    assert_same(sharded, eb.prepare(spec, device="cpu", **given))
    assert shard_count(sharded) >= least_shards
    return sharded


def events(count=400, entities=24, seed=0, **more):
    rng = np.random.default_rng(seed)
    columns = {
        "key": rng.integers(entities, size=count),
        "time": rng.integers(100, size=count),
        "word": rng.choice(["a", "a", "b", "cc", "dd", "rare", "é"], count),
        "amount": rng.normal(size=count).round(1),
    }
    return pa.table(columns | more)


def samples(count=30, entities=24, seed=1, **more):
    rng = np.random.default_rng(seed)
    columns = {"key": rng.integers(entities, size=count), "time": rng.integers(30, 110, size=count)}
    return pa.table(columns | more)


def spec_of(fields=None, *, history=None, **more):
    fields = fields or {"word": "vocabulary", "amount": {"kind": "buckets", "bins": 5}}
    return {
        "tables": {"events": TICKS},
        "samples": TICKS,
        "inputs": {"history": {"kind": "tokens", "events": {"events": fields}, **(history or {})}},
        "targets": {"mlm": {"kind": "masked", "input": "history", "token_rate": 0.3}},
    } | more
