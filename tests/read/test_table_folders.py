"""Folders whose log says which files are the table."""

import base64
import json
import shutil
import struct
import sys

import datasets
import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

import eventbatch as eb
from tests.support.exports import histories
from tests.support.reading import read

ROWS = pa.table({"user": [1, 2], "time": [1, 2], "value": [5, 6], "day": ["a b", "c/d"]})


@pytest.fixture(params=[None, ["day"]], ids=["plain", "partitioned"])
def delta(request, tmp_path):
    """A table whose version 1 has deleted user 2."""
    folder = tmp_path / "delta"
    write_deltalake(folder, ROWS, partition_by=request.param)
    DeltaTable(folder).delete('"user" = 2')
    return folder


def test_deleted_rows_stay_deleted(delta, device):
    assert histories(delta, [1, 2], device=device) == [[5], []]
    assert histories(f"{delta}/**/*.parquet", [1, 2], device=device) == [[5], []]


def test_a_version_can_be_pinned(delta):
    assert histories(delta, [1, 2], table={"version": 0}) == [[5], [6]]
    assert sorted(read(delta, version=0)["day"]) == ["a b", "c/d"]
    with pytest.raises(eb.EventbatchError, match="`version: 7`"):
        read(delta, version=7)


@pytest.mark.parametrize("memory_limit", [None, "1MB"])
def test_the_cache_follows_the_log(delta, tmp_path, memory_limit):
    options = {"cache": tmp_path / "cache", "memory_limit": memory_limit}
    assert histories(delta, [1, 2], **options) == [[5], []]
    DeltaTable(delta).restore(0)
    assert histories(delta, [1, 2], **options) == [[5], [6]]
    assert histories(delta, [1, 2], table={"version": 1}, **options) == [[5], []]


def test_a_table_is_read_from_a_url(delta, tmp_path):
    url = f"memory://{tmp_path.name}/delta"
    fsspec.filesystem("memory").put(str(delta), url, recursive=True)
    assert histories(url, [1, 2]) == [[5], []]


def test_a_column_that_was_added_later_is_missing_in_older_rows(tmp_path):
    write_deltalake(tmp_path, ROWS.select(["user"]))
    write_deltalake(tmp_path, pa.table({"user": [3], "value": [7]}), mode="append", schema_mode="merge")
    rows = read(tmp_path)
    assert dict(zip(rows["user"], rows["value"], strict=True)) == {1: None, 2: None, 3: 7}


def test_a_table_whose_rows_are_all_deleted_is_empty(delta):
    DeltaTable(delta).delete()
    assert read(delta, names=["user"]) == {"user": []}


def test_a_vacuumed_version_is_refused(delta):
    DeltaTable(delta).vacuum(retention_hours=0, enforce_retention_duration=False, dry_run=False)
    with pytest.raises(eb.EventbatchError, match="later `version`"):
        read(delta, version=0)


def test_the_missing_library_is_named(delta, monkeypatch):
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(eb.EventbatchError, match="`delta` extra"):
        read(delta)


def test_a_version_needs_a_delta_table(tmp_path):
    pq.write_table(ROWS, tmp_path / "events.parquet")
    with pytest.raises(eb.EventbatchError, match="`version` needs the folder of one Delta table"):
        read(tmp_path, version=0)


def commit(folder, version, *actions):
    (folder / "_delta_log").mkdir(exist_ok=True)
    (folder / "_delta_log" / f"{version:020}.json").write_text("\n".join(map(json.dumps, actions)))


def inline_deletion_vector(row):
    """Spell a set of one row as the Delta protocol does: a 64-bit Roaring bitmap, in Z85."""
    bitmap = struct.pack("<IQI", 1681511377, 1, 0) + struct.pack("<IIHHIH", 12346, 1, 0, 0, 16, row)
    letters = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"
    text = "".join(letters[letter - 33] for letter in base64.a85encode(bitmap, pad=True).replace(b"z", b"!!!!!"))
    return {"storageType": "i", "pathOrInlineDv": text, "sizeInBytes": len(bitmap), "cardinality": 1}


