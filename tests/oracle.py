"""A naive definition of every output, one sample at a time, in plain Python. It shares no code with eventbatch."""

import math
import statistics
from collections import Counter
from fractions import Fraction

PAD, UNKNOWN, MISSING, MASK, FIRST = range(5)
IGNORE = -100


def is_missing(value):
    return value is None or value != value


def mix(word):
    word = (word + 0x9E3779B97F4A7C15) % 2**64
    word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    word = (word ^ word >> 27) * 0x94D049BB133111EB % 2**64
    return word ^ word >> 31


def chain(key, *parts):
    for part in parts:
        key = mix(key ^ part % 2**64)
    return key


def is_drawn(key, counter, rate):
    bits = (counter * 0x9E3779B9 ^ key) % 2**32
    bits = (bits ^ bits >> 16) * 0x7FEB352D % 2**32
    return (bits ^ bits >> 15) * 0x846CA68B % 2**32 < round(rate * 2**32)


def quantile_cuts(values, bins):
    ordered, cuts = sorted(values), []
    for k in range(1, bins) if values else ():
        floor, cut = cuts[-1] if cuts else ordered[0], ordered[k * len(ordered) // bins]
        cuts += [cut] if cut > floor else [value for value in ordered if value > floor][:1]
    return cuts


def fit(encoding, values):
    """Return the number of classes (None for numbers), and a function of a value that is not missing."""
    values = [value for value in values if not is_missing(value)]
    if encoding["kind"] == "vocabulary":
        counts = Counter(values)
        kept = sorted((v for v in counts if counts[v] >= encoding.get("min_count", 1)), key=lambda v: (-counts[v], v))
        kept = kept[: encoding.get("max_size")]
        return len(kept), lambda value: kept.index(value) if value in kept else None
    if encoding["kind"] == "buckets":
        zero = encoding.get("separate_zero", False)
        cuts = encoding.get("boundaries") or quantile_cuts([v for v in values if v or not zero], encoding["bins"])
        return len(cuts) + 1 + zero, lambda value: 0 if zero and not value else zero + sum(value >= c for c in cuts)
    if encoding["kind"] == "zscore":
        exact = [Fraction(value) for value in values] or [Fraction()]
        mean, scale = float(statistics.mean(exact)), math.sqrt(statistics.pvariance(exact)) or 1
        return None, lambda value: (value - mean) / scale
    return None, lambda value: value


def encode(encoder, value, first=FIRST):
    size, function = encoder
    if is_missing(value):
        return 0 if size is None else MISSING
    result = function(value)
    return result if size is None else UNKNOWN if result is None else first + result


class Oracle:
    """Tables and samples are lists of dicts, with the columns `key` and `time`, and `split` for samples."""

    def __init__(self, spec, tables, samples):
        self.spec, self.tables = spec, tables
        if samples is None:
            used = {
                table for part in spec["inputs"].values() for s in ("events", "entity") for table in part.get(s, ())
            }
            keys = {row["key"] for table in used for row in tables[table] if row.get("time", 0) is not None}
            samples = [{"key": key} for key in sorted(keys - {None})]
        self.samples = samples
        self.fit_samples = [sample for sample in samples if sample.get("split") == spec.get("fit_split")]
        self._encoders = {}

    def cutoff(self, sample):
        return sample["time"] + self.spec["samples"].get("offset", 0) if "time" in sample else None

    def sees(self, sample, row):
        if row["key"] != sample["key"] or row.get("time", 0) is None:
            return False
        cutoff = self.cutoff(sample)
        if cutoff is None or "time" not in row:
            return True
        return row["time"] <= cutoff if self.spec["include_cutoff"] else row["time"] < cutoff

    def encoder(self, encoding, *origins):
        """Fit on the (table, column) pairs, where the table None is the samples."""
        if (key := repr((encoding, origins))) not in self._encoders:
            values = []
            for table, column in origins:
                rows = self.fit_samples
                if table is not None:
                    rows = [row for row in self.tables[table] if any(self.sees(s, row) for s in self.fit_samples)]
                values += [row[column] for row in rows]
            self._encoders[key] = fit(encoding, values)
        return self._encoders[key]

    def history(self, part, sample):
        events = [(table, row) for table in part["events"] for row in self.tables[table] if self.sees(sample, row)]
        events.sort(key=lambda event: event[1]["time"])
        if limit := part.get("max_events"):
            events = events[-limit:] if part["keep"] == "last" else events[:limit]
        return events[::-1] if part["order"] == "descending" else events

    def tokens(self, part, sample):
        """Return (id, its event's place in the history, field number) for each token."""
        blocks, first = {}, FIRST
        for table, fields in part["events"].items():
            for name, encoding in fields.items():
                encoder = self.encoder(encoding, (table, encoding.get("column", name)))
                blocks[table, name] = encoder, first, len(blocks)
                first += encoder[0]
        tokens = []
        for event, (table, row) in enumerate(self.history(part, sample)):
            for name, encoding in part["events"][table].items():
                encoder, first, number = blocks[table, name]
                tokens.append((encode(encoder, row[encoding.get("column", name)], first), event, number))
        return tokens

    def hidden(self, target, tokens, index, seed, epoch):
        sample = self.samples[index]
        ordinal = sum((s["key"], s.get("time")) == (sample["key"], sample.get("time")) for s in self.samples[:index])
        spelling = mix(sum(mix(place << 8 | byte) for place, byte in enumerate(str(sample["key"]).encode())) % 2**64)
        key = chain(spelling, self.cutoff(sample) or 0, 0, ordinal, chain(0, seed, epoch, 1))
        hidden = [
            is_drawn(key, position, target["token_rate"])
            or is_drawn(key >> 32, event, target["event_rate"])
            or is_drawn(mix(key), field, target["field_rate"])
            for position, (_, event, field) in enumerate(tokens)
        ]
        if tokens and not any(hidden):
            hidden[(mix(key) >> 32) * len(tokens) >> 32] = True
        return hidden

    def event_columns(self, part, sample):
        events, encodings, columns = self.history(part, sample), {}, {}
        for table, fields in part["events"].items():
            for name, encoding in fields.items():
                encodings.setdefault(name, encoding)
                columns.setdefault(name, {})[table] = encoding.get("column", name)
        outputs = {("table",): [list(part["events"]).index(table) for table, _ in events]}
        for name, origins in columns.items():
            values = [row[origins[table]] if table in origins else None for table, row in events]
            outputs["values", name] = [encode(self.encoder(encodings[name], *origins.items()), v) for v in values]
            outputs["present", name] = [not is_missing(value) for value in values]
        return outputs

    def sample_columns(self, part, sample):
        outputs = {}
        for table, fields in [*part.get("entity", {}).items(), (None, part.get("sample", {}))]:
            row = sample if table is None else next((r for r in self.tables[table] if r["key"] == sample["key"]), {})
            for name, encoding in fields.items():
                column = encoding.get("column", name)
                outputs["values", name] = encode(self.encoder(encoding, (table, column)), row.get(column))
                outputs["present", name] = not is_missing(row.get(column))
        return outputs

    def label(self, target, sample):
        encoder, value = self.encoder(target["encoding"], (None, target["column"])), sample[target["column"]]
        result = encode(encoder, value)
        if encoder[0] is None:
            return {("values",): result, ("present",): not is_missing(value)}
        return {("values",): result - FIRST if result >= FIRST else IGNORE, ("present",): result >= FIRST}

    def outputs(self, index, seed, epoch):
        """Return one sample's real values, by input or target and then by key."""
        sample, outputs, tokens = self.samples[index], {}, {}
        for name, part in self.spec["inputs"].items():
            if part["kind"] == "tokens":
                tokens[name] = self.tokens(part, sample)
                outputs[name] = {("ids",): [token[0] for token in tokens[name]]}
            else:
                outputs[name] = (self.event_columns if "events" in part else self.sample_columns)(part, sample)
        for name, target in self.spec["targets"].items():
            if target["kind"] == "label":
                outputs[name] = self.label(target, sample)
                continue
            ids = outputs[target["input"]]["ids",]
            if target["kind"] == "next_token":
                ids, labels = ids[:-1], ids[1:]
            else:
                pairs = list(zip(ids, self.hidden(target, tokens[target["input"]], index, seed, epoch), strict=True))
                ids, labels = [MASK if h else i for i, h in pairs], [i if h else IGNORE for i, h in pairs]
            outputs[target["input"]]["ids",], outputs[name] = ids, {("labels",): labels}
        return outputs


def lay_out(layout, histories, fill):
    """Return the tensor, as nested lists, that holds these histories."""
    if layout["kind"] == "packed":
        return [value for history in histories for value in history]
    if layout["kind"] == "rows":
        rows = [[]]
        for history in histories:
            if len(rows[-1]) + len(history) > layout["width"]:
                rows.append([])
            rows[-1] += history
        return [row + [fill] * (layout["width"] - len(row)) for row in rows]
    width = max(map(len, histories))
    if "width" in layout:
        width = min(choice for choice in layout["width"] if choice >= width)
    if "multiple" in layout:
        width = math.ceil(max(width, 1) / layout["multiple"]) * layout["multiple"]
    padding = [[fill] * (width - len(history)) for history in histories]
    return [p + h if layout["side"] == "left" else h + p for p, h in zip(padding, histories, strict=True)]


def describe(layout, extras, lengths):
    """Return the keys that describe a layout."""
    keys = {("lengths",): lengths}
    if layout["kind"] != "packed":
        keys["valid",] = lay_out(layout, [[True] * n for n in lengths], False)
    if layout["kind"] == "rows" or "position_ids" in extras:
        keys["position_ids",] = lay_out(layout, [list(range(n)) for n in lengths], 0)
    if layout["kind"] != "padded":
        keys["offsets",] = keys["cu_seqlens",] = [sum(lengths[:i]) for i in range(len(lengths) + 1)]
        keys["max_seqlen",] = max(lengths)
    if layout["kind"] == "rows":
        keys["segment_ids",] = lay_out(layout, [[i + 1] * n for i, n in enumerate(lengths)], 0)
        flat, offsets, end = [segment for row in keys["segment_ids",] for segment in row], [], 0
        for number, length in enumerate(lengths, start=1):
            offsets.append(flat.index(number) if length else end)
            end = offsets[-1] + length
        keys["offsets",] = [*offsets, len(flat)]
    return keys


def expected_batch(oracle, rows, seed, epoch):
    """Return every value of the batch with these samples, by (name, *keys)."""
    samples, spec, expected = [oracle.outputs(row, seed, epoch) for row in rows], oracle.spec, {}
    for name, part in (spec["inputs"] | spec["targets"]).items():
        layout = spec["inputs"].get(part.get("input", name), {}).get("layout")
        for key in samples[0][name]:
            values = [sample[name][key] for sample in samples]
            expected[name, *key] = lay_out(layout, values, IGNORE if "input" in part else PAD) if layout else values
        if "events" in part:
            for key, value in describe(layout, part["extras"], [len(history) for history in values]).items():
                expected[name, *key] = value
    return expected
