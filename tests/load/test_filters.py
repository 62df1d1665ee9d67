"""Filters of prepared datasets."""

import datetime

import pytest

import eventbatch as eb
from eventbatch.filters import FILTERS
from tests.support.small_datasets import by_sample, plain, prepare_lengths, refused, rows_of, whole
from tests.support.small_shop import batches, shop, spec_with


@pytest.fixture(scope="module")
def data():
    return shop()


@pytest.fixture(autouse=True)
def _forget_filters(monkeypatch):
    monkeypatch.setattr(FILTERS, "_own", dict(FILTERS._own))


def kept(data):
    loaders = [data.loader(split, batch_size=1) for split in data.splits or [None]]
    rows = sorted(row for loader in loaders if len(loader) for (row,) in rows_of(loader))
    assert (rows, len(rows)) == (data.column("sample_index").to_pylist(), len(data))
    return rows


@pytest.mark.parametrize(
    ("name", "arguments", "rows"),
    [
        ("length", {"input": "history", "min": 4}, [0, 1, 5]),
        ("length", {"min": 1, "max": 4}, [1, 2, 3]),
        ("length", {"min": 7}, []),
        ("length_percentile", {"max": 50}, [2, 3, 4]),
        ("length_percentile", {"min": 20, "max": 60}, [1, 2, 3]),
        ("cutoff", {"start": 20, "end": 40}, [1, 2]),
        ("column", {"name": "weight", "min": 1.5, "max": 5}, [1, 3, 4]),
        ("column", {"name": "weight", "isin": [1, 6, 9]}, [0, 5]),
        ("column", {"name": "key", "equals": "a"}, [0, 5]),
        ("column", {"name": "split", "equals": "test"}, [3, 4, 5]),
        ("first", {"n": 2}, [0, 1]),
        ("duplicates", {}, [0, 1, 2, 3, 4]),
        ("duplicates", {"columns": "split"}, [0, 3]),
    ],
)
def test_a_filter_gives_a_new_dataset_and_leaves_the_old_one(data, name, arguments, rows):
    assert kept(getattr(data.filter_by, name)(**arguments)) == rows
    assert (kept(data), data.filters) == ([0, 1, 2, 3, 4, 5], ())


def test_filters_chain_by_position_in_what_is_left(data):
    chained = data.filter_by.length(max=4).filter_by.first(3)
    assert (kept(chained), chained.splits, chained.fitted) == ([1, 2, 3], {"test": 1, "train": 2}, data.fitted)


def test_a_random_share_is_exact_seeded_and_nested():
    data = prepare_lengths([1] * 40, "cpu")
    small, large, other = (kept(data.filter_by.random_share(*each)) for each in [(0.25,), (0.5,), (0.25, 1)])
    assert (len(small), len(large)) == (10, 20)
    assert set(small) < set(large)
    assert small != other


def test_cut_offs_are_compared_in_the_samples_zone():
    spec = {
        "samples": {"entity": "key", "time": "time", "timezone": "Europe/Paris"},
        "inputs": {"own": {"kind": "columns", "sample": {"x": "raw"}}},
    }
    times = ["2025-01-01 23:59", "2025-01-02 00:00", "2025-01-02 01:00"]
    data = eb.prepare(spec, samples={"key": [1, 2, 3], "time": times, "x": [0, 0, 0]}, device="cpu")
    assert kept(data.filter_by.cutoff(start=datetime.date(2025, 1, 2))) == [1, 2]
    assert kept(data.filter_by.cutoff(end="2025-01-02T00:00Z")) == [0, 1]
    with refused("Give a time with its zone"):
        data.filter_by.column("cutoff", min="2025-01-02")
    assert kept(data.filter_by.column("cutoff", min="2025-01-02T00:00Z")) == [2]


def test_a_sample_keeps_its_index_and_masks(device):
    data = shop(device)

    def masks(data):
        batch = whole(data, "train")
        labels = by_sample(batch.inputs["history"], batch.targets["mlm"]["labels"])
        return dict(zip(batch.metadata["sample_index"].tolist(), labels, strict=True))

    short = data.filter_by.length(max=4)
    assert masks(short) == {row: masks(data)[row] for row in (1, 2)}
    assert plain(short[0]) == plain(data[1]) == plain(list(data.loader("train", batch_size=1))[1])


def test_an_item_is_a_batch_of_one_sample(data):
    assert [(item.metadata["entity_id"], item.metadata["split"]) for item in data][2:4] == [
        (["c"], "train"),
        (["d"], "test"),
    ]
    assert data[-1].metadata["sample_index"].tolist() == [5]
    for position in (6, "0"):
        with refused("has 6 samples, and none at"):
            data[position]


def test_tiles_are_no_duplicates():
    data = shop(spec=spec_with(("inputs.history.max_events", 2), ("inputs.history.stride", 1)))
    assert kept(data.filter_by.duplicates()) == [0, 0, 1, 2, 3, 4]


def test_the_record_is_in_the_fingerprint_is_replayed_and_survives_saving(data, tmp_path):
    long = data.filter_by.length("history", min=4)
    record = [{"name": "length", "arguments": {"input": "history", "min": 4, "max": None}}]
    long.save(tmp_path / "long")
    loaded, rebuilt = eb.Dataset.load(tmp_path / "long", device="cpu"), shop(**long.config)
    assert long.config["filters"] == loaded.config["filters"] == rebuilt.config["filters"] == record
    assert batches(long) == batches(loaded) == batches(rebuilt)
    assert long.fingerprint == loaded.fingerprint == rebuilt.fingerprint != data.fingerprint
    assert long.fingerprint != data.filter_by.length("history", min=3).fingerprint


def test_a_loader_does_not_resume_under_other_filters(data):
    state = data.loader("train", batch_size=1).state_dict()
    with refused("other filters"):
        data.filter_by.first(2).loader("train", batch_size=1).load_state_dict(state)


def test_a_users_filter_is_never_stale_in_a_cache(tmp_path):
    for heavy, rows in ((4, [4, 5]), (5, [5])):

        @eb.Dataset.register_filter
        def is_heavy(dataset):
            return dataset.column("weight").to_numpy() > heavy  # noqa: B023

        assert kept(shop(filters=[{"name": "is_heavy"}], cache=tmp_path)) == rows


def test_closing_a_filtered_dataset_leaves_the_other_open():
    data = shop()
    data.filter_by.first(1).close()
    assert len(kept(data)) == 6


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("lenght", {}, "unknown filter 'lenght' .* Did you mean 'length'"),
        ("length", {"input": "profile"}, "name an input of events, not 'profile'"),
        ("length", {"min": "5"}, "`min` is a number from 0"),
        ("length_percentile", {"min": 60, "max": 40}, "`max` is a number from 60 to 100"),
        ("cutoff", {"start": "2025-01-01"}, "expected a whole number of ticks"),
        ("column", {"name": "tier", "equals": "tin"}, "List it under `samples.passthrough`"),
        ("column", {"name": "weight"}, "give `equals`"),
        ("column", {"name": "weight", "equals": "much"}, "holds int64, and cannot be compared"),
        ("random_share", {"share": 50}, "`share` is a number from 0 to 1"),
    ],
)
def test_a_bad_filter_is_refused(data, name, arguments, message):
    with refused(message):
        getattr(data.filter_by, name)(**arguments)


def test_a_bad_record_is_refused_by_name():
    with refused("filters: unknown filter 'gone'"):
        shop(filters=[{"name": "gone"}])
    with refused("replaying the filter 'length' gives another record"):
        shop(filters=[{"name": "length", "arguments": {"min": 4}}])
