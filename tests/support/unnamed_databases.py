"""Random relational databases whose names say nothing, with the entity and the links that they were made with.

Every table's size, way of numbering and popularity of ids is drawn by itself, so ids overlap between tables, and
sizes may be equal by chance. Columns are shuffled and named c0, c1 and so on. Each table has decoys: integer measures,
small categories and text.

Run this module to measure `init`: `python -m tests.support.unnamed_databases FIRST_SEED COUNT [harsh]`.
"""

import logging
import re
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import yaml

from eventbatch.tools.init import draft_spec

DAY = 86_400
YEAR = 365 * DAY
START = 1_700_000_000


@dataclass(eq=False)
class Things:
    """A set of ids, such as the users. No table need list them."""

    ids: np.ndarray
    popularity: np.ndarray
    listed_in: tuple[str, str] | None = None
    """The table and the column that list them."""
    held_in: list[tuple[str, str]] = field(default_factory=list)
    """The other columns that hold them."""


class Database:
    """With `harsh`, there is also what values often cannot show: tiny lookups, one-to-one tables and stray ids."""

    def __init__(self, seed, *, harsh=False):
        self.random = np.random.default_rng(seed)
        self.harsh = harsh
        self.tables = {}
        self.things = []
        self.names = [f"t{letter}" for letter in self.random.permutation(list("abcefghijklmnopqruvwxyz"))]
        self.prefixes = list(self.random.permutation(list("ABCDEFGHJKLMNPQRSTUVWXYZ")))

        self.entity = self.new_things(self.size(30, 400))
        count = len(self.entity.ids)
        # Entities either are there all along, or arrive over time. Their ids may follow their arrival.
        self.arrivals = self.random.uniform(0, 0.8 * YEAR, count) * self.chance(0.6)
        if self.chance(0.6):
            self.arrivals.sort()
        has_entity_table = self.chance(0.7)
        if has_entity_table:
            self.add_entity_table()
        self.lookups = []
        count_of_tables = self.random.integers(1, 4)
        # One table has no lookup. Otherwise a lookup could explain as many timed rows as the entity, and be as right.
        plain = self.random.integers(count_of_tables)
        for number in range(count_of_tables):
            self.add_events(has_lookups=number != plain)
        if has_entity_table and self.chance(0.3):
            self.add_bridge()
        if has_entity_table and harsh and self.chance(0.4):
            chosen = np.flatnonzero(self.random.random(count) < self.random.choice([0.3, 1]))
            self.add_table(len(chosen), holds=[(self.entity, chosen)])

    def chance(self, share):
        return self.random.random() < share

    def size(self, low, high):
        return int(np.exp(self.random.uniform(np.log(low), np.log(high))))

    def new_things(self, count):
        random = self.random
        numbers = np.arange(1, count + 1)
        style = random.choice(["counted", "gaps", "offset", "prefixed", "hex"], p=[0.55, 0.15, 0.1, 0.1, 0.1])
        if style == "gaps":
            ids = np.sort(random.choice(int(count * random.uniform(1.1, 2)), count, replace=False)) + 1
        elif style == "offset":
            ids = numbers + random.choice([100, 1000, 10_000])
        elif style == "prefixed":
            prefix = self.prefixes.pop()
            ids = np.array([f"{prefix}{number:04}" for number in numbers])
        elif style == "hex":
            ids = np.array([f"x{number:010x}" for number in random.choice(2**40, count, replace=False)])
        else:
            ids = numbers
        popularity = random.lognormal(0, random.choice([0, 0.5, 1]), count)
        if self.harsh and self.chance(0.3):
            popularity = 1 / numbers
        self.things.append(Things(ids, popularity / popularity.sum()))
        return self.things[-1]

    def draw(self, things, rows):
        return self.random.choice(len(things.ids), rows, p=things.popularity)

    def decoy(self, rows):
        random = self.random
        makers = [
            lambda: random.integers(1, random.integers(2, 13), rows, endpoint=True),
            lambda: random.integers(0, random.integers(1, 8), rows, endpoint=True),
            lambda: random.integers(1, random.choice([24, 31, 52, 60, 100]), rows, endpoint=True),
            lambda: random.integers(18, random.integers(60, 95), rows),
            lambda: random.geometric(random.uniform(0.03, 0.6), rows),
            lambda: random.poisson(random.uniform(2, 60), rows) + 1,
            lambda: np.ceil(random.lognormal(random.uniform(1, 5), random.uniform(0.3, 1), rows)).astype(int),
            lambda: random.choice(["red", "green", "blue", "grey"], rows),
            lambda: random.normal(50, 20, rows).round(2),
        ]
        return makers[random.integers(len(makers))]()

    def add_table(self, rows, *, lists=None, holds=(), seconds=None):
        """Add a table that `lists` some things, and `holds` others, each given with the position of each row's one."""
        name = self.names.pop()
        columns = [(None, self.decoy(rows)) for _ in range(self.random.integers(1, 4))]
        for things, positions in holds:
            values = things.ids[positions]
            if self.harsh and values.dtype.kind == "i" and self.chance(0.15):
                values = np.where(self.random.random(rows) < 0.02, self.random.choice([0, -1, 99_999]), values)
            columns.append((things, values))
        if lists:
            columns.append((lists, lists.ids))
        if seconds is not None:
            columns.append((None, (START + seconds).astype("datetime64[s]")))

        order = np.arange(rows) if self.chance(0.7) else self.random.permutation(rows)
        self.tables[name] = {}
        for number, position in enumerate(self.random.permutation(len(columns))):
            things, values = columns[position]
            self.tables[name][f"c{number}"] = values[order]
            if things is not None and things is lists:
                things.listed_in = name, f"c{number}"
            elif things is not None:
                things.held_in.append((name, f"c{number}"))

    def new_lookup(self, most):
        """Add a table of things, which may itself refer to a smaller one."""
        things = self.new_things(self.size(3 if self.harsh else 14, most))
        count = len(things.ids)
        holds = []
        if count > 60 and self.chance(0.4):
            parent = self.new_lookup(count // 3)
            holds.append((parent, self.draw(parent, count)))
        self.add_table(count, lists=things, holds=holds)
        return things

    def some_lookups(self, rows):
        chosen = [things for things in self.lookups if self.chance(0.3)]
        if len(self.lookups) < 3 and self.chance(0.5):
            self.lookups.append(self.new_lookup(300))
            chosen.append(self.lookups[-1])
        return [(things, self.draw(things, rows)) for things in chosen]

    def add_entity_table(self):
        count = len(self.entity.ids)
        holds = []
        if count > 60 and self.chance(0.3):
            region = self.new_lookup(count // 3)
            holds.append((region, self.draw(region, count)))
        seconds = self.arrivals.astype(int) if self.arrivals.any() and self.chance(0.6) else None
        self.add_table(count, lists=self.entity, holds=holds, seconds=seconds)

    def add_events(self, *, has_lookups):
        rows = int(len(self.entity.ids) * self.random.uniform(2, 10)) + 100
        owners = self.draw(self.entity, rows)
        seconds = self.random.uniform(self.arrivals[owners], YEAR).astype(int)
        in_time = np.argsort(seconds)
        owners, seconds = owners[in_time], seconds[in_time]
        has_children = self.chance(0.35)
        events = self.new_things(rows) if has_children or self.chance(0.5) else None
        lookups = self.some_lookups(rows) if has_lookups else []
        self.add_table(rows, lists=events, holds=[(self.entity, owners), *lookups], seconds=seconds)
        if has_children:
            self.add_children(events, owners, seconds, depth=1)

    def add_children(self, parents, owners, seconds, depth):
        """Add rows such as an order's lines, which may lack an entity or a time of their own."""
        counts = self.random.poisson(self.random.uniform(0.5, 1.5), len(owners)) + self.chance(0.5)
        positions = np.repeat(np.arange(len(owners)), counts)
        rows = len(positions)
        holds = [(parents, positions), *self.some_lookups(rows)]
        if self.chance(0.25):
            holds.append((self.entity, owners[positions]))
        seconds = seconds[positions] + self.random.integers(0, 3 * DAY, rows)
        has_children = depth < 2 and self.chance(0.25)
        children = self.new_things(rows) if has_children or self.chance(0.3) else None
        self.add_table(rows, lists=children, holds=holds, seconds=seconds if self.chance(0.5) else None)
        if has_children:
            self.add_children(children, owners[positions], seconds, depth + 1)

    def add_bridge(self):
        others = self.new_lookup(300)
        rows = int(max(len(self.entity.ids), len(others.ids)) * self.random.uniform(1.5, 4))
        self.add_table(rows, holds=[(things, self.draw(things, rows)) for things in (self.entity, others)])

    def write(self, folder):
        folder.mkdir()
        for name, columns in self.tables.items():
            if self.chance(0.3):
                pyarrow.csv.write_csv(pa.table(columns), folder / f"{name}.csv")
            else:
                pq.write_table(pa.table(columns), folder / f"{name}.parquet")
        return folder


def _joins_of(spec):
    """Return the pairs of columns that a spec's links join, and the columns that it takes for the entity."""
    tables = spec["tables"]
    pairs = set()
    entity_columns = set()
    profiles = (spec["inputs"].get("profile") or {}).get("entity") or {}
    linked = set()
    for name, table in tables.items():
        for column, link in table.get("links", {}).items():
            if isinstance(link, str):
                pairs.add(((name, column), (link, tables[link]["key"])))
                linked.add(link)
            else:
                entity_columns |= {(name, link["columns"]), (link["table"], link["many"])}
    for name, table in tables.items():
        if "entity" in table and "." not in table["entity"]:
            entity_columns.add((name, table["entity"]))
        elif "entity" in table:
            *links, column = table["entity"].split(".")
            for link in links:
                name = tables[name]["links"][link]
            entity_columns.add((name, column))
        elif "key" in table and (name in profiles or name not in linked):
            entity_columns.add((name, table["key"]))
    return pairs, entity_columns


@dataclass
class Verdict:
    has_entity: bool
    """Whether the draft's entity columns are all the true entity's."""
    missed: list
    """The columns that hold ids, and that the draft does not join."""
    wrong: list
    """The pairs of columns that the draft joins, and that hold different things."""
    uncommented: list
    """Those of the missed that no comment offers."""

    @property
    def is_right(self):
        return self.has_entity and not self.missed and not self.wrong


def judge(database, text):
    pairs, entity_columns = _joins_of(yaml.safe_load(text))
    things_at = {place: things for things in database.things for place in [things.listed_in, *things.held_in]}
    joined = [*pairs, *combinations(sorted(entity_columns), 2)]
    wrong = [(one, other) for one, other in joined if things_at.get(one, one) is not things_at.get(other, other)]
    has_entity = all(things_at.get(place) is database.entity for place in entity_columns)

    missed = []
    for things in database.things:
        if things is database.entity and has_entity:
            missed += [place for place in [*things.held_in, things.listed_in] if place and place not in entity_columns]
        elif things.listed_in:
            missed += [place for place in things.held_in if (place, things.listed_in) not in pairs]
    offered = set(re.findall(r"\w+\.c\d+", " ".join(re.findall(r"--link \S+", text))))
    return Verdict(has_entity, missed, wrong, [place for place in missed if ".".join(place) not in offered])


def measure(seeds, *, harsh):
    totals = Counter()
    for seed in seeds:
        database = Database(seed, harsh=harsh)
        with tempfile.TemporaryDirectory() as folder:
            verdict = judge(database, draft_spec(database.write(Path(folder) / "tables")))
        totals["databases"] += 1
        totals["wholly right"] += verdict.is_right
        totals["with the entity"] += verdict.has_entity
        totals["with a wrong join"] += bool(verdict.wrong)
        totals["columns to join"] += sum(len(things.held_in) for things in database.things)
        totals["columns missed"] += len(verdict.missed)
        if not verdict.is_right:
            print(seed, verdict)
    return dict(totals)


if __name__ == "__main__":
    logging.getLogger("eventbatch").setLevel(logging.ERROR)
    first, count = map(int, sys.argv[1:3])
    print(measure(range(first, first + count), harsh="harsh" in sys.argv))
