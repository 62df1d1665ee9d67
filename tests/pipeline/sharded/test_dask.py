"""A Dask cluster prepares what one process does."""

import os
import signal
from functools import partial

import distributed
import pyarrow.parquet
import pytest
from typer.testing import CliRunner

import eventbatch as eb
from eventbatch.tools.cli import app
from tests.support.sharding import assert_same, events, samples, shard_count, spec_of
from tests.support.small_datasets import TICKS, refused


@pytest.fixture
def spec(tmp_path):
    for name, table in {"events-0": events(200), "events-1": events(200, seed=1), "samples": samples()}.items():
        pyarrow.parquet.write_table(table, tmp_path / f"{name}.parquet")
    tables = {"events": TICKS | {"path": tmp_path / "events-*.parquet"}}
    return spec_of(tables=tables, samples=TICKS | {"path": tmp_path / "samples.parquet"})


def test_workers_share_a_remote_and_no_folder(client, spec, tmp_path):
    remote = (tmp_path / "bucket").as_uri()
    cache = eb.Cache(folder=tmp_path / "cache", remote=remote, upload=True)
    data = eb.prepare(spec, device="cpu", cache=cache, memory_limit="40KB", client=client)
    assert_same(data, eb.prepare(spec, device="cpu"))
    assert not list(tmp_path.glob("cache/run-*"))
    assert not list(tmp_path.glob("bucket/tally-*"))

    elsewhere = eb.Cache(folder=tmp_path / "elsewhere", remote=remote, build=False)
    assert eb.prepare(spec, device="cpu", cache=elsewhere, memory_limit="40KB").fingerprint == data.fingerprint


def runs_in(cache):
    return {entry.name: (entry / "arrays-0.safetensors").read_bytes() for entry in cache.glob("run-*")}


def test_a_large_file_is_split_by_row_groups_into_the_runs_of_one_task(client, spec, tmp_path):
    pyarrow.parquet.write_table(events(1500), path := tmp_path / "large.parquet", row_group_size=110)
    limited = partial(eb.prepare, spec, tables={"events": path}, device="cpu", memory_limit="80KB")
    with distributed.get_task_stream(client) as stream:
        data = limited(cache=tmp_path / "cluster", client=client)
    alone = limited(cache=tmp_path / "alone")
    assert sum("_write_share" in task["key"] for task in stream.data) > 1
    assert runs_in(tmp_path / "cluster") == runs_in(tmp_path / "alone")
    assert data.loader(batch_size=4, shuffle=True).state_dict() == alone.loader(batch_size=4, shuffle=True).state_dict()
    assert_same(data, alone)


def test_the_command_takes_a_scheduler(client, spec, tmp_path):
    eb.Spec.load(spec).save(path := tmp_path / "spec.yaml")
    options = ["--scheduler", client.scheduler.address, "--memory-limit", "40KB", "--device", "cpu", "--quiet"]
    with distributed.get_task_stream(client) as stream:
        result = CliRunner().invoke(app, ["prepare", str(path), *options])
    assert "30 samples" in result.output
    assert any("run_task" in task["key"] for task in stream.data)
    found = eb.Cache(folder=tmp_path / ".eventbatch", build=False)
    assert shard_count(eb.prepare(path, device="cpu", cache=found, memory_limit="40KB")) > 1


def test_a_refusal_on_a_worker_reaches_the_caller(client, spec, tmp_path):
    pyarrow.parquet.write_table(samples(time=[50] * 29 + [None]), tmp_path / "samples.parquet")
    with refused("first in row 29"):
        eb.prepare(spec, device="cpu", cache=tmp_path / "cache", client=client)


def test_killing_a_worker_midway_changes_nothing(client, spec, tmp_path):
    marker = tmp_path / "killed"

    def die_while_writing_a_shard():
        from eventbatch.storage import folders

        def write_files(folder, saved, write=folders.write_files):
            write(folder, saved)
            if saved.kind == "shard" and not marker.exists():
                marker.touch()
                os.kill(os.getpid(), signal.SIGKILL)

        folders.write_files = write_files

    client.run(die_while_writing_a_shard)
    data = eb.prepare(spec, device="cpu", cache=tmp_path / "cache", memory_limit="40KB", client=client)
    assert marker.exists()
    assert_same(data, eb.prepare(spec, device="cpu"))
    assert data.fingerprint == eb.prepare(spec, device="cpu", cache=tmp_path / "alone", memory_limit="40KB").fingerprint
