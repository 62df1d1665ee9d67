"""Every tensor of a batch, as nested lists by (name, *keys)."""

from functools import partial
from itertools import accumulate
from operator import attrgetter

from tests.support.oracle.encoders import IGNORE, MISSING, most_frequent
from tests.support.oracle.histories import beside_mask
from tests.support.oracle.layouts import describe, flattened, for_slots, lay_out
from tests.support.oracle.negatives import Negatives
from tests.support.oracle.tokens import Slot, can_choose, masked, stream

PACKED, PADDED = {"kind": "packed"}, {"kind": "padded", "side": "right"}


def under(prefix, tensors):
    return {(*prefix, *key): value for key, value in tensors.items()}


def blank(oracle, field):
    """Return a field's padding."""
    size = oracle.vector_size(field)
    return [0] * size if size else IGNORE if field.is_label and field.gives_ids else 0


def is_ragged(oracle, field):
    is_grouped = any("group" in oracle.spec["tables"].get(table, ()) for table in field.tables)
    return oracle.has_several(field) or (
        is_grouped and "time" not in field.options and "events" in oracle.parts[field.owner]
    )


def pairs_of(oracle, field, table, rows):
    return [oracle.final(field, piece) for row in rows for piece in oracle.pieces(field, table, row) or ()]


def pair_of(oracle, field, event):
    """Return the one (value, present) of an event."""
    if field.time_delta:
        return oracle.final(field, oracle.encoded(field, oracle.time_delta(field, event))[0])
    if event.table in field.tables:
        return pairs_of(oracle, field, event.table, event.rows)[0]
    return oracle.final(field, (MISSING if field.gives_ids else blank(oracle, field), False))


def ragged(field, layout, histories, pairs):
    flat, offsets = flattened(layout, histories, pairs)
    values, present = [value for value, _ in flat], [present for _, present in flat]
    return {("values", field.name): values, ("present", field.name): present, ("value_offsets", field.name): offsets}


def event_field(oracle, field, layout, histories, fill=None):
    """A slot with no event is a marker."""
    if is_ragged(oracle, field):
        return ragged(
            field, layout, histories, lambda e: pairs_of(oracle, field, e.table, e.rows * (e.table in field.tables))
        )
    fill = blank(oracle, field) if fill is None else fill
    pairs = [[pair_of(oracle, field, event) if event else (fill, False) for event in events] for events in histories]
    return {
        ("values", field.name): for_slots(layout, pairs, lambda pair: pair[0], fill),
        ("present", field.name): for_slots(layout, pairs, lambda pair: pair[1], False),
    }


def event_fields(oracle, name, layout, histories):
    fields = oracle.own(name, "values")
    return {key: value for field in fields for key, value in event_field(oracle, field, layout, histories).items()}


def event_extras(oracle, name, wanted, layout, histories):
    extras = {
        "table": lambda event: oracle.tables_of(name).index(event.table) if event else 0,
        "source_rows": lambda event: event.rows[0]["#"] if event else -1,
    }
    return {(key,): for_slots(layout, histories, value, 0) for key, value in extras.items() if key in wanted}


def token_values(oracle, name):
    """Return a function of a slot for `ids` and for each of the input's extras that goes by token."""
    names = dict(zip(oracle.own(name, "tokens"), oracle.own(name, "names"), strict=False))
    values = {
        "field_ids": lambda slot: oracle.first_id(names[slot.token.field]) if slot.token else 0,
        "value_positions": lambda slot: slot.token.value_position if slot.token else 0,
        "event_index": attrgetter("event_index"),
        "position_ids" if oracle.parts[name]["kind"] == "nested" else "event_positions": attrgetter("place"),
    }
    return {"ids": attrgetter("id")} | {k: v for k, v in values.items() if k in oracle.parts[name].get("extras", ())}


