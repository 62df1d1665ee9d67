"""All pages of `docs/reference/`."""

from docs_site.command_page import command_page
from docs_site.entries import Page, anchor, markdown
from docs_site.python_pages import python_pages
from docs_site.spec_pages import spec_links, spec_pages

_INDEX = """\
# Reference

These pages are made from the code. They list every key of a spec, every public function and class, and every flag.
The keys' descriptions are also shown by `help()`, and [`eventbatch schema`](commands.md#eventbatch-schema) gives them
to an editor. Each class of the spec is in `eb.spec`, where `eb` comes from `import eventbatch as eb`.

| Page | Holds |
|---|---|
{rows}

## Values

A key may be left out unless it is marked as required. Three kinds of value recur.

| Value | Is written as |
|---|---|
| duration | numbers with the units `us`, `ms`, `s`, `m`, `h`, `d` and `w`, as in `1d12h`. Where times are ticks, which count steps and name no date, it is a whole number |
| time | ISO 8601, as in `2024-09-01` or `2024-09-01T18:00Z`, or a whole number of ticks |
| conditions | a list of `[column, operator, value]` that must all hold, or a list of such lists of which one must, or an [expression](../expressions.md) such as `amount > 100` |
"""  # noqa: E501


def reference_pages() -> list[Page]:
    links = spec_links()
    return [*spec_pages(links), *python_pages(links), command_page()]


def reference_files() -> dict[str, str]:
    """Return each page's Markdown by the name of its file."""
    pages = reference_pages()
    index = _INDEX.format(rows="\n".join(map(_index_row, pages)))
    return {"index.md": index} | {page.file: markdown(page) for page in pages}


def _index_row(page: Page) -> str:
    links = []
    for entry in page.entries:
        short_name = entry.name.rpartition(".")[2].removeprefix("eventbatch ")
        links.append(f"[{short_name}]({page.file}#{anchor(entry.name)})")
    return f"| [{page.title}]({page.file}) | {', '.join(links)} |"
