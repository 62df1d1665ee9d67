"""Errors about options name the user's own keys, list all choices, and show nothing of pydantic."""

import re

import pyarrow as pa
import pydantic
import pytest
import yaml

import eventbatch as eb
from eventbatch.errors import choices
from eventbatch.options import Options
from eventbatch.spec import limits, parsing
from tests.support.commands import published_specs
from tests.support.small_datasets import TICKS, prepare_lengths, refused
from tests.support.trace_cases import requests, word_level

WRONG = ["B", "\ud800", True, -1, 1.5, 2**70, float("nan"), None, [], [[]], ["B", None], {}, {"B": {"C": 1j}}, 1j]
INTERNALS = re.compile(
    r"pydantic|constrained-|function-|\w\[|\[key\]|\.(int|float|str|bool|list|dict)[.:]|Input should|after validation"
    r"|a valid |unable to |instance of|[Tt]uple\b|[Dd]ictionary|<class|Value error"
)


def message_of(call, *arguments, **options):
    """Return the text of the error, or an empty one if there is none. Any other exception fails the test."""
    try:
        call(*arguments, **options)
    except eb.EventbatchError as error:
        return str(error)
    return ""


def leaks_among(messages):
    assert sum(map(bool, messages)) > len(messages) / 2
    return sorted({line for message in messages for line in message.split("\n") if INTERNALS.search(line)})


def all_option_classes():
    for name in ("loaders", "traces", "prepare", "Generated"):
        getattr(eb, name)
    found = [Options]
    for cls in found:
        found += [child for child in cls.__subclasses__() if child not in found]
    return [cls for cls in found if cls.__module__.startswith("eventbatch.") and not cls.__abstractmethods__]


def test_no_wrong_value_of_any_key_of_any_class_shows_pydantic():
    classes = all_option_classes()
    assert {"Spec", "Label", "Batching", "DeviceOptions", "Mooncake", "Cache"} <= {cls.__name__ for cls in classes}
    messages = [message_of(cls, **{key: value}) for cls in classes for key in cls.model_fields for value in WRONG]
    assert leaks_among(messages) == []


def containers_and_keys(node, path=()):
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, (*path, key)
        yield from containers_and_keys(node[key], (*path, key))


def test_no_wrong_value_anywhere_in_the_manual_s_specs_shows_pydantic():
    messages, tried = [], set()
    for text in published_specs().values():
        spec = parsing.parse_yaml(text)
        for node, path in list(containers_and_keys(spec)):
            key = path[-1]
            if (path[0], len(path), key) in tried:
                continue
            tried.add((path[0], len(path), key))
            right = node[key]
            for value in ("B", 1.5, [[]], {"B": 1j}):
                node[key] = value
                messages.append(message_of(eb.Spec.load, spec))
            node[key] = right
    assert leaks_among(messages) == []


def test_no_wrong_argument_of_a_loader_or_a_trace_shows_pydantic():
    data, rows, tokenizer = prepare_lengths([1, 2], "cpu"), pa.Table.from_pylist(requests([3])), word_level(30)
    trace = eb.traces.open(rows, tokenizer=tokenizer)
    messages = []
    for value in (1.5, [[]], {"B": 1j}):
        for key in ("split", "batch_size", "shuffle", "layouts", "rank", "weights", "lanes"):
            options = {"batch_size": 1, key: value}
            messages.append(message_of(data.loader, **options))
            messages.append(message_of(trace.loader, **options))
            messages.append(message_of(eb.loaders.create, {"kind": "device", **options}, [data]))
        for key in ("seed", "salt", "end", "passthrough", "cache", "time_unit", "separator", "storage_options"):
            messages.append(message_of(eb.traces.open, rows, tokenizer=tokenizer, **{key: value}))
        messages += [message_of(owner.load_state_dict, value) for owner in (trace, data.loader(batch_size=1))]
    assert leaks_among(messages) == []


