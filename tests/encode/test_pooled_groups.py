"""Fitting says how many groups of `by` are too small for a fit of their own."""

import pyarrow as pa
import pytest

import eventbatch as eb
from tests.support.sharding import events, samples, shard_count, spec_of


@pytest.mark.parametrize("in_shards", [False, True])
@pytest.mark.parametrize(("least", "warned"), [(20, ["2 of 3 groups of 'test' have fewer than 20 values"]), (1, [])])
def test_small_groups_are_counted_once(device, tmp_path, caplog, in_shards, least, warned):
    # The group d has no values, and the rows after it have no group.
    tests = ["a"] * 370 + ["b"] * 19 + ["c"] + ["d"] * 5 + [None] * 5
    table = events(test=tests, value=[None if test == "d" else 1.5 for test in tests])
    spec = spec_of({"value": {"kind": "buckets", "by": "test", "min_group_rows": least}})
    everyone = samples(24).set_column(0, "key", pa.array(range(24))).set_column(1, "time", pa.array([100] * 24))
    limit = {"cache": tmp_path, "memory_limit": "40KB"} if in_shards else {}
    data = eb.prepare(spec, tables={"events": table}, samples=everyone, device=device, **limit)
    assert (shard_count(data) > 1) == in_shards
    said = [message.partition(" to fit on")[0] for message in caplog.messages if "min_group_rows" in message]
    assert said == [f"inputs.history.events.events.value: {text}" for text in warned]
