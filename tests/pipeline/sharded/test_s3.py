"""The remote cache, the sources and a cluster's entries on S3, through s3fs."""

from functools import partial
from itertools import count

import fsspec
import pyarrow.parquet
import pytest

import eventbatch as eb
from eventbatch.storage.cache import CacheWarning
from tests.support.s3_server import S3Server
from tests.support.sharding import assert_same, events, samples, shard_count, spec_of
from tests.support.small_datasets import TICKS, refused

GIVEN = {"tables": {"events": events(120)}, "samples": samples(12), "device": "cpu"}
BUCKETS = count()


@pytest.fixture(scope="module")
def running_server():
    with S3Server().running() as server:
        yield server


@pytest.fixture
def server(running_server):
    running_server.refusal_of = lambda method, path: None
    running_server.requests.clear()
    return running_server


@pytest.fixture
def s3(server):
    """Another client than the product's, as another process would be."""
    return fsspec.filesystem("s3", skip_instance_cache=True, use_listings_cache=False, **server.options)


@pytest.fixture
def bucket(s3):
    s3.mkdir(name := f"bucket-{next(BUCKETS)}")
    return name


@pytest.fixture
def cache(server, bucket, tmp_path):
    def make(folder, **options):
        remote = f"s3://{bucket}/cache"
        return eb.Cache(folder=tmp_path / folder, remote=remote, storage_options=server.options, **options)

    return make


@pytest.fixture(scope="module")
def whole():
    return eb.prepare(spec_of(), **GIVEN)


limited = partial(eb.prepare, spec_of(), memory_limit="25KB", **GIVEN)


def test_a_cluster_reads_and_merges_on_s3(client, server, s3, bucket, cache, tmp_path):
    for number in range(5):
        with s3.open(f"{bucket}/events/{number}.parquet", "wb") as file:
            pyarrow.parquet.write_table(events(30, seed=number), file)
    spec = spec_of(tables={"events": TICKS | {"path": f"s3://{bucket}/events", "storage_options": server.options}})
    given = {"samples": samples(12), "device": "cpu"}

    def refuse_to_merge(*_):
        raise AssertionError("the caller merges")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("eventbatch.pipeline.sharded.fit._fitted", refuse_to_merge)
        data = eb.prepare(spec, cache=cache("own", upload=True), memory_limit="30KB", client=client, **given)
    assert any("continuation-token" in query for _, _, query in server.requests)
    assert data.key_matches["events"]["rows"] == 150
    assert shard_count(data) > 1
    assert_same(data, eb.prepare(spec, **given))
    assert not s3.glob(f"{bucket}/cache/tally-*/*")
    assert not list(tmp_path.glob("own/tally-*"))

    elsewhere = eb.prepare(spec, cache=cache("elsewhere", build=False), memory_limit="30KB", **given)
    assert_same(elsewhere, data)


@pytest.mark.parametrize("kind", ["run", "shard"])
def test_an_upload_that_was_cut_short_is_an_error_and_is_done_again(kind, server, s3, bucket, cache, whole):
    def refuse_manifests(method, path):
        return "AccessDenied" if method == "PUT" and f"/{kind}-" in path and "manifest" in path else None

    server.refusal_of = refuse_manifests
    with refused(rf"cannot upload s3://{bucket}/cache/{kind}-\w+ \(PermissionError"):
        limited(cache=cache("first", upload=True))
    assert s3.glob(f"{bucket}/cache/{kind}-*/tree.json")

    server.refusal_of = lambda method, path: None
    limited(cache=cache("first", upload=True))
    assert_same(limited(cache=cache("elsewhere", build=False)), whole)


def test_runs_that_lost_their_manifest_and_data_are_made_again(s3, bucket, cache, whole):
    limited(cache=cache("first", upload=True))
    s3.rm([path for path in s3.find(f"{bucket}/cache") if "/spill-" not in path and "/run-" not in path])
    s3.rm([path for path in s3.glob(f"{bucket}/cache/run-*/*") if not path.endswith("tree.json")])
    assert_same(limited(cache=cache("second", upload=True)), whole)


def test_a_request_that_fails_once_is_sent_again(server, cache, whole):
    failures = ["SlowDown"]
    server.refusal_of = lambda method, path: failures.pop() if failures and method == "PUT" else None
    eb.prepare(spec_of(), cache=cache("first", upload=True), **GIVEN)
    assert not failures
    assert_same(eb.prepare(spec_of(), cache=cache("second", build=False), **GIVEN), whole)


def test_half_a_dataset_at_the_remote_is_passed_over(s3, bucket, cache, whole):
    eb.prepare(spec_of(), cache=cache("first", upload=True), **GIVEN)
    s3.rm(s3.glob(f"{bucket}/cache/*/manifest.json"))
    with pytest.warns(CacheWarning, match="manifest.json is missing"):
        assert_same(eb.prepare(spec_of(), cache=cache("second", upload=True), **GIVEN), whole)
    assert_same(eb.prepare(spec_of(), cache=cache("third", build=False), **GIVEN), whole)
