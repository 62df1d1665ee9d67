"""The JSON Schema takes the specs that people write, and flags their slips."""

import json

import jsonschema
import pytest

import eventbatch as eb
from eventbatch.spec import files
from tests.support.commands import command, published_specs
from tests.support.random_cases import random_case


@pytest.fixture(scope="module")
def validator():
    schema = json.loads(command("schema"))
    jsonschema.Draft202012Validator.check_schema(schema)
    return jsonschema.Draft202012Validator(schema)


def spec_with(field="vocabulary", table=None, **options):
    history = {"kind": "tokens", "events": {"e": {"x": field}}, **options}
    return {"tables": {"e": {"entity": "key", "time": "at", **(table or {})}}, "inputs": {"history": history}}


@pytest.mark.parametrize("name", published_specs())
def test_every_published_spec_passes_as_written_and_as_saved(validator, name, tmp_path):
    (tmp_path / "spec.yaml").write_text(published_specs()[name])
    validator.validate(files.read(tmp_path / "spec.yaml"))
    validator.validate(eb.Spec.load(tmp_path / "spec.yaml").to_dict())


def test_random_specs_pass(validator):
    for seed in range(3):
        validator.validate(json.loads(json.dumps(random_case(seed).spec)))


@pytest.mark.parametrize(
    "spec",
    [
        spec_with({"kind": "vocabulary", "time": "hour"}),
        spec_with({"kind": "buckets", "time": "gap"}, {"ties": "shuffle", "null_spellings": [-999]}),
        spec_with(layout="packed", markers={"before": "bos"}),
        spec_with(layout={"kind": "padded", "width": 8}, columns={"e": {"y": {"time": {"part": "day"}}}}),
    ],
)
def test_short_forms_pass(validator, spec):
    eb.Spec.load(spec)
    validator.validate(spec)


@pytest.mark.parametrize(
    "spec",
    [
        spec_with("vocab"),
        spec_with({"bins": 4}),
        spec_with({"kind": "vocabulary", "bins": 4}),
        spec_with({"kind": "vocabulary", "time": "fortnight"}),
        spec_with(table={"time_unit": "minutes"}),
        spec_with(max_event=4),
        spec_with(max_events=0),
        spec_with(layout="rows"),
        {"tables": {}},
    ],
)
def test_slips_are_flagged(validator, spec):
    assert not validator.is_valid(spec)


def test_keys_carry_their_descriptions(validator):
    assert validator.schema["$defs"]["Table"]["properties"]["delay"]["description"].startswith("Each row becomes known")
