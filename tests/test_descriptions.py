"""Every public name, spec key and flag is in the reference, with a description.

To describe a key or an attribute, put a docstring on the line below it. To describe a flag, give it `help`.
"""

import re

import pytest

from docs_site.reference import reference_pages
from eventbatch.tools.schema import json_schema
from tests.public_api import listing


@pytest.fixture(scope="module")
def described():
    """List each entry and each row of the reference, as its name and its description."""
    entries = [entry for page in reference_pages() for top in page.entries for entry in (top, *top.members)]
    rows = [(f"{entry.name}.{row.name}", row.description) for entry in entries for row in entry.rows]
    return [(entry.name, entry.description) for entry in entries] + rows


def test_everything_in_the_reference_has_a_description(described):
    assert [name for name, description in described if not description.endswith(".")] == []


def test_every_key_in_the_json_schema_has_a_description():
    schema = json_schema()
    classes = {"Spec": schema} | schema["$defs"]
    forms = [(name, form) for name, each in classes.items() for form in (each, *each.get("anyOf", ()))]
    keys = {f"{name}.{key}": about for name, form in forms for key, about in form.get("properties", {}).items()}
    assert "Buckets.bins" in keys
    assert [key for key, about in keys.items() if not about.get("description")] == []


def names_in(line):
    """Each entry has the names under which the reference may list one thing that a line of the public API promises."""
    if line.startswith("$"):
        command = line.partition(" [")[0].removeprefix("$ ")
        return [[command]] + [[f"{command}.{flag}"] for flag in re.findall(r"\[(--[\w-]+)", line)]

    name = re.match(r"[\w.]+", line)[0].replace("eventbatch.", "eb.").replace("dumps.open.", "dumps.Dumps.")
    *_, owner, own_name = ["", *name.split(".")]
    names = [name, f"{owner}.{own_name}", name.removeprefix("eb.spec.")]
    if name.startswith(("eb.spec.", "eb.encodings.CustomEncoding.")):
        names.append(f"Shared keys.{own_name}")
    return [names]


def test_the_reference_has_all_of_the_public_api(described):
    # A flag's row also has its short form and its value, as in `--output, -o VALUE`.
    listed = {re.sub(r"(--[\w-]+).*", r"\1", name) for name, _ in described}
    assert [names[0] for line in listing() for names in names_in(line) if listed.isdisjoint(names)] == []
