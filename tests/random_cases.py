"""Seeded random tables and specs, dense with ties, gaps and missing values."""

import random
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

import eventbatch as eb
from tests.helpers import TICKS

TYPES = {"word": pa.string(), "amount": pa.float64(), "count": pa.int64(), "flag": pa.bool_(), "label": pa.int64()}
MOST_EVENTS = 70


def random_row(rng, **own):
    values = {
        "word": rng.choice(["a", "a", "b", "B", "é", "cc", f"rare{rng.randrange(30)}"]),
        "amount": rng.choice([0.0, -0.0, 2.5, float("nan"), rng.gauss(0, 10), rng.gauss(0, 10)]),
        "count": rng.choice([0, 1, 1, rng.randrange(-50, 50)]),
        "flag": rng.random() < 0.3,
        "label": rng.randrange(5),
    }
    return {name: None if rng.random() < 0.12 else value for name, value in values.items()} | own


def random_encoding(rng, column, *, ids_only=False):
    vocabulary = {"kind": "vocabulary", **rng.choice([{}, {}, {"max_size": 2}, {"min_count": 3}])}
    cuts = rng.choice([{"bins": rng.randint(1, 9)}, {"bins": 4}, {"boundaries": [-3, 0, 0.5, 2.5]}])
    choices = [vocabulary]
    if column != "word":
        choices.append({"kind": "buckets", "separate_zero": rng.random() < 0.4, **cuts})
        choices += [] if ids_only else [{"kind": "zscore"}, {"kind": "raw"}]
    return rng.choice(choices)


def random_fields(rng, *, prefix="", ids_only=False):
    columns = rng.sample(["word", "amount", "count", "flag"], rng.randint(1, 3))
    renamed = {column: {"column": column} if prefix else {} for column in columns}
    return {prefix + column: random_encoding(rng, column, ids_only=ids_only) | renamed[column] for column in columns}


def random_history(rng, kind, tables):
    chosen = rng.sample(tables, rng.randint(1, len(tables)))
    events = {table: random_fields(rng, ids_only=kind == "tokens") for table in chosen}
    if kind == "columns":
        shared = {name: encoding for fields in events.values() for name, encoding in fields.items()}
        events = {table: {name: shared[name] for name in fields} for table, fields in events.items()}
    limit = rng.choice([None, None, 1, 3, 10])
    longest = 3 * (limit or len(chosen) * MOST_EVENTS)
    padded = {"kind": "padded", "side": rng.choice(["left", "right"])}
    layouts = [padded, padded | {"multiple": 8}, padded | {"width": [longest, 4, 9]}]
    return {
        "kind": kind,
        "events": events,
        "max_events": limit,
        "keep": rng.choice(["first", "last"]),
        "order": rng.choice(["ascending", "descending"]),
        "layout": rng.choice([*layouts, {"kind": "packed"}, {"kind": "packed"}, {"kind": "rows", "width": longest}]),
        "extras": rng.choice([[], ["position_ids"]]),
        "id_dtype": rng.choice(["int64", "int32"]),
    }


@dataclass
class Case:
    spec: dict
    tables: dict
    samples: list | None
    key_type: pa.DataType

    def arrow(self, rows, *, timed=True):
        types = {"key": self.key_type, **TYPES, "split": pa.string()} | ({"time": pa.int64()} if timed else {})
        return pa.Table.from_pylist(rows, pa.schema(types))

    def prepare(self, device, *, form="arrow", folder=None, fitted=None):
        def given(name, rows):
            table = self.arrow(rows)
            if form == "arrow":
                return pa.Table.from_batches(table.to_batches(max_chunksize=17), table.schema)
            write = pyarrow.csv.write_csv if form == "csv" else pyarrow.parquet.write_table
            (folder / name).mkdir()
            for number, start in enumerate((0, MOST_EVENTS // 2)):
                write(table.slice(start, None if start else MOST_EVENTS // 2), folder / name / f"{number}.{form}")
            return folder / name

        tables = {name: given(name, rows) for name, rows in self.tables.items()}
        samples = None if self.samples is None else given("samples", self.samples)
        return eb.prepare(self.spec, tables=tables, samples=samples, fitted=fitted, device=device)


def random_case(seed, *, timed_samples=False):
    rng = random.Random(seed)
    key_type, keys = rng.choice(
        [(pa.int64(), [-4, 0, 9, 10, 2**53, 2**53 + 1, 77]), (pa.string(), ["007", "7", "NA", "b", "ab", "ü", "x y"])]
    )
    keys = rng.sample(keys, rng.randint(2, len(keys)))
    event_tables = ["t0", "t1", "t2"][: rng.randint(1, 3)]
    tables = {"people": [random_row(rng, key=key) for key in keys if key == keys[0] or rng.random() < 0.7]}
    for name in event_tables:
        count = rng.choice([0, 5, 40, MOST_EVENTS, MOST_EVENTS])
        owners = rng.choices([*keys[:-1], None], [6, *[2] * (len(keys) - 2), 0.5], k=count)
        tables[name] = [random_row(rng, key=key, time=rng.choice([None, *range(-6, 14)])) for key in owners]

    inputs = {name: random_history(rng, "tokens", event_tables) for name in ("first", "second", "third")}
    inputs["recent"] = random_history(rng, "columns", event_tables)
    inputs["profile"] = {"kind": "columns", "entity": {"people": random_fields(rng)}}
    rates = {
        f"{draw}_rate": rng.choice([0, 0, 0.02, 0.3, 0.3, 1][: 5 + (seed % 7 == 0)])
        for draw in ("token", "event", "field")
    }
    spec = {
        "tables": {"people": {"key": "key"}} | dict.fromkeys(event_tables, TICKS),
        "include_cutoff": rng.random() < 0.5,
        "inputs": inputs,
        "targets": {
            "mlm": {"kind": "masked", "input": "first", **rates},
            "next": {"kind": "next_token", "input": "second"},
        },
    }
    form = "timed" if timed_samples else rng.choice(["timed"] * 6 + ["untimed", "none"])
    if form == "none":
        return Case(spec, tables, None, key_type)

    samples = [random_row(rng, key=key) for key in [keys[0], *rng.choices(keys, k=rng.randint(0, 24))]]
    spec["samples"] = {"entity": "key"}
    inputs["profile"]["sample"] = random_fields(rng, prefix="own_")
    spec["targets"]["outcome"] = {"kind": "label", "column": "label", "encoding": random_encoding(rng, "label")}
    if form == "timed":
        spec["samples"] = TICKS | {"offset": rng.choice([0, 0, 3, -2])}
        samples = [sample | {"time": rng.randrange(-7, 16, 2)} for sample in samples]
    if rng.random() < 0.6:
        spec["samples"], spec["fit_split"] = spec["samples"] | {"split": "split"}, "train"
        samples = [s | {"split": rng.choice(["train", "test"]) if i else "train"} for i, s in enumerate(samples)]
    return Case(spec, tables, samples, key_type)
