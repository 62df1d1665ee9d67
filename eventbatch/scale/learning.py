"""Fit the state in stages: columns, then what is made of their ids, then ages and gaps. Each is one pass."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

from eventbatch.encodings.base import Encoder
from eventbatch.encodings.tuples import TupleEncoder, Tuples
from eventbatch.errors import EventbatchError, at
from eventbatch.fitting.fitter import by_key
from eventbatch.fitting.spaces import lay_out_spaces
from eventbatch.fitting.state import State
from eventbatch.packing import pack, unpack
from eventbatch.saving import content_hash
from eventbatch.scale import tallies
from eventbatch.scale.counting import Room, Tally
from eventbatch.scale.giants import counts_events
from eventbatch.scale.partitions import Partition
from eventbatch.scale.pools import combined
from eventbatch.scale.running import Runner
from eventbatch.scale.shelf import entry_name
from eventbatch.scale.tasks import Stage
from eventbatch.spec import Spec


def learn(stage: Stage, state: State, partitions: Sequence[Partition], runner: Runner, room: Room) -> Stage:
    """Return the stage with the whole state and the facts of the whole. Even with nothing to fit, that takes a pass."""
    shelf, fields = room.shelf, stage.spec._every_field()
    stage = replace(stage, state=entry_name("state", stage.identity))
    shelf.put(stage.state, {"state": pack(state)})
    is_done = False
    while not is_done:
        if (saved := shelf.find(name := entry_name("state", stage.state))) is None:
            ran = runner.agreed(stage, partitions)
            found = [shelf.get(ran.entry(partition)) for partition in partitions]
            state = _with(unpack(shelf.get(stage.state)["state"]), found, partitions, stage.spec, room)
            is_done = not found[0]["tallies"] or all(field.key in state.encoders for field in fields)
            if is_done:
                lay_out_spaces(fields, state)
            facts = combined([ran.facts, *(each[key] for each in found for key in ("facts", "noted"))])
            shelf.put(name, saved := {"state": pack(state), "facts": facts, "is_done": is_done})
            for partition in partitions:
                shelf.remove(ran.entry(partition))
        stage, is_done = replace(stage, state=name, facts=saved["facts"]), saved["is_done"]
    return stage


def _with(
    state: State, found: Sequence[dict[str, Any]], partitions: Sequence[Partition], spec: Spec, room: Room
) -> State:
    groups = by_key(spec._every_field())
    added: State = unpack(found[0]["added"])
    for other in found[1:]:
        for part, own in vars(unpack(other["added"])).items():
            for key, value in vars(added)[part].items():
                if key not in found[0]["tallies"] and content_hash(pack(value)) != content_hash(pack(own.get(key))):
                    raise _disagreement(key)
    for key in found[0]["tallies"]:
        first, is_of_events = groups[key][0], counts_events(groups[key], spec)
        counted = [not own.is_thinned if is_of_events else own.slice is None for own in partitions]
        each = [other["tallies"][key] for other in compress(found, counted)]
        if any(tally["type"] != each[0]["type"] for tally in each):
            raise _disagreement(first.place)
        with at(first.place):
            added.encoders[key] = _fitted(first.encoding, added.encoders[key], each, room)
    return State(*(vars(state)[part] | own for part, own in vars(added).items()))


def _fitted(encoding: Any, blank: Encoder, each: Sequence[Tally], room: Room) -> Encoder:
    if isinstance(encoding, Tuples) and isinstance(blank, TupleEncoder):
        return replace(blank, tuples=tallies.fit_tuples(encoding, each, room))
    if "groups" in each[0]:
        return tallies.fit_groups(encoding, each, room)
    return tallies.METHODS[type(encoding)].fit(encoding, each, room)


def _disagreement(place: str) -> EventbatchError:
    return EventbatchError(
        f"{place}: its column reads as different types in different partitions. Declare its `types`."
    )