@pytest.mark.parametrize("memory_limit", [None, "1MB"])
def test_renamed_columns_and_deletion_vectors_are_followed(tmp_path, memory_limit, device):
    """`deltalake` writes neither, so this log is written as Spark would."""
    folder = tmp_path / "delta"
    folder.mkdir()
    pq.write_table(pa.table({"c0": [1, 1, 1], "c1": [1, 2, 3], "c2": [5, 6, 7]}), folder / "part.parquet")
    fields = []
    for number, name in enumerate(["user", "time", "value"]):
        mapping = {"delta.columnMapping.id": number + 1, "delta.columnMapping.physicalName": f"c{number}"}
        fields.append({"name": name, "type": "long", "nullable": True, "metadata": mapping})
    features = ["columnMapping", "deletionVectors"]
    protocol = {"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": features, "writerFeatures": features}
    metadata = {
        "id": "table",
        "format": {"provider": "parquet", "options": {}},
        "schemaString": json.dumps({"type": "struct", "fields": fields}),
        "partitionColumns": [],
        "configuration": {"delta.columnMapping.mode": "name", "delta.columnMapping.maxColumnId": "3"},
    }
    size = (folder / "part.parquet").stat().st_size
    file = {"path": "part.parquet", "partitionValues": {}, "size": size, "modificationTime": 0, "dataChange": True}
    file["stats"] = '{"numRecords": 3}'
    options = {"cache": tmp_path / "cache", "memory_limit": memory_limit, "device": device}

    commit(folder, 0, {"protocol": protocol}, {"metaData": metadata}, {"add": file})
    assert histories(folder, [1], **options) == [[5, 6, 7]]
    commit(folder, 1, {"remove": file}, {"add": file | {"deletionVector": inline_deletion_vector(1)}})
    assert histories(folder, [1], **options) == [[5, 7]]


def test_a_saved_hugging_face_dataset_is_read_without_its_cache_files(tmp_path, device):
    datasets.Dataset(ROWS).save_to_disk(tmp_path / "saved", num_shards=2)
    datasets.load_from_disk(tmp_path / "saved").map(lambda row: {"value": 0})
    assert list((tmp_path / "saved").glob("cache-*.arrow"))
    assert histories(tmp_path / "saved", [1, 2], device=device) == [[5], [6]]


def test_one_split_of_a_saved_dataset_must_be_named(tmp_path):
    splits = {"train": datasets.Dataset(ROWS[:1]), "test": datasets.Dataset(ROWS[1:])}
    datasets.DatasetDict(splits).save_to_disk(tmp_path)
    with pytest.raises(eb.EventbatchError, match=r"several datasets \(test, train\)"):
        read(tmp_path)
    assert read(tmp_path / "test")["user"] == [2]


@pytest.mark.parametrize(
    ("name", "markers"),
    [
        ("Iceberg", ["metadata/v1.metadata.json"]),
        ("Hudi", [".hoodie/hoodie.properties"]),
        ("Lance", ["_versions/1.manifest"]),
        ("Paimon", ["snapshot/snapshot-1", "manifest/list", "schema/schema-0"]),
    ],
)
def test_other_table_formats_are_refused_by_name(tmp_path, name, markers):
    table = tmp_path / "table"
    for marker in [*markers, "data/part.parquet"]:
        (table / marker).parent.mkdir(parents=True, exist_ok=True)
        (table / marker).touch()
    pq.write_table(ROWS, table / "data" / "part.parquet")
    for path in (table, table / "data"):
        with pytest.raises(eb.EventbatchError, match=f"is a table of {name}"):
            read(path)
    assert read(shutil.copytree(table / "data", tmp_path / "export"))["user"] == [1, 2]