class History:
    """One input's events in one batch: those that it kept, or a view of them."""

    def __init__(self, oracle, name, samples, kept, *, evaluate=False):
        self.oracle, self.name, self.part, self.samples = oracle, name, oracle.parts[name], samples
        if evaluate and self.part.get("append_mask"):
            self.part = beside_mask(self.part)
        self.layout, self.extras = self.part.get("layout", PADDED), self.part.get("extras", [])
        self.events = [oracle.arranged(name, sample, events) for sample, events in zip(samples, kept, strict=True)]
        self.streams = [stream(oracle, name, self.part, each) for each in self.events if self.part["kind"] != "columns"]

    @property
    def slots(self):
        """The event of each slot of the layout."""
        is_flat = self.part["kind"] in ("tokens", "composite")
        return [[slot.event for slot in slots] for slots in self.streams] if is_flat else self.events

    def of_tokens(self, value, fill):
        return self.lay_out_tokens([list(map(value, slots)) for slots in self.streams], fill)

    def lay_out_tokens(self, by_sample, fill):
        """Lay out a value for each slot of each stream."""
        if self.part["kind"] != "nested":
            return lay_out(self.layout, by_sample, fill)
        values = [
            [[v for v, slot in zip(own, slots, strict=True) if slot.event_index == n] for n in range(len(events))]
            for events, slots, own in zip(self.events, self.streams, by_sample, strict=True)
        ]
        if self.part.get("token_layout") == "packed":
            return flattened(self.layout, values, list)[0]
        width = self.part.get("max_event_tokens") or self.oracle.longest_event(self.name)
        return for_slots(self.layout, values, lambda row: row + [fill] * (width - len(row)), [fill] * width)

    def tensors(self):
        oracle, name, kind, layout, slots = self.oracle, self.name, self.part["kind"], self.layout, self.slots
        extras = self.extras + {"columns": ["table"], "nested": ["position_ids"]}.get(kind, [])
        tensors = describe(layout, extras, list(map(len, slots)))
        tensors |= event_fields(oracle, name, layout, slots) | event_extras(oracle, name, extras, layout, slots)
        if kind == "nested":
            tensors["owner",] = lay_out(layout, [[owner] * len(events) for owner, events in enumerate(slots)], 0)
            tensors = under(["events"], tensors)
            tensors["lengths",] = for_slots(layout, slots, lambda event: len(event.tokens), 0)
            if self.part.get("token_layout") == "packed":
                tensors["offsets",] = tensors["cu_seqlens",] = flattened(layout, slots, attrgetter("tokens"))[1]
                tensors["max_seqlen",] = oracle.longest_event(name) or 1
            else:
                tensors["valid",] = self.of_tokens(lambda _: True, False)
        values = {} if kind == "columns" else token_values(oracle, name)
        return tensors | {(key,): self.of_tokens(value, 0) for key, value in values.items()}


def token_labels(history, name, epoch, labels, place):
    """Return `labels` and any negatives. `labels` has a (label, the slot that it is the id of) for each slot."""
    oracle, target = history.oracle, history.oracle.parts[name]
    tensors = {"labels": place([[label for label, _ in own] for own in labels], IGNORE)}
    if "negatives" in target:
        predicted = [field for field in oracle.own(history.name, "tokens") if can_choose(target, field)]
        negatives = Negatives(oracle, target, f"targets.{name}.labels", predicted, history.samples, epoch)
        with_fields = [[(label, slot.token and slot.token.field) for label, slot in own] for own in labels]
        tensors |= negatives.tensors(with_fields, place)
    return {(key,): value for key, value in tensors.items()}


def next_token(history, name, epoch, *, evaluate):
    """In evaluation the input keeps its last token, which then has no label."""
    layout = history.layout
    whole = [[(slot.id, slot) for slot in slots + [Slot(IGNORE)] * evaluate] for slots in history.streams]
    history.streams = [[slot for _, slot in own[:-1]] for own in whole]
    if "prefix" not in history.oracle.parts[name]:
        return token_labels(history, name, epoch, [own[1:] for own in whole], history.lay_out_tokens)

    widths = [len(slots if layout == PACKED else history.of_tokens(id, 0)[0]) + 1 for slots in history.streams]

    def place(by_sample, fill):
        padding = [[fill] * (width - len(own)) for width, own in zip(widths, by_sample, strict=True)]
        rows = [p + own if layout.get("side") == "left" else own + p for p, own in zip(padding, by_sample, strict=True)]
        return lay_out(PACKED, rows, None) if layout == PACKED else rows

    own_layout = {("lengths",): list(map(len, whole)), ("offsets",): list(accumulate(widths, initial=0))}
    return token_labels(history, name, epoch, whole, place) | own_layout


