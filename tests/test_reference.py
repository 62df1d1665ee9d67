"""One description of each key and name reaches the reference, the JSON Schema and `help()`."""

import pydoc
import subprocess
import sys

import pydantic
import pytest

import eventbatch as eb
from docs_site.reference import reference_files
from eventbatch.options import key_descriptions
from eventbatch.tools.schema import json_schema


@pytest.fixture(scope="module")
def files():
    return reference_files()


def test_a_description_reaches_the_reference_the_schema_and_help(files):
    # `Buckets` inherits this key.
    sentence = "With `by`, a group that has fewer fitted values than this uses the fit over all rows."
    assert f"| `min_group_rows` | integer; by default `20` | {sentence} |" in files["spec-encodings.md"]

    _, long_form = json_schema()["$defs"]["Buckets"]["anyOf"]
    assert long_form["properties"]["min_group_rows"]["description"] == sentence
    assert long_form["description"].endswith("goes to the upper bucket.")

    shown = pydoc.render_doc(eb.spec.Buckets, renderer=pydoc.plaintext)
    assert f"min_group_rows: {sentence}" in " ".join(shown.replace(" | ", " ").split())


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("spec-layouts.md", "| `side` | `right` or `left`; by default `right` |"),
        ("spec-layouts.md", "| `width` | integer; required |"),
        ("spec-layouts.md", "| `width` | integer or list of integer |"),
        ("spec-inputs.md", "| `layout` | [layout](spec-layouts.md); by default `padded` |"),
        ("spec-inputs.md", "| `window` | [duration](index.md#values) |"),
        ("spec-inputs.md", "| `events` | [encoding](spec-encodings.md) by table and field |"),
        ("spec-top-level.md", "| `tables` | [`Table`](spec-tables.md#table) by name |"),
        ("python-functions.md", "eb.describe(data, *, layouts=None)"),
        ("python-filters.md", "filter_by.first(n)"),
        ("commands.md", "eventbatch cache remove FOLDER [NAMES ...] [FLAGS]"),
        ("commands.md", "| `--device VALUE` | by default `auto` |"),
    ],
)
def test_the_reference_says_what_a_key_or_call_takes(files, file, text):
    assert text in files[file]


def test_help_describes_the_keys_of_a_users_own_class():
    class Scaled(eb.encodings.CustomEncoding):
        """Multiplies."""

        factor: float = 1.0
        """Each value is multiplied by this."""
        shift: float = pydantic.Field(0.0, description="This is then added.")
        bare: int = 0

    assert Scaled.__doc__.startswith("Multiplies.\n\nKeys:\n")
    assert Scaled.__doc__.endswith("    factor: Each value is multiplied by this.\n    shift: This is then added.")


def test_a_class_with_no_source_keeps_its_inherited_descriptions():
    typed_at_a_prompt = pydantic.create_model("Typed", __base__=eb.spec.Rows, __module__="nowhere", own=(int, 0))
    assert key_descriptions(typed_at_a_prompt) == key_descriptions(eb.spec.Rows) != {}


def test_loading_a_spec_parses_no_source():
    program = (
        "import eventbatch as eb, eventbatch.docstrings as docstrings\n"
        "eb.Spec.load({'samples': {'entity': 'u'}, 'inputs': {'a': {'kind': 'columns', 'sample': {'x': 'raw'}}}})\n"
        "print(docstrings._declared_in.cache_info().misses)"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "0\n"
