"""The manual is built as a site, which has no broken link. `make docs` builds the real one."""

import re

import pytest

from docs_site.build import build_site
from docs_site.navigation import navigation
from docs_site.staging import BrokenSiteError, stage


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def test_a_site_can_be_searched_and_has_the_files_that_its_pages_link_to(tmp_path):
    files = {
        "docs/index.md": "# Home\n\n[Churn](recipes/churn.md#the-label)\n",
        "docs/recipes/churn.md": "# Churn\n\n## The label\n\nA quokka. [The program](../../examples/churn.py)\n",
        "examples/churn.py": "wombat = 1\n",
    }
    site = build_site(write(tmp_path, files), tmp_path / "build")

    assert 'href="../repository/examples/churn.py.html"' in (site / "recipes" / "churn.html").read_text()
    assert "wombat" in (site / "repository" / "examples" / "churn.py.html").read_text()
    searched = (site / "search.json").read_text()
    assert "quokka" in searched
    assert "wombat" not in searched


@pytest.mark.parametrize(
    ("link", "named"),
    [
        ("[a](gone.md)", "docs/gone.md"),
        ("[a](../examples/gone.py)", "examples/gone.py"),
        ("![a](figures/gone.svg)", "docs/figures/gone.svg"),
        ("[a](tutorial.md#gone)", "tutorial.md#gone"),
        ("[a](#gone)", "#gone"),
    ],
)
def test_a_broken_link_fails_the_build(tmp_path, link, named):
    write(tmp_path, {"docs/index.md": f"# Home\n\n{link}\n", "docs/tutorial.md": "# Tutorial\n"})
    with pytest.raises(BrokenSiteError) as raised:
        build_site(tmp_path, tmp_path / "build")
    assert named in re.sub(r"\x1b\[[\d;]*m", "", str(raised.value))


def test_code_that_looks_like_a_link_is_left_alone(tmp_path):
    page = "# Home\n\n`heads[0](x)` and [a site](https://example.com)\n\n```python\nheads[0](x)\n```\n"
    stage(write(tmp_path, {"docs/index.md": page}), tmp_path / "pages")
    assert (tmp_path / "pages" / "index.md").read_text() == page


def test_a_linked_folder_becomes_a_list_of_its_files(tmp_path):
    files = {
        "docs/index.md": "[a](../examples/fraud/)",
        "examples/fraud/train.py": "",
        "examples/fraud/__init__.py": "",
    }
    stage(write(tmp_path, files), tmp_path / "pages")

    examples = tmp_path / "pages" / "repository" / "examples"
    assert (tmp_path / "pages" / "index.md").read_text() == "[a](repository/examples/fraud.md)"
    assert (examples / "fraud.md").read_text().endswith("\n\n- [`train.py`](fraud/train.py.md)\n")
    assert (examples / "fraud" / "train.py.md").exists()


def test_the_menu_has_every_page_in_the_order_and_the_groups_of_the_index(tmp_path):
    topics = ("added.md", "data.md", "spec.md")
    guides = ("guides/added.md", "guides/fitting.md", "guides/time.md")
    index = "[a](guides/time.md) [b](guides/fitting.md)\n\n| describe data | [c](spec.md#keys), [d](data.md) |\n"
    write(tmp_path, {"index.md": index} | dict.fromkeys(("tutorial.md", *topics, *guides), ""))
    assert navigation(tmp_path) == [
        {"Home": ["index.md"]},
        {"Tutorial": ["tutorial.md"]},
        {"Guides": ["guides/time.md", "guides/fitting.md", "guides/added.md"]},
        {"Reference": [{"Describe data": ["spec.md", "data.md"]}, "added.md"]},
    ]