def event_negatives(history, name, epoch, field, following):
    oracle, labels_name = history.oracle, f"targets.{name}.values.{field.name}"
    negatives = Negatives(oracle, oracle.parts[name], labels_name, [field], history.samples, epoch)
    labels = [[(pair_of(oracle, field, e)[0] if e else IGNORE, field) for e in events] for events in following]
    tensors = negatives.tensors(labels, partial(lay_out, history.layout))
    return {(key, field.name): value for key, value in tensors.items()}


def next_event(history, name, epoch):
    oracle, layout, target, tensors = history.oracle, history.layout, history.oracle.parts[name], {}
    following = [[*events, None][1:] for events in history.events]
    for field in oracle.own(history.name, "values"):
        if field.name in target.get("only", [field.name]):
            tensors |= event_field(oracle, field, layout, following, IGNORE if field.gives_ids else None)
            if "negatives" in target and field.gives_ids:
                tensors |= event_negatives(history, name, epoch, field, following)
    if "only" not in target:
        tables = oracle.tables_of(history.name)
        tensors["table",] = for_slots(layout, following, lambda e: tables.index(e.table) if e else IGNORE, IGNORE)
    return tensors


def sample_fields(oracle, name, samples):
    tensors = {}
    for field in oracle.own(name, "values"):
        (table,) = field.tables
        pairs = [[pairs_of(oracle, field, table, [oracle.row_of(table, sample)])] for sample in samples]
        own = ragged(field, PACKED, pairs, list)
        tensors |= {key: value for key, value in own.items() if key[0] != "value_offsets" or oracle.has_several(field)}
    return {key[:1]: value for key, value in tensors.items()} if oracle.parts[name]["kind"] == "label" else tensors


def matching_group(oracle, name, samples):
    def ids(sample):
        members = [(field, field.tables[0]) for field in oracle.own(name, "members")]
        return tuple(oracle.pieces(field, table, oracle.row_of(table, sample))[0][0] for field, table in members)

    counted = {sample["#" if "sample" in oracle.parts[name] else "key"]: sample for sample in oracle.fit_samples}
    known = most_frequent(map(ids, counted.values()))
    groups = [known.index(ids(sample)) if ids(sample) in known else -1 for sample in samples]
    return {("values",): groups, ("present",): [group >= 0 for group in groups]}


def expected_batch(oracle, samples, seed, epoch, *, evaluate=False):
    epoch, expected, histories = (seed, epoch), {}, {}
    for name, part in oracle.spec["inputs"].items():
        if "events" in part or part["kind"] == "tokens":
            shown = [oracle.shown(name, sample, epoch, evaluate=evaluate) for sample in samples]
            histories[name] = History(oracle, name, samples, shown, evaluate=evaluate)
    # Masking and shifting come first: they change the input, and so what is aligned with it.
    for name, part in sorted(oracle.parts.items(), key=lambda entry: entry[1]["kind"] not in ("masked", "next_token")):
        kind, history = part["kind"], histories.get(part.get("input", name))
        if kind == "masked" and evaluate:
            tensors = {}
        elif kind == "masked":
            pairs = zip(history.streams, samples, strict=True)
            history.streams = [masked(oracle, part, slots, sample, epoch) for slots, sample in pairs]
            labels = [[(slot.label, slot) for slot in slots] for slots in history.streams]
            tensors = token_labels(history, name, epoch, labels, history.lay_out_tokens)
            tensors |= {(key,): history.of_tokens(attrgetter(key), False) for key in part.get("extras", ())}
        elif kind == "next_token":
            tensors = next_token(history, name, epoch, evaluate=evaluate)
        elif kind == "next_event":
            tensors = next_event(history, name, epoch)
        elif kind == "aligned":
            tensors = event_fields(oracle, name, history.layout, history.slots)
        elif kind == "views":
            tensors = {}
            for index, key in enumerate(("first", "second", "view_3", "view_4")[: part.get("count", 2)]):
                kept = [oracle.view(name, key, index, sample, epoch, evaluate=evaluate) for sample in samples]
                tensors |= under([key], History(oracle, history.name, samples, kept).tensors())
        elif history:
            tensors = history.tensors()
        else:
            tensors = (matching_group if kind == "matching_group" else sample_fields)(oracle, name, samples)
        expected |= under([name], tensors)
    return expected
