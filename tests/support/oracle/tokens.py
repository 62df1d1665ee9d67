"""One sample's stream of tokens and markers, and what masking makes of it."""

from dataclasses import dataclass, replace

from tests.support.oracle.encoders import IGNORE, MASK, UNKNOWN
from tests.support.oracle.fields import markers, roles_of
from tests.support.oracle.hashes import MASKS, chain, draw, is_below, mix
from tests.support.oracle.histories import Event, Token, has_gap_token


@dataclass
class Slot:
    """A marker has no token and no event."""

    id: int
    token: Token | None = None
    event: Event | None = None
    event_index: int = -1
    place: int = 0
    label: int = IGNORE
    changed: bool = False


def stream(oracle, name, part, events):
    first_field = oracle.own(name, "tokens")[0]
    roles = roles_of(oracle.spec, first_field)

    def marks(where):
        return [Slot(roles.index(role)) for role in markers(part, where)]

    slots = marks("before")
    for index, event in enumerate(events):
        slots += marks("between") if index else []
        gap_tokens = [Token(first_field, None)] if has_gap_token(part, event.gap) else []
        for place, token in enumerate(gap_tokens + event.tokens):
            field = token.field
            piece = oracle.encoded(field, oracle.time_delta(field, event))[0] if field.time_delta else (token.id, True)
            slots.append(Slot(oracle.final(field, piece)[0], token, event, index, place))
        slots += marks("after_each")
    return slots + marks("after")


def can_choose(target, field):
    spellings = {field.name} if field.is_gap_token else {field.name, f"{field.tables[0]}.{field.name}"}
    return "only" not in target or spellings & set(target["only"])


def masked(oracle, target, slots, sample, epoch):
    name, keys = target["input"], [chain(sample["hash"], chain(0, *epoch, MASKS))]
    keys += [mix(keys[0]), mix(mix(keys[0]))]
    rates = {kind: target[key] for kind in ("token", "event", "field") if (key := f"{kind}_rate") in target}
    unknown, random, unchanged = (target.get(f"{fate}_share", 0) for fate in ("unknown", "random", "unchanged"))

    def is_eligible(slot):
        return slot.token and can_choose(target, slot.token.field)

    def is_chosen(position, slot):
        fields = sorted(oracle.own(name, "tokens"), key=lambda field: field.is_gap_token)
        field = fields.index(slot.token.field)
        if fields[0].name == "tuple":
            tables = oracle.tables_of(name)
            field = len(tables) if slot.token.field.is_gap_token else tables.index(slot.event.table)
        bits = {
            "token": draw(keys[0], position),
            "event": draw(keys[0] >> 32, slot.event_index),
            "field": draw(keys[1], field),
        }
        drawn = [is_below(bits[kind], rate) for kind, rate in (rates or {"token": 0.15}).items()]
        return all(drawn) if target.get("combine") == "intersection" else any(drawn)

    def hidden(position, slot):
        fate, field = draw(keys[2], position), slot.token.field
        if is_below(fate, unknown):
            return replace(slot, id=UNKNOWN, label=slot.id if target.get("supervise_unknown", True) else IGNORE)
        if is_below(fate, unknown + random):
            size = oracle.encoder(field.key).size
            number = oracle.first_id(field) + (draw(keys[2] >> 32, position) * size >> 32) if size else UNKNOWN
            return replace(slot, id=number, label=slot.id)
        return replace(slot, id=slot.id if is_below(fate, unknown + random + unchanged) else MASK, label=slot.id)

    eligible = [position for position, slot in enumerate(slots) if is_eligible(slot)]
    result = [hidden(*each) if is_eligible(each[1]) and is_chosen(*each) else each[1] for each in enumerate(slots)]
    if eligible and target.get("at_least_one", True) and all(slot.label == IGNORE for slot in result):
        forced = eligible[(keys[1] >> 32) * len(eligible) >> 32]
        result[forced] = replace(slots[forced], id=MASK, label=slots[forced].id)
    return [replace(now, changed=now.id != before.id) for now, before in zip(result, slots, strict=True)]
