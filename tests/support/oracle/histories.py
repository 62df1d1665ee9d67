"""The events that each sample keeps, and the ids of their values."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import pairwise

from tests.support.oracle import encoders
from tests.support.oracle.encoders import FIRST, IGNORE, MISSING, UNKNOWN, count_of
from tests.support.oracle.fields import SAMPLES, Field, markers, roles_of, sections
from tests.support.oracle.hashes import DROPOUT, WINDOWS, chain, hash_of, is_below, is_missing, mix, named
from tests.support.oracle.tables import Tables


@dataclass
class Token:
    field: Field
    id: int | None
    """As if the field had its own space. An age or a gap has none yet."""
    value_position: int = 0


@dataclass
class Event:
    table: str | None
    rows: list
    time: int | None
    tokens: list
    age: int | None = None
    gap: int | None = None


def cut(items, most, keep):
    return items if most is None else items[-most:] if keep == "last" else items[:most]


def has_gap_token(part, gap):
    return "gap_token" in part and gap is not None and gap >= count_of(part["gap_token"].get("min_gap", 1))


def stream_length(part, events):
    around = len(markers(part, "before") + markers(part, "after")) + len(events) * len(markers(part, "after_each"))
    if "gap_token" in part:
        around += sum(has_gap_token(part, later.time - earlier.time) for earlier, later in pairwise(events))
    return around + sum(len(event.tokens) for event in events) + len(events[1:]) * len(markers(part, "between"))


def beside_mask(part):
    """Return an input's options with the appended mask spelled out. It stands for one more event."""
    after_each = markers(part, "after_each")
    own = {"before": markers(part, "before"), "after_each": markers(part, "between") + after_each}
    own["after"] = ["mask", *after_each, *markers(part, "after")]
    return part | {"markers": own} | ({"max_events": part["max_events"] - 1} if "max_events" in part else {})


def capped(part, events, keep):
    events, most = cut(events, part.get("max_events"), keep), part.get("max_tokens", float("inf"))
    while len(events) > 1 and stream_length(part, events) > most:
        events = cut(events, len(events) - 1, keep)
    if (over := stream_length(part, events) - most) > 0:
        return [replace(events[0], tokens=cut(events[0].tokens, len(events[0].tokens) - over, keep))]
    return events


