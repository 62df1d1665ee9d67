"""However files are shared out among tasks, the shards are the same."""

from dataclasses import replace
from functools import partial

import deltalake
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import eventbatch as eb
from eventbatch.pipeline.sharded import file_tasks, skew, spilling
from eventbatch.read.formats import open_file
from eventbatch.read.options import FileOptions
from eventbatch.read.source import Source
from tests.pipeline.sharded.test_prepare import counting
from tests.support.sharding import compared, events, samples, spec_of


def write_small_file(folder, number):
    keys = [f"user {(number + row * 5) % 30}" if row else None for row in range(number % 7)]
    table = events(len(keys), seed=number, key=pa.array(keys, pa.string()))
    pq.write_table(table, folder / f"{number:03}.parquet")


@pytest.fixture
def given(tmp_path):
    (folder := tmp_path / "events").mkdir()
    for number in range(0, 160, 2):
        write_small_file(folder, number)
    return {"tables": {"events": folder}, "samples": samples(key=[f"user {key % 24}" for key in range(30)])}


def test_small_files_share_entries_and_give_the_shards_that_they_give_alone(given, tmp_path, monkeypatch):
    spec = spec_of(history={"extras": ["source_rows"]})
    grouped = compared(spec, tmp_path / "grouped", **given)
    monkeypatch.setattr(file_tasks, "_FEW_FILES", 1000)
    alone = eb.prepare(spec, device="cpu", cache=tmp_path / "alone", memory_limit="40KB", **given)
    assert len(list(tmp_path.glob("alone/spill-*"))) == 81
    assert len(list(tmp_path.glob("grouped/spill-*"))) < 10
    states = [data.loader(batch_size=4, shuffle=True).state_dict() for data in (grouped, alone)]
    assert states[0] == states[1]


def test_a_new_small_file_is_parsed_with_its_own_group_alone(given, tmp_path, monkeypatch):
    monkeypatch.setattr(file_tasks, "_USUAL_GROUP", 4)
    limited = partial(eb.prepare, spec_of(), device="cpu", cache=tmp_path / "cache", memory_limit="1MB", **given)
    limited()
    write_small_file(given["tables"]["events"], 3)
    parsed = counting(monkeypatch, spilling, "_chunks")
    limited()
    labels = [file.source.files[0].label for (file,) in parsed]
    assert "003.parquet" in labels
    assert len(labels) < 40


def write_with_range_index(path):
    pd.DataFrame({"x": np.arange(10)}, index=pd.RangeIndex(0, 10, name="id")).to_parquet(path, row_group_size=3)


def write_delta(path):
    properties = deltalake.WriterProperties(max_row_group_size=3)
    deltalake.write_deltalake(path, pa.table({"id": np.arange(10)}), writer_properties=properties)


@pytest.mark.parametrize("write", [write_with_range_index, write_delta])
def test_row_groups_know_where_they_start(write, tmp_path):
    write(path := tmp_path / "table.parquet")
    source = Source("table", FileOptions(), path)
    source.want("id", "table")
    assert source.row_group_count == 4
    assert pa.concat_tables(source.row_groups(1, 3).batches(1000))["id"].to_pylist() == [3, 4, 5, 6, 7, 8]


def test_row_groups_leave_out_the_rows_that_a_delta_table_deleted(tmp_path):
    write_delta(tmp_path / "table")
    (file,) = Source("table", FileOptions(), tmp_path / "table").files
    file = replace(file, delta=replace(file.delta, deleted_rows=np.array([1, 4, 9])))
    fragment = open_file(file, FileOptions(), is_alone=True).row_groups(1, 3)
    assert pa.concat_tables(fragment.tables(["id"], 1000))["id"].to_pylist() == [3, 5, 6, 7, 8]


@pytest.mark.parametrize("cutoff", [0, 200, None], ids=["before its rows", "among its rows", "no sample"])
def test_the_rows_that_are_thinned_away_count_as_matches(cutoff, tmp_path, monkeypatch):
    keys, times = np.where(np.arange(900) % 9, 50, np.arange(900) % 24), [None, None, *np.arange(898) % 450 + 1]
    table = events(900, key=keys, time=times)
    for number, first in enumerate([0, 300, 600]):
        pq.write_table(table.slice(first, 300), tmp_path / f"events-{number}.parquet")
    cutoffs = samples(key=[0 if cutoff is None else 50, *range(29)], time=[cutoff or 0, *range(300, 329)])
    given = {"tables": {"events": str(tmp_path / "events-*.parquet")}, "samples": cutoffs}
    searched = counting(monkeypatch, skew, "_search")
    data = compared(spec_of(history={"max_events": 3}), tmp_path / "cache", limit="100KB", **given)
    assert len(searched) == 1
    assert data.key_matches["events"]["rows"] == 898
    assert data.key_matches["events"]["unmatched_rows"] == (799 if cutoff is None else 0)
