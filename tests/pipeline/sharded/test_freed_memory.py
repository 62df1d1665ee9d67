"""What one partition used is gone before the next starts, with no help from the garbage collector."""

import gc

import numpy as np
import pyarrow as pa
import pytest

import eventbatch as eb
from eventbatch.encode.encodings import text
from eventbatch.pipeline.sharded.runs import Block, join_blocks
from eventbatch.read.table_slice import TableSlice
from tests.support.sharding import events, samples, shard_count, spec_of

GIVEN = {"tables": {"events": events()}, "samples": samples(), "device": "cpu", "memory_limit": "40KB"}
TEXT = spec_of({"word": {"kind": "text", "vocabulary_size": 256}})


@pytest.fixture
def no_garbage_collection():
    gc.collect()
    gc.disable()
    yield
    gc.enable()


def slices_in_memory():
    return sum(type(each) is TableSlice for each in gc.get_objects())


def test_a_partitions_rows_are_freed_once_it_is_measured_or_joined(tmp_path, no_garbage_collection):
    before = slices_in_memory()
    assert shard_count(eb.prepare(TEXT, cache=tmp_path, **GIVEN)) > 1
    assert slices_in_memory() == before


def test_all_partitions_use_one_tokenizer(tmp_path):
    text._load_tokenizer.cache_clear()
    assert shard_count(eb.prepare(TEXT, cache=tmp_path, **GIVEN)) > 1
    assert text._load_tokenizer.cache_info().misses == 1


def test_a_partition_holds_only_its_own_text_and_each_string_once():
    def block(*words):
        column = pa.array(words, pa.large_string()).dictionary_encode(null_encoding="encode")
        return Block(pa.table({"word": column}), np.zeros(len(words)), np.arange(len(words)))

    blocks = [
        block("a", "b", None, "b").select(np.array([1, 2, 3])),
        block("x", None, "c", "b").select(np.arange(1, 4)),
    ]
    (words,) = join_blocks(blocks)["word"].chunks
    assert words.to_pylist() == ["b", None, "b", None, "c", "b"]
    assert words.dictionary.to_pylist() == ["b", None, "c"]