class Oracle(Tables):
    def __init__(self, spec, tables, samples, types):
        super().__init__(spec, tables, samples, types)
        self._every_event, self.first_id = cache(self._all_events), cache(self._first_id)

    def _tokens(self, name, fields, table, row):
        """Return a row's tokens, or None if its event is skipped."""
        part, tokens = self.parts[name], []
        if part["kind"] == "composite":
            index = self.encoder(fields[0].key).of(self.tuple_of(name, table, row))
            return [Token(fields[0], UNKNOWN if index is None else FIRST + index)]
        for field in fields:
            pieces = [(None, True)] if field.time_delta else self.pieces(field, table, row)
            pieces = [(MISSING, False)] if pieces is None else pieces
            if part.get("missing") == "skip_event" and not all(present for _, present in pieces):
                return None
            ids = [number for number, present in pieces if present or part.get("missing") != "omit"]
            tokens += [Token(field, number, position) for position, number in enumerate(ids)]
        return tokens

    def _events(self, name, fields, table, groups):
        part = self.parts[name]
        for rows in groups:
            if part["kind"] == "composite":
                rows = [row for row in rows if self.tuple_of(name, table, row)]
            by_row = [self._tokens(name, fields, table, row) for row in rows]
            if rows and None not in by_row:
                tokens = [token for tokens in by_row for token in tokens]
                tokens = cut(tokens, part.get("max_event_tokens"), part.get("keep_event_tokens", "first"))
                yield Event(table, rows, None if table is SAMPLES else rows[0].get("time"), tokens)

    def _facts(self, name, field, table, key):
        """Each of an entity's values is an event of its own."""
        seen = []
        for row in (row for rows in self.groups(table, key) for row in rows):
            value = None if field.time_delta else self.value(field, table, row)
            value = [None if is_missing(item) else item for item in value] if isinstance(value, list) else value
            value = None if is_missing(value) else value, row.get(field.options.get("by"))
            if not (self.parts[name].get("first_only") and value in seen):
                yield [row]
            seen.append(value)

    def _all_events(self, name, number):
        """Return the events of a sample's entity at any time: a list for each table, or for each field of an entity."""
        part, sample = self.parts[name], self.tables[SAMPLES][number]
        fields = [field for field in self.own(name, "tokens") if not field.is_gap_token]
        strands = [(field.tables[0], [field]) for field in fields]
        if "events" in part:
            strands = [(t, [f for f in fields if t in f.tables or f.name == "tuple"]) for t in part["events"]]
        events = []
        for table, own in strands:
            if table is SAMPLES or "key" in self.spec["tables"][table]:
                groups = [[self.row_of(table, sample)]]
            elif "events" in part:
                groups = self.groups(table, sample["key"])
            else:
                groups = self._facts(name, own[0], table, sample["key"])
            events.append(list(self._events(name, own, table, groups)))
        return events

    def every_event(self, name, sample):
        return [event for strand in self._every_event(name, sample["#"]) for event in strand]

    def longest_event(self, name):
        events = [event for sample in self.tables[SAMPLES] for event in self.every_event(name, sample)]
        return max((len(event.tokens) for event in events), default=0)

    def leader(self, name):
        part = self.parts[name]
        return self.leader(part["input"]) if "input" in part else part.get("follows", name)

    def visible(self, name, sample):
        """Return the events within the window and the limits, oldest first."""
        part, events = self.parts[name], []
        for strand in self._every_event(name, sample["#"]):
            strand = [e for e in strand if e.time is None or self.sees(sample, e.rows[0], part.get("window"))]
            limit = part.get("limits", {}).get(strand[0].table) if strand else None
            events += cut(strand, limit, "first" if part.get("keep") == "first" else "last")
        return (
            events if part.get("order") == "fields" else sorted(events, key=lambda e: (e.time is not None, e.time or 0))
        )

    @cached_property
    def samples(self):
        """With a stride, each row of the samples table gives a sample for each tile."""
        name = next((name for name, part in self.parts.items() if "stride" in part), None)
        samples = []
        for number, sample in enumerate(rows := self.tables[SAMPLES]):
            ordinal = sum((s["key"], s.get("time")) == (sample["key"], sample.get("time")) for s in rows[:number])
            key, tile = chain(hash_of(sample["key"]), self.cutoff(sample) or 0, 0, ordinal), 0
            samples.append(sample | {"tile": 0, "hash": key})
            left = len(self.visible(name, sample)) - self.parts[name]["max_events"] if name else 0
            while left > 0:
                left, tile = left - self.parts[name]["stride"], tile + 1
                samples.append(sample | {"tile": tile, "hash": chain(key, tile)})
        return samples

    def kept(self, name, sample, epoch=None, *, evaluate=False):
        """Return the kept events, oldest first. With no (seed, epoch), a random window gives all that it can keep."""
        part, events = self.parts[name := self.leader(name)], self.visible(name, sample)
        keep = part.get("keep", "last")
        if keep in _OTHER:
            return capped(part, cut(events, len(events) - sample["tile"] * part.get("stride", 0), _OTHER[keep]), keep)
        if evaluate:
            return capped(part, events, "last")
        if epoch is None:
            return events
        word = chain(sample["hash"], chain(0, *epoch, WINDOWS))
        if keep == "random":
            return capped(part, events[word % (len(events) - len(capped(part, events, "last")) + 1) :], "first")
        fitting = len(capped(part, events, "first"))
        short_windows = [events[:size] for size in range(1, fitting)]
        windows = [events] if fitting == len(events) else short_windows + [events[n:] for n in range(len(events))]
        return capped(part, windows[word % len(windows)], "first")

    def shown(self, name, sample, epoch, *, evaluate=False):
        """Return the events that a batch has of an input, oldest first."""
        part = self.parts[name := self.leader(name)]
        if not evaluate:
            return self.thinned(name, name, self.kept(name, sample, epoch), sample, epoch)
        if part.get("append_mask"):
            return capped(beside_mask(part), self.visible(name, sample), "last")
        return self.kept(name, sample, evaluate=True)

    def thinned(self, name, salt, events, sample, epoch):
        """Apply the `dropout` of an input or of views. Positions count in the input's order."""
        step = -1 if self.parts[self.leader(name)].get("order") == "descending" else 1
        key, events = chain(sample["hash"], named(chain(0, *epoch, DROPOUT), salt)), events[::step]
        rate = self.parts[name].get("dropout", 0)
        left = [event for position, event in enumerate(events) if not is_below(chain(key, position) >> 32, rate)]
        return (left or events[key % max(len(events), 1) :][:1])[::step]

    def view(self, name, key, index, sample, epoch, *, evaluate=False):
        target, events = self.parts[name], self.kept(name, sample, epoch, evaluate=evaluate)
        others = [part for part in self.parts.values() if part["kind"] == "views" and part["input"] == target["input"]]
        earlier = others[: [part is target for part in others].index(True)]
        number = 1 + index + sum(part.get("count", 2) for part in earlier)
        word = chain(sample["hash"], chain(0, *epoch, WINDOWS), number)
        sizes = [
            round(len(events) * target.get(key, share)) for key, share in (("min_share", 0.25), ("max_share", 0.75))
        ]
        if "min_events" in target or "max_events" in target:
            sizes = target.get("min_events", 1), target.get("max_events", len(events))
        least, most = (min(max(size, 1), len(events)) for size in sizes)
        size = least + word % (most - least + 1)
        return self.thinned(name, f"{name}.{key}", events[mix(word) % (len(events) - size + 1) :][:size], sample, epoch)

    def arranged(self, name, sample, events):
        """Give the events their ages and gaps, and put them in the input's order."""
        cutoff, timed = self.cutoff(sample), []
        for before, event in zip([None, *events], events, strict=False):
            age = None if None in (cutoff, event.time) else cutoff - event.time
            gap = None if before is None or None in (before.time, event.time) else event.time - before.time
            timed.append(replace(event, age=age, gap=gap))
        return timed[::-1] if self.parts[self.leader(name)].get("order") == "descending" else timed

    def time_delta(self, field, event):
        duration = getattr(event, field.time_delta) if event.table in field.tables else None
        second = 1 if self.spec["tables"][field.tables[0]].get("time_unit") == "ticks" else "1s"
        return None if duration is None else encoders.time_delta(field.options, duration, second)

    def seen_by_fitting(self, fields):
        if not fields[0].time_delta:
            return super().seen_by_fitting(fields)
        return [
            (self.time_delta(field, event), None)
            for field in fields
            for sample in filter(self.is_fitted, self.samples)
            for event in self.arranged(field.owner, sample, self.kept(field.owner, sample))
            if not field.is_gap_token or has_gap_token(self.parts[field.owner], event.gap)
        ]

    def _first_id(self, field):
        keys = [each.key for each in self.fields if each.space == field.space and each.gives_ids]
        before = dict.fromkeys(keys[: keys.index(field.key)])
        return len(roles_of(self.spec, field)) + sum(self.encoder(key).size for key in before)

    def final(self, field, piece):
        """Move a (number or id, present) pair into the field's id space."""
        value, present = piece
        if field.gives_ids and value >= FIRST:
            return value - FIRST + self.first_id(field), True
        return (IGNORE, False) if field.gives_ids and field.is_label else (value, present)

    def tables_of(self, name):
        return list(sections(self.parts[self.leader(name)]))


_OTHER = {"last": "first", "first": "last"}
