"""Which rows a sample sees, in which order, and what fitting makes of them."""

from functools import cache

import pyarrow as pa

from tests.support.oracle import encoders
from tests.support.oracle.encoders import FIRST, MISSING, UNKNOWN, Encoder, NoMedianError
from tests.support.oracle.fields import SAMPLES, fields_of
from tests.support.oracle.hashes import chain, hash_of, is_missing


def numbered(rows):
    return [row | {"#": number} for number, row in enumerate(rows)]


class Tables:
    """Tables and samples are lists of dicts, with the columns `key` and `time`, and `split` for samples."""

    def __init__(self, spec, tables, samples, types):
        self.spec, self.types, self.parts = spec, types, spec["inputs"] | spec["targets"]
        self.tables = {name: numbered(rows) for name, rows in tables.items()}
        self.fields = [field for name, part in self.parts.items() for field in fields_of(spec, name, part)]
        if samples is None:
            used = {table for field in self.fields for table in field.tables} - {SAMPLES}
            keys = {row["key"] for table in used for row in tables[table] if row.get("time", 0) is not None}
            samples = [{"key": key} for key in sorted(keys - {None})]
        self.tables[SAMPLES] = numbered(samples)
        self.fit_samples = list(filter(self.is_fitted, self.tables[SAMPLES]))
        self.groups, self.fit_rows, self.encoder = cache(self._groups), cache(self._fit_rows), cache(self._encoder)

    def own(self, name, use):
        return [field for field in self.fields if (field.owner, field.use) == (name, use)]

    def is_fitted(self, sample):
        return sample.get("split") == self.spec.get("fit_split")

    def cutoff(self, sample):
        return sample["time"] + encoders.count_of(self.spec["samples"].get("offset", 0)) if "time" in sample else None

    def sees(self, sample, row, window=None):
        if row["key"] != sample["key"] or row.get("time", 0) is None:
            return False
        cutoff = self.cutoff(sample)
        if cutoff is None or "time" not in row:
            return True
        age, most = cutoff - row["time"], encoders.count_of(window) if window else float("inf")
        return 0 <= age < most if self.spec["include_cutoff"] else 0 < age <= most

    def row_of(self, table, sample):
        """Return a sample's own row, or its entity's in a keyed table."""
        rows = [sample] if table is SAMPLES else [row for row in self.tables[table] if row["key"] == sample["key"]]
        return rows[0] if rows else {"#": -1}

    def _groups(self, table, key):
        """Return an entity's events in a table, each a list of rows."""
        options, groups = self.spec["tables"][table], {}
        ties = {"source": {}, "shuffle": {"shuffle": 0}}.get(str(ties := options.get("ties", "source")), ties)
        ties = {"column": ties} if isinstance(ties, str) else ties
        shown = [field for field in self.fields if table in field.tables and not field.is_label]
        content = {f.column for f in shown if "time" not in f.options and f.options["kind"] not in ("name", "tuple")}
        content = sorted((content | {options.get("group")} | {field.options.get("by") for field in shown}) - {None})

        def rank(row):
            if "shuffle" in ties:
                return chain(hash_of(key), row["time"], 0, ties["shuffle"], *(hash_of(row[c]) for c in content)) ^ 2**63
            return (1, 0) if is_missing(value := row.get(ties.get("column"))) else (0, value)

        rows = [row for row in self.tables[table] if row["key"] == key and row["time"] is not None]
        for row in sorted(rows, key=lambda row: (row["time"], rank(row))):
            group = row.get(options.get("group"))
            groups.setdefault(row["#"] if is_missing(group) else (row["time"], group), []).append(row)
        return list(groups.values())

    def _fit_rows(self, table):
        if table is SAMPLES:
            return self.fit_samples
        return [row for row in self.tables[table] if any(self.sees(sample, row) for sample in self.fit_samples)]

    def vector_size(self, field):
        kind = None if "time" in field.options else self.types[field.column]
        return field.options["kind"] == "raw" and field.options.get("size", getattr(kind, "list_size", None))

    def is_list(self, field):
        return "time" not in field.options and pa.types.is_nested(self.types[field.column])

    def has_several(self, field):
        return field.options["kind"] == "text" or (self.is_list(field) and not self.vector_size(field))

    def value(self, field, table, row):
        if "time" in field.options:
            return encoders.calendar_part(field.options["time"], self.cutoff(row) if table is SAMPLES else row["time"])
        return row.get(field.column)

    def seen_by_fitting(self, fields):
        """Return the (value, group) pairs of fields that share a fit. A column that several read counts once."""
        uses = {(t, str(f.options.get("time", f.column)), f.options.get("by")): f for f in fields for t in f.tables}
        return [
            (item, row.get(by))
            for (table, _, by), field in uses.items()
            for row in self.fit_rows(table)
            for value in [self.value(field, table, row)]
            for item in (value if isinstance(value, list) else [value])
        ]

    def _encoder(self, key):
        sharing = [field for field in self.fields if field.key == key]
        first = (fields := [field for field in sharing if not field.is_label] or sharing)[0]
        if first.options["kind"] == "name":
            return Encoder(1, None)
        if first.options["kind"] == "tuple":
            return encoders.listed(self._tuples(first.owner))
        pairs = self.seen_by_fitting(fields)
        needs_median = first.options["kind"] == "threshold" and first.options.get("at", "median") == "median"
        if needs_median and all(is_missing(value) for value, _ in pairs):
            raise NoMedianError(first)
        return encoders.fit(first.options, pairs)

    def encoded(self, field, value, group=None):
        """Return the (number or id, present) pairs of one value. Ids count as if the field had its own space."""
        if is_missing(value):
            return [(MISSING if field.gives_ids else 0, False)]
        result = self.encoder(field.key).of(value, group)
        if not field.gives_ids:
            return [(result, True)]
        return [(UNKNOWN if i is None else FIRST + i, True) for i in (result if isinstance(result, list) else [result])]

    def pieces(self, field, table, row):
        """Return the pairs of a row, or None for a list or a text that is missing."""
        value, group = self.value(field, table, row), row.get(field.options.get("by"))
        if size := self.vector_size(field):
            return [([0] * size, False) if value is None or any(map(is_missing, value)) else (value, True)]
        if value is None and self.has_several(field):
            return None
        items = value if isinstance(value, list) else [value]
        return [piece for item in items for piece in self.encoded(field, item, group)]

    def members(self, name, table):
        return [field for field in self.own(name, "members") if table in field.tables]

    def tuple_of(self, name, table, row, *, even_if_dropped=False):
        """Return a row's table and its members' ids, or None if it lacks one that is required."""
        part = self.parts[name]
        ids = {field.name: self.pieces(field, table, row)[0][0] for field in self.members(name, table)}
        is_whole = all(ids.get(field) != MISSING for field in part.get("required", ()))
        return (list(part["events"]).index(table), *ids.values()) if is_whole or even_if_dropped else None

    def _tuples(self, name):
        part, tables = self.parts[name], list(self.parts[name]["events"])
        if given := part.get("vocabulary"):
            return [
                (tables.index(t), *(self.encoded(f, v)[0][0] for f, v in zip(self.members(name, t), row, strict=True)))
                for t, rows in (given if isinstance(given, dict) else {tables[0]: given}).items()
                for row in rows
            ]
        tuples = [self.tuple_of(name, table, row) for table in tables for row in self.fit_rows(table)]
        return encoders.most_frequent(filter(None, tuples))[: part.get("top_k")]
