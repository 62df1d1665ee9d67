"""The manual's examples run, on the demo's tables, and its links lead somewhere."""

import re
from pathlib import Path
from unittest import mock

import pytest

import eventbatch as eb
from eventbatch.encode.encodings.registry import CUSTOM_KINDS
from eventbatch.load.configured import registry
from eventbatch.tools.demo.bank import write_bank
from tests.support.manual import DOCS, PAGES, blocks, examples
from tests.support.paths import ROOT

CONTRIBUTING = ROOT / "CONTRIBUTING.md"


def name_of(page):
    return page.relative_to(ROOT).as_posix()


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=name_of)
def test_examples_run_and_print_what_the_page_shows(page, tmp_path, monkeypatch, capsys, caplog):
    write_bank(tmp_path, users=400)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registry, "_KINDS", dict(registry._KINDS))
    for block in blocks(page, "yaml"):
        Path(re.match(r"# (\S+)", block)[1]).write_text(block)

    names = {"__name__": "example"}
    with mock.patch.dict(CUSTOM_KINDS):
        for code, output in examples(page):
            exec(compile(code, page.name, "exec"), names)
            printed = capsys.readouterr().out
            assert output is None or printed == output
    assert sum(output is not None for _, output in examples(page)) == len(blocks(page, "output"))

    # A reference page may show a warning on purpose. What a newcomer follows must give none.
    if page.parent != DOCS or page.name == "tutorial.md":
        assert [record.getMessage() for record in caplog.records if record.name == "eventbatch"] == []


def test_the_index_lists_every_page():
    index = (DOCS / "index.md").read_text()
    names = [page.relative_to(DOCS).as_posix() for page in PAGES if page.is_relative_to(DOCS)]
    assert [name for name in names if f"]({name})" not in index] == ["index.md"]


@pytest.mark.parametrize("page", [*PAGES, CONTRIBUTING], ids=name_of)
def test_links_lead_somewhere(page):
    for file, heading in re.findall(r"\]\(([^)#]+)#?([^)]*)\)", page.read_text()):
        target = (page.parent / file).read_text().lower()
        assert not heading or f"# {heading}\n".replace("-", " ") in target.replace("-", " ")


@pytest.mark.parametrize("page", [ROOT / "docs" / "architecture.md", CONTRIBUTING], ids=lambda page: page.name)
def test_the_source_files_that_a_page_names_exist(page):
    folders = ("eventbatch", "gpu", "cpu_fallback", "tests", "benches", "docs_site")
    files = [path.as_posix() for folder in folders for path in (ROOT / folder).rglob("*.*")]
    named = re.findall(r"`([\w/]+\.(?:py|cu|cuh))`", page.read_text())
    assert named
    assert [name for name in named if not any(file.endswith(f"/{name}") for file in files)] == []


def test_every_key_of_the_spec_is_in_the_manual():
    manual = "".join(page.read_text() for page in PAGES)
    keys = {key for name in eb.spec.__all__ for key in getattr(eb.spec, name).model_fields}
    assert {key for key in keys if f"`{key}`" not in manual} == set()


OWN_WORDS = ["cut-off", "entity", "slot", "fit split", "keyed table", "late row", "id space", "marker", "tile", "tick"]
OWN_WORDS += ["shard", "lane", "filler", "fingerprint", "fitted state", "second key", "pass-through column"]
OWN_WORDS += ["clock", "partition", "encoder", "backend", "layout"]
MANUAL_PAGES = [page for page in PAGES if page.is_relative_to(DOCS)]
MANUAL_PAGES = [page for page in MANUAL_PAGES if page.name not in ("glossary.md", "architecture.md", "index.md")]


def unexplained_words(page):
    """List the words of our own that a page's prose uses, and neither defines in bold or italics, nor links."""
    text = re.sub(r"(?ms)^```.*?^```|`[^`\n]*`|^#[^\n]*", "", page.read_text().lower())
    explained = " ".join(re.findall(r"\*+[^*\n]+\*+|(?<!!)\[[^\]]*\]\(", text))
    prose = re.sub(r"!?\[[^\]]*\]\([^)]*\)", "", text)
    patterns = {word: rf"(?<![\w-]){word}s?(?![\w-])" for word in OWN_WORDS}
    return [word for word, own in patterns.items() if re.search(own, prose) and not re.search(own, explained)]


@pytest.mark.parametrize("page", MANUAL_PAGES, ids=name_of)
def test_a_page_explains_the_words_of_our_own(page):
    assert unexplained_words(page) == []
