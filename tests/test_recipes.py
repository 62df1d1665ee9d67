"""A recipe that trains a model of `examples` shows that model's own spec. `test_docs.py` runs the recipes."""

import pytest
import yaml

from tests.support.manual import DOCS, blocks
from tests.support.paths import ROOT

SPECS = {"fraud.md": "fraud/fraud.yaml", "next_item.md": "papers/sasrec.yaml", "embeddings.md": "papers/coles.yaml"}


@pytest.mark.parametrize(("page", "file"), SPECS.items())
def test_the_page_shows_the_spec_of_its_example(page, file):
    (shown,) = blocks(DOCS / "recipes" / page, "yaml")
    assert yaml.safe_load(shown) == yaml.safe_load((ROOT / "examples" / file).read_text())
