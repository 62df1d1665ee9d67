"""Write the roles and fields as YAML, with a comment on each guess."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from eventbatch.errors import EventbatchError
from eventbatch.tools.init.columns import Profile
from eventbatch.tools.init.fields import Choice, choose_fields
from eventbatch.tools.init.roles import Role
from eventbatch.tools.init.splits import fit_split_of, names_splits, split_of
from eventbatch.tools.init.survey import MOST_ROWS
from eventbatch.tools.init.yaml_lines import comment, line

_HEADING = f"""\
# Drafted by `eventbatch init`, from the names and the first {MOST_ROWS:,} rows of each table.
# Only you know when each value became known: read every field, then run `eventbatch preview` on this file."""


def _table(role: Role, depth: int, beside: Path) -> Iterator[str]:
    table = role.table
    yield line(depth, "path", Path(os.path.relpath(table.path.resolve(), beside.resolve())).as_posix())
    for key, value in table.file_keys.items():
        yield line(depth, key, value, "a guess: the name does not show it")
    quoted = [column for column in table.columns if column.is_quoted and not column.looks_like_key]
    if quoted:
        yield line(depth, "types", remark="the file has these numbers in quotes")
        yield from (line(depth + 1, column.name, column.kind) for column in quoted)
    for key, (value, remark) in role.options.items():
        yield line(depth, key, value, remark)
    if role.links or role.bridges:
        yield line(depth, "links")
    for name, linked in role.links.items():
        yield line(depth + 1, name, linked.table.name)
    for name, bridge in role.bridges.items():
        assert bridge.entity is not None
        assert role.entity is not None
        link = {"table": bridge.table.name, "columns": role.entity.name, "many": bridge.entity.name}
        yield line(depth + 1, name, link, "a bridge, which gives lists")


def _fields(table: str, choices: Sequence[Choice]) -> Iterator[str]:
    yield line(3, table, is_off=all(choice.objection for choice in choices))
    for choice in sorted(choices, key=lambda choice: bool(choice.objection)):
        yield line(4, choice.name, choice.encoding, choice.objection, is_off=bool(choice.objection))


def _history(roles: Sequence[Role]) -> Iterator[str]:
    if not roles:
        return
    yield from (line(1, "history"), line(2, "kind", "tokens"), line(2, "events"))
    for role in roles:
        choices = list(choose_fields(role, as_tokens=True))
        if all(choice.objection for choice in choices):
            # That the event happened is still worth a token.
            choices.append(Choice("time_gap", {"kind": "buckets", "time": "gap"}))
        yield from _fields(role.table.name, choices)
    yield line(2, "max_events", 256, "the latest ones")
    yield line(2, "max_event_tokens", 64)


def _profiles(roles: Sequence[Role]) -> Iterator[str]:
    taken: set[str] = set()
    choices_by_table = {}
    for role in roles:
        choices = []
        for choice in choose_fields(role, as_tokens=False):
            if choice.name in taken:
                encoding = choice.encoding | {"column": choice.name}
                choices.append(Choice(f"{role.table.name}_{choice.name}", encoding, choice.objection))
            else:
                choices.append(choice)
        taken.update(choice.name for choice in choices)
        if choices:
            choices_by_table[role.table.name] = choices
    if not choices_by_table:
        return
    is_off = all(choice.objection for choices in choices_by_table.values() for choice in choices)
    remark = "these rows have no time, so every cut-off sees them: keep only what never changes"
    yield line(1, "profile", remark=remark, is_off=is_off)
    yield from (line(2, "kind", "columns", is_off=is_off), line(2, "entity", is_off=is_off))
    for name, choices in choices_by_table.items():
        yield from _fields(name, choices)


def _split(column: Profile) -> Iterator[str]:
    yield line(1, "split", column.name)
    if column.coverage < 1:
        yield line(1, "where", [[column.name, "in", column.distinct.to_pylist()]], "other rows have no split")
    yield line(0, "fit_split", fit_split_of(column))


def _samples_to_add(entity: str, events: Sequence[Role]) -> Iterator[str]:
    """Of the tables of events, one that others link to, such as visits, is the likeliest to give cut-offs."""
    yield "# With no `samples`, each entity is one sample with its whole history. For cut-offs and labels, add one:"
    yield line(0, "samples", {"path": "labels.csv", "entity": entity, "time": "cutoff"}, is_off=True)
    if events:
        role = max(events, key=lambda role: sum(role in other.links.values() for other in events))
        yield line(0, "samples", {"table": role.table.name, "every": "event"}, "a cut-off at each row", is_off=True)


def _samples(roles: Sequence[Role], beside: Path) -> Iterator[str]:
    """The samples are a table that is named so, or else the rows of a table that has splits."""
    for kind in ("samples", "profile", "events"):
        for role in (role for role in roles if role.kind == kind):
            split = split_of(role.table)
            if kind == "samples":
                yield from (line(0, "samples"), *_table(role, 1, beside))
            elif split:
                yield from (line(0, "samples"), line(1, "table", role.table.name, "it has the splits"))
            else:
                continue
            if kind == "events":
                yield line(1, "every", "event", "a cut-off at each row")
            if split:
                yield from _split(split)
            return
    entity = next(role.entity.name for role in roles if role.entity)
    yield from _samples_to_add(entity, [role for role in roles if role.kind == "events"])


def _labels(role: Role) -> Iterator[str]:
    """The samples' other columns are taken for labels, since as inputs they might leak."""
    for column in role.table.columns:
        is_plain = column.count and column.kind not in ("time", "unusable") and not column.looks_like_key
        if is_plain and column not in (role.entity, role.clock) and not names_splits(column):
            name = f"{column.name}_label" if column.name in ("history", "profile", "mlm") else column.name
            encoding = "vocabulary" if (column.items or column).kind == "text" else "raw"
            yield line(1, name, {"kind": "label", "column": column.name, "encoding": encoding})


def _targets(roles: Sequence[Role]) -> Iterator[str]:
    if any(role.kind == "events" for role in roles):
        yield line(1, "mlm", {"kind": "masked", "input": "history", "token_rate": 0.15})
    for role in roles:
        if role.kind == "samples":
            yield from _labels(role)


def as_yaml(roles: Sequence[Role], left_out: Mapping[str, str], remarks: Sequence[str], beside: Path) -> str:
    events = [role for role in roles if role.kind == "events"]
    profiles = [role for role in roles if role.kind == "profile"]
    inputs = [*_history(events), *_profiles(profiles)]
    if all(text.lstrip().startswith("#") for text in inputs):
        reasons = "".join(f"\n  {name}: {reason}" for name, reason in left_out.items())
        raise EventbatchError(f"found no events, and no fields of an entity. Try another --entity.{reasons}")

    lines = [_HEADING, "", *(comment(0, remark) for remark in remarks), "", "tables:"]
    for role in roles:
        if role.kind not in ("samples", "unused"):
            lines += [line(1, role.table.name), *_table(role, 2, beside)]
    lines += [comment(1, f"Left out {name}: {reason}") for name, reason in left_out.items()]
    lines += ["", *_samples(roles, beside), "", "inputs:", *inputs]
    targets = list(_targets(roles))
    if targets:
        lines += ["", "targets:", *targets]
    return "\n".join([*lines, ""])
