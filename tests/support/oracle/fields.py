"""List a spec's fields: what each reads, which fit it shares, and which id space it is in."""

from dataclasses import dataclass

from tests.support.oracle.encoders import NUMBER_KINDS, count_of

SAMPLES = None
ROLES = ["pad", "unknown", "missing", "mask"]


@dataclass(eq=False)
class Field:
    owner: str
    name: str
    use: str
    """`tokens`, `values`, `members` (of a tuple) or `names` (for `field_ids`)."""
    tables: tuple
    written: dict
    """The encoding as the spec has it, in its place or under `encoders`."""
    options: dict
    key: tuple
    """Fields with one key share one fit, and in one space one block."""
    space: object
    is_label: bool

    @property
    def column(self):
        return self.options.get("column", self.name)

    @property
    def time_delta(self):
        return self.options.get("time", {}).get("kind")

    @property
    def is_gap_token(self):
        return "least" in self.options

    @property
    def gives_ids(self):
        return self.options["kind"] not in NUMBER_KINDS


def sections(part):
    """Return an input's or a target's fields by table."""
    if part["kind"] == "label":
        return {SAMPLES: {part["column"]: part.get("encoding", {"kind": "raw"})}}
    return part.get("events", {}) | part.get("entity", {}) | ({SAMPLES: part["sample"]} if "sample" in part else {})


def gap_options(gap_token):
    """Spell `gap_token` as an encoding, in seconds or ticks."""
    options = {"kind": "buckets", "time": {"kind": "gap"}, "least": count_of(gap_token.get("min_gap", 1))}
    if "boundaries" in gap_token:
        options["boundaries"] = [
            cut if isinstance(cut, int) else count_of(cut) / 1e6 for cut in gap_token["boundaries"]
        ]
    return options | {"bins": gap_token.get("bins", 32)}


def fields_of(spec, owner, part):
    def field(name, use, tables, options, shared=None, own_space=None):
        key, written = (owner, use, tables, name), options
        if "encoder" in options:
            key, written = ("encoder", options["encoder"]), spec["encoders"][options["encoder"]]
        options = {"kind": "raw"} | written | options
        if shared and "encoder" not in options and options["kind"] not in (*NUMBER_KINDS, "tuple"):
            key = shared, use == "names", tables, name
        space = shared or own_space or (owner, use, name)
        return Field(owner, name, use, tables, written, options, key, space, owner in spec["targets"])

    def apart(use, *spaces):
        return [
            field(name, use, (table,), options, *spaces)
            for table, fields in sections(part).items()
            for name, options in fields.items()
        ]

    def merged(by_table, shared=None):
        named = {name: options for fields in by_table.values() for name, options in fields.items()}
        return [
            field(name, "values", tuple(table for table in by_table if name in by_table[table]), options, shared)
            for name, options in named.items()
        ]

    kind, shared = part["kind"], part.get("id_space")
    if kind == "matching_group":
        return apart("members")
    if kind not in ("tokens", "nested", "composite"):
        return merged(sections(part), shared)
    members, tokens = [], apart("tokens", shared, (owner,))
    if kind == "composite":
        tables = tuple(part["events"]) if len(part["events"]) == 1 else (SAMPLES,)
        members, tokens = apart("members"), [field("tuple", "tokens", tables, {"kind": "tuple"}, shared, (owner,))]
    if "gap_token" in part:
        tokens.insert(
            0, field("gap", "tokens", tuple(part["events"]), gap_options(part["gap_token"]), shared, (owner,))
        )
    names = [
        field(
            each.name,
            "names",
            (SAMPLES,) if each.is_gap_token else each.tables,
            {"kind": "name"},
            part.get("field_id_space"),
            (owner, "names"),
        )
        for each in tokens
        if "field_ids" in part.get("extras", ())
    ]
    return members + tokens + merged(part.get("columns", {})) + names


def markers(part, where):
    roles = part.get("markers", {}).get(where, [])
    return [roles] if isinstance(roles, str) else roles


def roles_of(spec, field):
    """Return the special ids of a field's space. A label's own has none."""
    if isinstance(field.space, str):
        return ROLES + spec["id_spaces"][field.space].get("roles", [])
    if field.use != "tokens":
        return [] if field.is_label else ROLES
    part = spec["inputs"][field.owner]
    own = [role for where in ("before", "between", "after_each", "after") for role in markers(part, where)]
    return list(dict.fromkeys(ROLES + own))
