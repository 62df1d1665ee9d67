"""Give each column an encoding, or a reason to be left out."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from eventbatch.read.arrow import TEXT
from eventbatch.tools.init import clocks, words
from eventbatch.tools.init.columns import Profile
from eventbatch.tools.init.roles import Role
from eventbatch.tools.init.splits import names_splits

_ENOUGH_ROWS = 20
"""With fewer, a column is constant or unique by chance."""
_FEW_VALUES = 16
_LARGEST_VOCABULARY = 30_000
_NUMBER = r"^[-+]?\d[\d.,]*$"

Encoding = dict[str, object]


@dataclass(frozen=True)
class Choice:
    name: str
    encoding: Encoding
    objection: str = ""


def _is_prose(column: Profile) -> bool:
    if column.distinct.type != TEXT or len(column.distinct) < max(column.count / 2, _ENOUGH_ROWS):
        return False
    return bool(pc.mean(pc.count_substring(column.distinct, " ")).as_py() >= 2)


def _encoding_of(column: Profile, *, as_tokens: bool, is_id: bool = False) -> Encoding:
    if column.items:
        is_vector = column.size and column.items.kind == "float" and not as_tokens
        return {"kind": "raw"} if is_vector else _encoding_of(column.items, as_tokens=as_tokens)
    has_few = len(column.distinct) <= min(_FEW_VALUES, column.count / 2)
    is_code = is_id or column.looks_like_key or words.CODE(column.name) or has_few
    if column.kind == "float" or (column.kind == "integer" and not is_code):
        return {"kind": "buckets", "bins": 32} if as_tokens else {"kind": "zscore"}
    if _is_prose(column):
        return {"kind": "text"}
    is_large = len(column.distinct) > _LARGEST_VOCABULARY
    return {"kind": "vocabulary", "max_size": _LARGEST_VOCABULARY} if is_large else {"kind": "vocabulary"}


def _later_known(column: Profile, role: Role) -> str:
    """Say why a column may be known only after its row's time. Return an empty string if nothing suggests that."""
    table, clock = role.table, role.clock
    if column.kind == "time":
        if clock and not words.BIRTH(column.name) and clocks.share_after(column, clock) > 0:
            return f"may be known only later: it can be after {clock.name}"
        return "may be known only later" if clocks.is_named_later(column, table) else "a time, which is no field"
    is_state = words.STATE(column.name) and not words.STEADY(column.name)
    is_label = role.kind != "lookup" and words.LABEL.make_up(column.name)
    if is_state or is_label or clocks.is_named_later(column, table):
        return "may be known only later, by its name"
    for time in (time for time in clocks.times_of(table) if time is not clock):
        is_later = clocks.is_named_later(time, table) or (clock and clocks.share_after(time, clock) > 0.5)
        if is_later and time.coverage < 1 and np.array_equal(time.codes < 0, column.codes < 0):
            return f"may be known only later: it is filled in with {time.name}"
    return ""


def _stray_text(column: Profile) -> str:
    """A few cells such as `#DIV/0!` make text of a column of amounts, which would then pass for a row id."""
    if column.distinct.type != TEXT or column.looks_like_key or words.CODE(column.name):
        return ""
    others = column.distinct.filter(pc.invert(pc.match_substring_regex(column.distinct, _NUMBER)))
    if len(column.distinct) < max(column.count / 2, _ENOUGH_ROWS) or not 0 < len(others) < len(column.distinct) / 10:
        return ""
    return f"numbers, but for cells such as {others[0].as_py()!r:.40}: add `null_spellings`, and use `buckets`"


def _row_id(column: Profile, role: Role) -> str:
    """Say why a column seems to identify rows, and so would teach a model nothing. Otherwise return an empty string."""
    if not column.can_be_key or _is_prose(column):
        return ""
    linked = role.links.get(column.name)
    if linked is not None:
        return "" if linked.kind == "lookup" else f"the id of a row of {linked.table.name}"
    is_enough = column.count >= _ENOUGH_ROWS
    is_named = column.looks_like_key
    is_first = column is role.table.columns[0]
    if len(column.distinct) == column.count:
        counts_rows = column.kind == "integer" and np.ptp(column.distinct.to_numpy()) < 2 * column.count
        if (is_enough and (is_named or counts_rows or column.kind == "text")) or (is_named and is_first):
            return "looks like a row id" if is_named or counts_rows else "looks like a row id: no value repeats"
    if role.kind == "lookup" and column.kind == "text" and is_enough and len(column.distinct) > column.count / 2:
        return "says little more than the key"
    is_shared = role.entity is None or len(role.entity.distinct) < 2 or len(column.distinct) <= _FEW_VALUES
    if is_named and role.entity and not is_shared and column.pairs_with(role.entity) < 1.05 * len(column.distinct):
        return f"looks like a row id: nearly all its values belong to one {role.entity.name} each"
    return ""


def _redundant(column: Profile, kept: list[Profile]) -> str:
    if len(column.codes) < _ENOUGH_ROWS or column.kind == "list":
        return ""
    if len(column.distinct) == 1 and column.coverage == 1:
        return "has one value"
    for other in kept if len(column.distinct) < column.count / 2 else ():
        is_alike = len(other.distinct) == len(column.distinct) and np.array_equal(other.codes < 0, column.codes < 0)
        if is_alike and column.pairs_with(other) == len(column.distinct):
            return f"says the same as {other.name}"
    return ""


def _objection(column: Profile, role: Role, kept: list[Profile]) -> str:
    if column.problem or not column.count:
        return column.problem or "has no values"
    if names_splits(column):
        return "names splits"
    return _later_known(column, role) or _stray_text(column) or _row_id(column, role) or _redundant(column, kept)


def choose_fields(role: Role, *, as_tokens: bool) -> Iterator[Choice]:
    """Yield a choice for each of the table's columns, and for those of the tables that it looks up."""
    structure = {value for key, (value, _) in role.options.items() if key != "key"}
    kept: list[Profile] = []
    for column in role.table.columns:
        if column is role.entity or column.name in structure or (role.kind == "lookup" and column is role.key):
            continue
        linked = role.links.get(column.name)
        encoding = _encoding_of(column, as_tokens=as_tokens, is_id=linked is not None)
        objection = _objection(column, role, kept)
        if encoding["kind"] == "buckets" and words.MEASURE(column.name):
            # A column such as `value` mixes several measures, and one such as `itemid` says which each row has.
            measures = [each for each in kept if each.coverage == 1 and each.can_be_key and words.MEASURED(each.name)]
            if measures:
                encoding["by"] = measures[0].name
        yield Choice(column.name, encoding, objection)
        if not objection:
            kept.append(column)
        if linked and linked.kind == "lookup":
            later = objection if "later" in objection else ""
            yield from _through(column.name, linked, later, as_tokens=as_tokens)
    for name, bridge in role.bridges.items():
        yield from _through(name, bridge, "", as_tokens=True)


def _through(link: str, linked: Role, objection: str, *, as_tokens: bool) -> Iterator[Choice]:
    """Yield the fields of a linked table, under the names that they have through the link."""
    for choice in choose_fields(linked, as_tokens=as_tokens):
        encoding = dict(choice.encoding)
        if "by" in encoding:
            encoding["by"] = f"{link}.{encoding['by']}"
        yield Choice(f"{link}.{choice.name}", encoding, choice.objection or objection)
