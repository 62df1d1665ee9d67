"""A dataset that is prepared in shards has the fitted state and the samples of one that is prepared in memory."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest

import eventbatch as eb
from eventbatch.encode.encodings import vocabulary
from eventbatch.pipeline.sharded import spilling, task_store, tasks
from eventbatch.storage.cache import CacheWarning
from tests.support.random_cases import random_case
from tests.support.sharding import assert_same, compared, each_sample, events, samples, shard_count, spec_of
from tests.support.small_datasets import TICKS, refused

GIVEN = {"tables": {"events": events()}, "samples": samples()}


def columns_of(fields, **more):
    return {
        "tables": {"events": TICKS},
        "samples": TICKS,
        "inputs": {"own": {"kind": "columns", "events": {"events": fields}, "extras": ["source_rows"]}},
    } | more


def write_csv(folder, name, table):
    pyarrow.csv.write_csv(table, path := folder / f"{name}.csv")
    return path


def test_shards_hold_the_same_samples(device, tmp_path):
    fields = {
        "word": {"kind": "vocabulary", "max_size": 3},
        "amount": {"kind": "buckets", "bins": 40, "separate_zero": True},
        "score": {"kind": "zscore", "column": "amount", "by": "word", "min_group_rows": 30},
        "age": {"kind": "buckets", "time": "age"},
    }
    spec = spec_of()
    spec["inputs"]["own"] = columns_of(fields)["inputs"]["own"] | {"max_events": 5}
    spec["inputs"]["pairs"] = {"kind": "composite", "events": spec["inputs"]["history"]["events"], "top_k": 9}
    compared(spec, tmp_path, device, limit="100KB", **GIVEN)


@pytest.mark.parametrize("seed", [1, 3])
def test_random_specs_give_the_same_samples(seed, tmp_path, monkeypatch):
    case, form = random_case(seed).with_one_input(seed), ("arrow", "parquet", "csv")[seed % 3]
    folders = tmp_path / "whole", tmp_path / "sharded"
    for folder in folders:
        folder.mkdir()
    whole = case.prepare("cpu", form=form, folder=folders[0])
    monkeypatch.setattr(eb, "prepare", partial(eb.prepare, memory_limit="40KB", cache=tmp_path / "cache"))
    assert_same(case.prepare("cpu", form=form, folder=folders[1]), whole)


def test_every_encoding_is_fitted_exactly(tmp_path):
    rng = np.random.default_rng(5)
    odd = rng.choice([0.0, -0.0, np.inf, -np.inf, np.nan, 5e-324, 2.5, 2.5, 2.5, 2.5, -7.0], 400)
    large = rng.integers(2**63, 2**63 + 50, 400, dtype=np.uint64)
    fields = {
        "odd": {"kind": "buckets", "bins": 20},
        "odd_ids": {"kind": "vocabulary", "column": "odd", "min_count": 15},
        "median": {"kind": "threshold", "column": "odd"},
        "large": {"kind": "buckets", "bins": 7},
        "large_score": {"kind": "zscore", "column": "large"},
        "by_word": {"kind": "buckets", "column": "amount", "by": "word", "bins": 4},
        "by_side": {"kind": "buckets", "column": "amount", "by": "side", "bins": 4},
        "log": {"kind": "zscore", "column": "amount", "log": True, "by": "side"},
        "note": {"kind": "text", "vocabulary_size": 270},
    }
    notes = [f"paid {word} shop" for word in rng.choice(["corner", "coffee", "copper"], 400)]
    table = events(odd=odd, large=large, note=notes, side=np.arange(400) % 50 > 0)
    compared(columns_of(fields), tmp_path, limit="100KB", tables={"events": table}, samples=samples())


def test_one_cell_types_a_csv_column_in_every_shard(tmp_path):
    def but_last(values, last):
        return [*map(str, values[:-1]), last]

    numbers = np.arange(200) % 12
    columns = {"cents": but_last(numbers, "0.5"), "code": but_last(numbers, "007"), "rank": but_last(numbers, "x")}
    columns |= {"twins": but_last(numbers + 0.5, "0.5e0"), "plain": but_last(numbers, "NA")}
    table = events(200, time=[5] * 200, key=[f"{key}.0" for key in np.arange(200) % 24], **columns)
    spec = columns_of({"cents": "raw", "code": "vocabulary", "twins": "vocabulary", "plain": "vocabulary"})
    spec["tables"] = {"events": TICKS | {"ties": "rank"}}
    given = {"tables": {"events": write_csv(tmp_path, "events", table)}, "samples": samples(60)}
    compared(spec, tmp_path / "cache", limit="70KB", **given)


def test_one_fine_time_makes_every_shard_count_nanoseconds(tmp_path):
    times = pa.array([*range(0, 399_000, 1000), 7], pa.timestamp("ns"))
    table = {"entity": "key", "time": "time"}
    cutoffs = samples(time=pa.array(np.arange(30) * 10, pa.timestamp("us")))
    spec = spec_of(tables={"events": table}, samples=table)
    assert compared(spec, tmp_path, tables={"events": events(time=times)}, samples=cutoffs).fitted.clock == "ns"


@pytest.mark.parametrize(
    "own",
    [
        None,
        {"table": "events", "every": "event", "where": [["amount", ">", 1.2]], "passthrough": ["word"]},
        {"table": "events", "every": 40, "start": 10, "end": 95, "split": {"kind": "time", "starts": {"test": 80}}},
    ],
    ids=["entities", "events", "schedule"],
)
def test_generated_samples_keep_their_numbers(own, tmp_path):
    keys = [None if row % 37 == 0 else f"user {row * 7 % 24}" for row in range(400)]
    spec = spec_of(samples=own, history={"max_events": 8, "stride": None if own else 8})
    spec |= {"fit_split": "train"} if own and "split" in own else {}
    compared(spec, tmp_path, limit="100KB" if own else "40KB", tables={"events": events(key=keys)})


def test_labels_go_by_the_end_of_all_data_and_by_splits_that_a_shard_lacks(tmp_path):
    label = {"kind": "label", "table": "events", "window": 8, "aggregate": "count"}
    spec = spec_of(samples=TICKS | {"split": "split"}, fit_split="train", targets={"soon": label})
    cutoffs = samples(time=[*range(50, 78), 80, 91], split=["train"] * 28 + ["valid", "test"])
    compared(spec, tmp_path, tables={"events": events()}, samples=cutoffs)


def test_nested_tokens_are_as_wide_as_the_longest_event_of_any_shard(tmp_path):
    spec = spec_of({"tags": "vocabulary"}, history={"kind": "nested"}, targets={})
    table = events(200, tags=[[1]] * 199 + [[1, 2, 3]])
    data = compared(spec, tmp_path, limit="30KB", tables={"events": table}, samples=samples(24, key=range(24)))
    assert {batch.inputs["history"]["ids"].shape[2] for batch in data.loader(batch_size=24, shuffle=True)} == {3}


def linked_spec():
    tables = {"events": TICKS | {"links": {"word": "words", "key": "people"}}, "words": {"key": "word"}}
    return spec_of({"word.size": "vocabulary", "key.age": "buckets"}, tables=tables | {"people": {"key": "key"}})


def test_each_shard_has_a_linked_table_whole(tmp_path):
    tables = {"events": events(), "words": {"word": ["a", "cc", "é"], "size": [1, 2, 1]}}
    tables["people"] = {"key": range(20), "age": range(20, 40)}
    data = compared(linked_spec(), tmp_path, tables=tables, samples=samples())
    assert data.left_out["events"]["unmatched.word"] > 100


def test_what_cannot_be_sharded_says_what_it_needs(tmp_path):
    tables = {"events": events(), "words": {"word": list(map(str, range(300))), "size": range(300)}}
    tables["people"] = {"key": [1], "age": [1]}
    limited = partial(eb.prepare, device="cpu", cache=tmp_path, memory_limit="30KB")
    with refused(r"tables\.words: cannot be sharded by entity.* about \d+.* KiB. Raise `memory_limit` to"):
        limited(linked_spec(), tables=tables, samples=samples())
    graph = {"kind": "graph", "root": "people", "nodes": {"people": {"age": "raw"}}, "hops": []}
    spec = {"tables": {"people": {"key": "key"}}, "inputs": {"around": graph}}
    people = {"people": {"key": range(1000), "age": range(1000)}}
    with refused(r"inputs\.around: .* needs all tables in memory at once: about \d+.* KiB"):
        limited(spec, tables=people)
    assert len(limited(spec, tables=people, memory_limit="1MB")) == 1000


def test_samples_of_a_linked_table_are_sharded_as_the_refusal_says(tmp_path):
    visits = events(40, id=range(40))
    given = {"events": events(visit=np.arange(400) % 40), "visits": visits}
    tables = {"events": TICKS | {"links": {"visit": "visits"}}, "visits": TICKS | {"key": "id"}}
    spec = spec_of({"visit.word": "vocabulary"}, tables=tables, samples={"table": "visits"})
    with refused("make the samples from a second table with the same `path`"):
        eb.prepare(spec, tables=given, device="cpu", cache=tmp_path, memory_limit="60KB")
    spec |= {"tables": tables | {"again": TICKS}, "samples": {"table": "again"}}
    compared(spec, tmp_path, limit="60KB", tables=given | {"again": visits})


def test_bad_rows_are_refused_as_in_memory(tmp_path):
    limited = partial(eb.prepare, spec_of(), device="cpu", cache=tmp_path, memory_limit="40KB", tables=GIVEN["tables"])
    with refused(r"samples\.time: is empty .* first in row 29 "):
        limited(samples=samples(time=[50] * 29 + [None]))
    with refused(r"tables\.events: no row has a sample's key"):
        limited(samples=samples(key=range(100, 130)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"memory_limit": "1GB", "cache": None}, "need a folder to save in"),
        ({"memory_limit": "a lot"}, "expected a size such as '4GB'"),
        ({"memory_limit": 4}, "is 4 bytes"),
        ({"client": "localhost"}, "expected a dask.distributed.Client"),
    ],
)
def test_bad_options_are_refused(options, message, tmp_path):
    with refused(message):
        eb.prepare(spec_of(), **GIVEN, **{"cache": tmp_path} | options)


def counting(monkeypatch, module, name, *, stop_when=lambda *_: False):
    calls, function = [], getattr(module, name)

    def counted(*arguments):
        if stop_when(calls, *arguments):
            raise KeyboardInterrupt
        calls.append(arguments)
        return function(*arguments)

    monkeypatch.setattr(module, name, counted)
    return calls


def test_an_interrupted_run_goes_on_from_its_finished_shards(tmp_path, monkeypatch):
    limited = partial(eb.prepare, spec_of(), device="cpu", cache=tmp_path, memory_limit="40KB", **GIVEN)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        counting(patch, tasks, "_work", stop_when=lambda calls, *_: sum(call[0].builds for call in calls) == 2)
        limited()
    parsed, worked = counting(monkeypatch, spilling, "_chunks"), counting(monkeypatch, tasks, "_work")
    data = limited()
    assert (len(parsed), len(worked)) == (0, shard_count(data) - 2)
    assert_same(data, eb.prepare(spec_of(), device="cpu", **GIVEN))

    worked.clear()
    assert limited().fingerprint == data.fingerprint
    assert not worked
    next(tmp_path.glob("shard-*/arrays-0.safetensors")).unlink()
    with pytest.warns(CacheWarning, match="arrays-0.safetensors is missing"):
        assert each_sample(limited()) == each_sample(data)
    assert len(worked) == 1


def test_new_files_extend_a_store_and_the_old_ones_are_not_parsed(tmp_path, monkeypatch):
    (folder := tmp_path / "events").mkdir()
    pyarrow.parquet.write_table(events(300), folder / "b.parquet")
    given = {"tables": {"events": folder}, "samples": write_csv(tmp_path, "samples", samples())}
    spec = columns_of({"word": "vocabulary", "amount": "zscore"})
    limited = partial(eb.prepare, spec, device="cpu", memory_limit="40KB", **given)
    fitted = limited(cache=tmp_path / "cache").fitted

    write_csv(folder, "a", events(100, seed=9, word=["new"] * 100))
    parsed = counting(monkeypatch, spilling, "_chunks")
    grown = limited(cache=tmp_path / "cache", fitted=fitted)
    assert [job.source.files[0].label for (job,) in parsed] == ["a.csv"]
    whole = eb.prepare(spec, device="cpu", fitted=fitted, **given)
    assert_same(grown, whole)
    assert grown.unknown_rates == whole.unknown_rates == {"inputs.own.events.events.word": 0.25}
    rebuilt = limited(cache=tmp_path / "other", fitted=fitted)
    assert grown.fingerprint == rebuilt.fingerprint
    assert (
        grown.loader(batch_size=9, bucket=True).state_dict() == rebuilt.loader(batch_size=9, bucket=True).state_dict()
    )


def test_a_changed_file_and_a_damaged_run_are_parsed_again(tmp_path):
    given = {"tables": {"events": write_csv(tmp_path, "events", events(60))}, "samples": samples(5)}
    compared(spec_of(), tmp_path / "cache", least_shards=1, **given)
    for run in tmp_path.glob("cache/run-*/arrays-0.safetensors"):
        run.write_bytes(run.read_bytes()[:-1] + b"!")
    write_csv(tmp_path, "events", events(60, seed=2))
    with pytest.warns(CacheWarning, match="checksum does not match"):
        compared(spec_of(), tmp_path / "cache", least_shards=1, **given)


def test_a_giant_entity_is_never_read_whole(tmp_path, monkeypatch):
    keys, times = np.where(np.arange(900) % 9, 5, np.arange(900) % 24), [None, *np.arange(899) % 450]
    given = {
        "tables": {"events": events(900, key=keys, time=times), "people": {"key": range(24), "age": range(24)}},
        "samples": samples(key=[5, 5, 5, *range(27)], time=[0, 200, 200, *range(300, 327)]),
    }
    fields = {"word": "vocabulary", "amount": "buckets", "age": {"kind": "buckets", "time": "age"}}
    spec = spec_of(fields, history={"max_events": 3}, tables={"events": TICKS, "people": {"key": "key"}})
    spec["inputs"]["profile"] = {"kind": "columns", "entity": {"people": {"age": "zscore"}}}
    numbered = counting(monkeypatch, tasks, "_numbered")
    compared(spec, tmp_path, limit="100KB", **given)
    assert max(len(rows["events"]) for _, rows, _ in numbered) < 450


def test_a_giant_whose_rows_are_all_needed_has_a_shard_of_its_own(tmp_path, caplog):
    keys = np.where(np.arange(400) % 9, 5, np.arange(400) % 24)
    compared(spec_of(), tmp_path, tables={"events": events(key=keys)}, samples=samples(key=[5, *range(29)]))
    assert "One entity needs about" in caplog.text
    assert "under inputs.history" in caplog.text


def test_a_giant_keeps_the_old_rows_that_an_input_lists_as_facts(tmp_path):
    spec = spec_of({"word": "vocabulary"}, history={"max_events": 3})
    spec["inputs"]["facts"] = {"kind": "tokens", "entity": {"events": {"word": "vocabulary"}}, "first_only": True}
    keys = np.where(np.arange(400) % 9, 5, np.arange(400) % 24)
    compared(spec, tmp_path, tables={"events": events(key=keys)}, samples=samples(key=[5, *range(29)]))


def test_a_giant_is_filtered_in_the_precision_of_training(tmp_path):
    spec = spec_of(history={"max_events": 3}, tables={"events": TICKS | {"where": [["narrow", ">", 0.1]]}})
    keys, times = np.where(np.arange(900) % 9, 5, np.arange(900) % 24), np.arange(900)
    narrow, cutoffs = np.where(times < 50, 0.7, 0.1).astype(np.float32), samples(key=[5, *range(29)], time=[900] * 30)
    trained, widened = (events(900, key=keys, time=times, narrow=each) for each in (narrow, narrow.astype(np.float64)))
    state = eb.prepare(spec, tables={"events": trained}, samples=cutoffs, device="cpu").fitted
    compared(spec, tmp_path, limit="100KB", tables={"events": widened}, samples=cutoffs, fitted=state)


def test_a_split_with_no_label_in_any_shard_is_a_warning(tmp_path, caplog):
    spec = spec_of(samples=TICKS | {"split": "split"}, fit_split="train")
    spec["targets"] = {"y": {"kind": "label", "column": "y", "encoding": "raw"}}
    given = samples(split=["train", "test"] * 15, y=[1, *[None] * 29])
    assert shard_count(eb.prepare(spec, cache=tmp_path, memory_limit="40KB", **GIVEN | {"samples": given})) > 1
    assert [line.partition(" has ")[0] for line in caplog.messages if "this label" in line] == [
        "targets.y: no sample of 'test'"
    ]


def test_another_release_or_format_uses_no_entry_of_this_one(tmp_path, monkeypatch):
    given = {"tables": {"events": events(60)}, "samples": samples(5)}

    def entries_made():
        before = set(tmp_path.glob("*-*"))
        eb.prepare(spec_of(), device="cpu", cache=tmp_path, memory_limit="40KB", **given)
        return sorted(entry.name.partition("-")[0] for entry in set(tmp_path.glob("*-*")) - before)

    kinds = entries_made()
    assert set(kinds) == {"spill", "run", "state", "shard", "shards"}
    assert entries_made() == []
    for name, later in [("FORMAT", 2), ("__version__", "99.0")]:
        monkeypatch.setattr(task_store, name, later)
        assert entries_made() == kinds


def test_a_state_does_not_resume_on_shards_that_were_cut_elsewhere(tmp_path, monkeypatch):
    def prepare(cache):
        given = {"tables": {"events": events(600)}, "samples": samples(40)}
        return eb.prepare(spec_of(), device="cpu", cache=tmp_path / cache, memory_limit="40KB", **given)

    first = prepare("first")
    state = first.loader(batch_size=4, shuffle=True).state_dict()
    monkeypatch.setattr("eventbatch.pipeline.sharded.costs._PER_ROW", 200)
    second = prepare("second")
    assert second.fingerprint == first.fingerprint
    with refused("saved with the samples in other shards"):
        second.loader(batch_size=4, shuffle=True).load_state_dict(state)


def test_more_distinct_values_than_fit_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr(vocabulary, "_LOOKED_UP_AT_ONCE", 10)
    words = [f"w{number % 350}" for number in range(400)]
    fields = {"word": "vocabulary", "top": {"kind": "vocabulary", "column": "word", "max_size": 60}}
    everyone = samples(24, key=range(24), time=[100] * 24)
    data = compared(columns_of(fields), tmp_path, tables={"events": events(word=words)}, samples=everyone)
    assert data.vocab_size("own", "word") == 4 + 350
    assert [token.value for token in data.decode("own", [4, 5, 53, 54], "top")] == ["w0", "w1", "w9", "w100"]
