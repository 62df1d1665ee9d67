"""How far back in each entity's events the inputs can look."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce

from eventbatch.encode.encodings.aggregates import Aggregate
from eventbatch.encode.encodings.time_fields import Gap
from eventbatch.encode.fields import Field, sources_of
from eventbatch.features.inputs.events import EventInput
from eventbatch.pipeline.serving.known_options import is_known_aggregate, is_known_history
from eventbatch.read.durations import on_clock
from eventbatch.spec.resolved import ResolvedSpec

MayBeList = Callable[[str | None, str], bool]
"""Takes a table and one of its own columns, and says false only if the column is known to hold single values."""

_OF_THE_NEWEST_ROW = ("last", "time_since_last")


@dataclass(frozen=True)
class Reach:
    """The rows within the `window`, and also the newest `rows`. With a `reason`, it is all rows instead."""

    window: int = 0
    """In microseconds or ticks."""
    rows: int = 0
    reason: str | None = None

    def __or__(self, other: "Reach") -> "Reach":
        return Reach(max(self.window, other.window), max(self.rows, other.rows), self.reason or other.reason)


def reaches(spec: ResolvedSpec, may_be_list: MayBeList) -> dict[str, Reach]:
    """Return the reach of all inputs together, for each table of events that any of them uses."""
    by_table = defaultdict(list)
    for name in spec.inputs:
        for table, reach in _reaches_of_input(spec, name, may_be_list):
            by_table[table].append(reach)
    return {table: reduce(Reach.__or__, each) for table, each in by_table.items()}


def _reaches_of_input(spec: ResolvedSpec, name: str, may_be_list: MayBeList) -> Iterator[tuple[str, Reach]]:
    part = spec.inputs[name]
    histories = part.event_tables if isinstance(part, EventInput) else []
    if isinstance(part, EventInput) and part.leader is None:
        for table in histories:
            yield table, _reach_of_history(spec, name, part, table, may_be_list)
    for source in sources_of(spec.fields[name]):
        if source.windowed:
            yield source.windowed.table, _reach_of_aggregate(spec, source.place, source.windowed)
        elif source.table is not None and source.view is None and source.table not in histories:
            yield source.table, Reach(reason=f"{source.place} may use any row")
        elif source.table is not None and isinstance(part, EventInput) and not is_known_history(part):
            yield source.table, Reach(reason=f"inputs.{name} may use any row")


def _reach_of_history(spec: ResolvedSpec, name: str, part: EventInput, table: str, may_be_list: MayBeList) -> Reach:
    limits = [part.max_events, part.limits.get(table)]
    if _each_event_has_a_token(spec, part, spec.fields[name], table, may_be_list):
        limits.append(getattr(part, "max_tokens", None))
    limit = min(filter(None, limits), default=None)

    if limit is None:
        obstacle = f"inputs.{name} has no `max_events`"
    elif part.keep != "last" or part.stride:
        obstacle = f"inputs.{name} keeps more than the newest events"
    elif getattr(part, "missing", None) == "skip_event" or getattr(part, "required", ()):
        obstacle = f"inputs.{name} skips events with missing values"
    else:
        # Whether the oldest event has a gap token to count against the caps depends on the one before it.
        count = limit + 1 if getattr(part, "gap_token", None) else limit
        return _newest(spec, table, count, part.window, f"inputs.{name}")
    return _within(part.window, obstacle)


def _each_event_has_a_token(
    spec: ResolvedSpec, part: EventInput, fields: list[Field], table: str, may_be_list: MayBeList
) -> bool:
    """If so, `max_tokens` limits the number of events too."""
    if getattr(part, "missing", None) == "omit":
        return False
    for source in sources_of(field for field in fields if field.use in ("tokens", "members")):
        if source.table != table or source.encoding.gives_pieces or isinstance(source.encoding.time, Gap):
            continue
        if source.column is None:
            return True
        route = spec.schema.route(table, source.column)
        if not (any(hop.link.many for hop in route.hops) or may_be_list(route.table, route.column)):
            return True
    return False


def _reach_of_aggregate(spec: ResolvedSpec, place: str, aggregate: Aggregate) -> Reach:
    if not is_known_aggregate(aggregate):
        return Reach(reason=f"{place} may use any row")
    if aggregate.kind in _OF_THE_NEWEST_ROW and aggregate.where is None and aggregate.gap is None:
        return _newest(spec, aggregate.table, 1, aggregate.window, place)
    reach = _within(aggregate.window, f"{place} aggregates all rows")
    return reach if reach.reason else Reach(window=reach.window + on_clock(aggregate.gap or 0, "us"))


def _newest(spec: ResolvedSpec, table: str, count: int, window: int | str | None, place: str) -> Reach:
    """Ask for the newest rows, if each row is an event that a later cut-off sees. Otherwise only a window will do."""
    options = spec.tables[table]
    obstacles = {
        "`where` drops some rows": options.where is not None,
        "some rows become known late": options.recorded is not None or options.delay is not None,
        "`group` makes one event of several rows": options.group is not None,
        "`inputs_until` hides the newest rows": spec.inputs_until is not None,
        "its rows wait for linked ones": any(spec.schema.hops(table, n) for _, n in spec.schema.structure(table)),
    }
    for obstacle, applies in obstacles.items():
        if applies:
            return _within(window, f"{obstacle}, so no number of rows is enough for {place}")
    return Reach(rows=count)


def _within(window: int | str | None, reason: str) -> Reach:
    if window is None:
        return Reach(reason=f"{reason}, and it has no `window`")
    return Reach(window=on_clock(window, "us"))