def spec_with(label):
    return {
        "tables": {"events": TICKS},
        "samples": TICKS,
        "inputs": {"history": {"kind": "tokens", "events": {"events": {"x": "vocabulary"}}}},
        "targets": {"bad": {"kind": "label", "table": "events", "window": 5, "aggregate": "count", **label}},
    }


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: eb.Spec.load(spec_with({"equals": "B"})), "targets.bad.equals: expected a number, got 'B'."),
        (lambda: eb.spec.Buckets(boundaries=[1, "B"]), "boundaries.1: expected a number, got 'B'."),
        (lambda: eb.spec.Vocabulary(values=[[]]), "values.0: expected true or false, or a number, or text, got []."),
        (
            lambda: eb.spec.Threshold(at="medain"),
            "at: should be a number, or 'median', got 'medain'. Did you mean 'median'?",
        ),
        (lambda: eb.spec.Padded(width=[0]), "width.0: should be greater than or equal to 1, got 0."),
        (lambda: eb.spec.Padded(width=[]), "width: needs at least 1 item, got []."),
        (lambda: eb.spec.SharedIds(roles="cls"), "roles: expected a list, got 'cls'."),
        (lambda: eb.Cache(load="B"), "load: expected true or false, got 'B'."),
        (lambda: eb.Cache(folder=1), "folder: expected a path, got 1."),
        (lambda: eb.Cache(storage_options={None: 1}), "storage_options.None: as a name, expected text, got None."),
    ],
)
def test_a_wrong_value_gets_one_line_at_its_own_key(call, message):
    assert message_of(call) == message


def test_columns_that_are_named_like_types_keep_their_names():
    lines = message_of(eb.spec.Table, key="id", types={"int": 1j, "float": 1j, "list[x]": 1j}).split("\n")
    assert [line.partition(":")[0] for line in lines] == ["types.int", "types.float", "types.list[x]"]
    message = message_of(eb.spec.Negatives, count=1, interactions={"str": []})
    assert message == "interactions.str: expected text, got []."


def test_options_are_given_by_name_and_never_changed():
    with refused("Cache takes its options by name, as key=value. They are: folder, remote"):
        eb.Cache("folder")
    with refused("^bins: a Buckets is frozen") as raised:
        eb.spec.Buckets(bins=3).bins = 4
    assert not isinstance(raised.value, pydantic.ValidationError)


def test_an_unknown_key_is_met_with_every_valid_one():
    message = message_of(eb.Spec.load, spec_with({"in": [1]}))
    assert message == f"targets.bad.in: unknown key (there are: {', '.join(eb.spec.Label.model_fields)})."


def test_an_unknown_column_is_met_with_every_column():
    columns = {f"c{number}": [1] for number in range(400)}
    spec = {"samples": {"entity": "c0"}, "inputs": {"own": {"kind": "columns", "sample": {"price": "raw"}}}}
    assert message_of(eb.prepare, spec, samples=columns, device="cpu").endswith(f"(there are: {', '.join(columns)}).")


def test_of_thousands_of_names_the_nearest_are_listed():
    message = choices("part-4321.cvs", [f"part-{number}.csv" for number in range(5000)])
    assert message.startswith("(there are 5,000, and the nearest are: part-4321.csv, ")
    assert message.endswith("Did you mean 'part-4321.csv'?")
    assert len(message) < 500


@pytest.mark.parametrize(
    ("wrong", "meant"),
    [
        ("knid", "kind"),
        ("KIND", "kind"),
        ("max_event", "max_events"),
        ("ammont", "amount"),
        ("user", "user_id"),
        ("time_zone", "timezone"),
        ("in", None),
        ("x", None),
        ("", None),
        ("max", None),
        ("max_length", None),
        ("time_col", None),
    ],
)
def test_only_a_near_name_is_suggested(wrong, meant):
    known = ["kind", "id", "y", "max_events", "max_tokens", "amount", "user_id", "timezone"]
    assert re.findall(r"Did you mean '(.*)'", choices(wrong, known)) == ([meant] if meant else [])


@pytest.mark.parametrize(
    "text",
    ["[" + "1," * 500_000 + "]", "a:\n" + "- 1\n" * 250_000, "a:\t[" + "1," * 500_000 + "]"],
    ids=["flow", "block", "tab"],
)
def test_a_huge_yaml_is_refused_before_any_of_it_is_built(tmp_path, monkeypatch, text):
    monkeypatch.setattr(parsing, "_SpecLoader", None)
    (tmp_path / "spec.yaml").write_text(text)
    with refused("spec.yaml: a spec may have at most 200,000 values"):
        eb.Spec.load(tmp_path / "spec.yaml")


@pytest.mark.parametrize("loader", [parsing._QUICKEST_LOADER, yaml.SafeLoader])
def test_the_quick_count_has_the_same_limit_as_the_exact_one(monkeypatch, loader):
    monkeypatch.setattr(parsing, "_QUICKEST_LOADER", loader)
    monkeypatch.setattr(limits, "MAX_VALUES", 5)
    assert parsing.parse_yaml("{a: [1, 2], b: {c: 3}}") == {"a": [1, 2], "b": {"c": 3}}
    with refused("at most 5 values"):
        parsing.parse_yaml("{a: [1, 2], b: {c: 3, d: 4}}")
