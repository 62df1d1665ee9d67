"""Seeded random tables and specs, dense with ties, gaps and missing values."""

import random
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

import eventbatch as eb
from tests.support.oracle import NoMedianError, Oracle
from tests.support.oracle.histories import stream_length
from tests.support.random_cases.fields import Pool, some
from tests.support.random_cases.rows import LISTS, PLAIN, Clock, random_row
from tests.support.random_cases.specs import ROLES, Specs

__all__ = ["Case", "random_case", "random_row", "settled"]

MOST_EVENTS = 60


@dataclass
class Case:
    spec: dict
    tables: dict
    samples: list | None
    types: dict

    @cached_property
    def oracle(self):
        return Oracle(self.spec, self.tables, self.samples, self.types)

    @property
    def has_lists(self):
        return LISTS.keys() <= self.types.keys()

    def with_one_input(self, number):
        """Keep one input, what it needs and its targets, for tests that prepare hundreds of times."""
        inputs = self.spec["inputs"]
        name = sorted(inputs)[number % len(inputs)]
        inputs = {each: inputs[each] for each in (inputs[name].get("follows", name), name, "profile")}
        targets = {name: part for name, part in self.spec["targets"].items() if part.get("input", "profile") in inputs}
        return replace(self, spec=self.spec | {"inputs": inputs, "targets": targets})

    def arrow(self, rows):
        return pa.Table.from_pylist(rows, pa.schema(self.types))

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


def _tables(rng, keys, clock):
    """Return the tables' rows, and their section of the spec."""
    rows = {"people": [random_row(rng, key=key) for key in keys if key == keys[0] or rng.random() < 0.7]}
    options, times = {"people": {"key": "key"}}, [None, *map(clock.time, range(-6, 14))]
    for name in ["t0", "t1", "t2"][: rng.randint(1, 3)]:
        count = rng.choice([0, 5, 40, *[MOST_EVENTS] * 4])
        owners = rng.choices([*keys[:-1], None], [6, *[2] * (len(keys) - 2), 0.5], k=count)
        rows[name] = [random_row(rng, key=key, time=rng.choice(times)) for key in owners]
        ties = rng.choice(["source", "shuffle", {"shuffle": 7}, "amount", {"column": "word"}, "count"])
        options[name] = clock.options | some(rng, 0.6, ties=ties) | some(rng, 0.3, group=rng.choice(["basket", "flag"]))
    return rows, options


def _samples(rng, keys, clock, form):
    """Return the samples' rows, and their sections of the spec."""
    if form == "none":
        return None, {}
    rows = [random_row(rng, key=key) for key in [keys[0], *rng.choices(keys, k=rng.randint(0, 14))]]
    sections = {"samples": {"entity": "key"}}
    if form == "timed":
        sections = {"samples": clock.options | some(rng, offset=clock.duration(rng.choice([3, -2])))}
        rows = [row | {"time": clock.time(rng.randrange(-5, 18, 2))} for row in rows]
    if rng.random() < 0.6:
        sections = {"samples": sections["samples"] | {"split": "split"}, "fit_split": "train"}
        rows = [row | {"split": rng.choice(["train", "test"]) if i else "train"} for i, row in enumerate(rows)]
    return rows, sections


def settled(case):
    """Fill in what depends on the data: a number where there is no median, and widths that just suffice."""
    try:
        oracle = Oracle(case.spec, case.tables, case.samples, case.types)
        for field in oracle.fields:
            if field.options["kind"] == "threshold":
                oracle.encoder(field.key)
        for name, part in case.spec["inputs"].items():
            if part["kind"] == "nested" and not oracle.longest_event(name):
                part["max_event_tokens"] = 1
            if "width" in (layout := part.get("layout", {})):
                kept, is_flat = [oracle.kept(name, s) for s in oracle.samples], part["kind"] in ("tokens", "composite")
                longest = max(1, *(stream_length(part, events) if is_flat else len(events) for events in kept))
                # The appended mask may bring a separator of two markers.
                longest += 3 * part.get("append_mask", False)
                part["layout"] = layout | {"width": longest if layout["kind"] == "rows" else [longest, 4, 9]}
    except NoMedianError as error:
        error.args[0].written["at"] = 1
        return settled(case)
    return case


def random_case(seed, *, timed_samples=False):
    """Every third case has no lists, so that it can be written as CSV."""
    rng, has_lists = random.Random(seed), seed % 3 != 2
    key_type, keys = rng.choice(
        [(pa.int64(), [-4, 0, 9, 10, 2**53, 2**53 + 1, 77]), (pa.string(), ["007", "7", "NA", "b", "ab", "ü", "x y"])]
    )
    keys, clock = rng.sample(keys, rng.randint(2, len(keys))), Clock.random(rng)
    form = "timed" if timed_samples else rng.choice(["timed"] * 7 + ["untimed", "none"])
    (tables, options), (samples, sections) = _tables(rng, keys, clock), _samples(rng, keys, clock, form)
    for row in () if has_lists else chain(samples or (), *tables.values()):
        # In CSV an empty cell is missing, and a `nan` with no number beside it is text.
        row.update({name: None for name, value in row.items() if value == "" or value != value})
    pool = Pool(rng, clock, has_lists=has_lists, has_cutoffs=form == "timed")
    specs = Specs(rng, pool, clock, options, sections.get("samples"))
    spec = {
        "tables": options,
        **sections,
        "include_cutoff": rng.random() < 0.5,
        "encoders": pool.encoders,
        "id_spaces": {"main": {"roles": ROLES}, "other": {"roles": ROLES[::-1]}},
        "inputs": (inputs := specs.inputs()),
        "targets": specs.targets(inputs),
    }
    types = {"key": key_type, "time": clock.type, "split": pa.string(), **PLAIN, **(LISTS if has_lists else {})}
    return settled(Case(spec, tables, samples, types))
