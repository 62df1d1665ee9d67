"""The pages of the manual, and their blocks of code."""

import re

from tests.support.paths import ROOT

DOCS = ROOT / "docs"

# `make docs` generates the pages under `reference`.
PAGES = [ROOT / "README.md", *sorted(page for page in DOCS.rglob("*.md") if page.parent.name != "reference")]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def examples(page):
    """Return each block of Python, with the text of the `output` block that follows it, or None."""
    pattern = r"^```python\n(.*?)^```\n(?:\n```output\n(.*?)^```)?"
    return [match.groups() for match in re.finditer(pattern, page.read_text(), re.MULTILINE | re.DOTALL)]
