"""The site's menu. A page's folder decides its part, and `docs/index.md` decides the order and the groups."""

import re
from pathlib import Path

from docs_site.staging import link_targets

Menu = list["str | dict[str, str | Menu]"]

_LABELLED_ROW = re.compile(r"^\| ([^|\[]+) \|(.*)\|$", re.MULTILINE)


def navigation(docs: Path) -> Menu:
    """Return the menu in the form of Zensical's `nav`. A page that no index links to comes last in its part."""
    index = _text_of(docs / "index.md")
    linked = [f"reference/{file}" for file in link_targets(_text_of(docs / "reference" / "index.md"))]
    linked += link_targets(index)

    def position(page: str) -> tuple[int, str]:
        return linked.index(page) if page in linked else len(linked), page

    def pages(pattern: str) -> list[str]:
        return sorted((page.relative_to(docs).as_posix() for page in docs.glob(pattern)), key=position)

    reference = {"Spec keys": pages("reference/spec-*.md"), "Python": pages("reference/python-*.md")}
    # A row of the index such as `| train | [Training](training.md) |` puts its pages under the title "Train".
    titles = {file: label for label, cell in _LABELLED_ROW.findall(index) for file in link_targets(cell)}
    for page in pages("*.md"):
        if page not in ("index.md", "tutorial.md"):
            title = titles.get(page, "more topics")
            reference.setdefault(title[0].upper() + title[1:], []).append(page)

    # A group of one page needs no title.
    groups = [group[0] if len(group) == 1 else {title: group} for title, group in reference.items() if group]
    parts = {
        "Home": pages("index.md"),
        "Tutorial": pages("tutorial.md"),
        "Recipes": pages("recipes/*.md"),
        "Guides": pages("guides/*.md"),
        "Reference": [*pages("reference/index.md"), *pages("reference/commands.md"), *groups],
    }
    return [{title: menu} for title, menu in parts.items() if menu]


def _text_of(page: Path) -> str:
    return page.read_text(encoding="utf-8") if page.exists() else ""
