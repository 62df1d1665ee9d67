"""The pages of spec keys. The folder in which a class is defined decides its page."""

from dataclasses import dataclass, replace

import eventbatch as eb
from docs_site.entries import Entry, Page, anchor
from docs_site.keys import Links, key_rows
from eventbatch.docstrings import own_docstring
from eventbatch.encode.encodings.base import Encoding
from eventbatch.join.table_options import Linked
from eventbatch.options import Options

_SHARED = "Shared keys"


@dataclass(frozen=True)
class _Part:
    file: str
    title: str
    introduction: str
    packages: tuple[str, ...]
    shared: type[Options] | None = None
    """A base class whose keys are listed once, and not under each of its subclasses."""


_PARTS = (
    _Part(
        "spec-top-level.md",
        "The top level",
        "These keys stand at the top of a spec. [The spec](../spec.md) has a whole example.",
        ("eventbatch.spec",),
    ),
    _Part(
        "spec-tables.md",
        "Tables and samples",
        "These keys say where the rows are, and which of them become samples. "
        "[Reading data](../data.md) and [Samples and splits](../samples.md) have the rules.",
        ("eventbatch.join", "eventbatch.read"),
        shared=Linked,
    ),
    _Part(
        "spec-encodings.md",
        "Kinds of encoding",
        "An encoding turns a column's values into ids or numbers. A kind that has no required key can be written as "
        "its bare name, as in `amount: zscore`. [Encodings](../encodings.md) has examples.",
        ("eventbatch.encode",),
        shared=Encoding,
    ),
    _Part(
        "spec-inputs.md",
        "Kinds of input",
        "An input is a group of tensors that a model reads. [Inputs](../inputs.md) says which tensors each kind gives.",
        ("eventbatch.features.inputs", "eventbatch.features.graphs"),
    ),
    _Part(
        "spec-layouts.md",
        "Kinds of layout",
        "A layout says how histories of different lengths share a tensor. [Batches](../batches.md) has the shapes.",
        ("eventbatch.features.layouts",),
    ),
    _Part(
        "spec-targets.md",
        "Kinds of target",
        "A target is what a model learns to predict. [Targets](../targets.md) says which tensors each kind gives.",
        ("eventbatch.features.targets",),
    ),
)


def spec_pages(links: Links) -> list[Page]:
    return [_page(part, links) for part in _PARTS]


def spec_links() -> dict[type, str]:
    return {cls: f"[`{cls.__name__}`]({part.file}#{anchor(cls.__name__)})" for part in _PARTS for cls in _classes(part)}


def _classes(part: _Part) -> list[type[Options]]:
    """List a part's classes by name, the roots of a spec first, and those with a `kind` before their own parts."""
    classes = [getattr(eb.spec, name) for name in eb.spec.__all__]
    own = [cls for cls in classes if cls.__module__.startswith(part.packages)]
    roots = (eb.Spec, eb.spec.Table, eb.spec.Samples)

    def position(cls: type[Options]) -> tuple[int, bool, bool, str]:
        rank = roots.index(cls) if cls in roots else len(roots)
        return rank, not _has_shared_keys(cls, part), "kind" not in cls.model_fields, cls.__name__

    return sorted(own, key=position)


def _has_shared_keys(cls: type[Options], part: _Part) -> bool:
    return part.shared is not None and issubclass(cls, part.shared)


def _page(part: _Part, links: Links) -> Page:
    shared_rows = [row for row in key_rows(part.shared, links) if row.name != "kind"] if part.shared else []
    entries, sharers = [], []
    for cls in _classes(part):
        entry = Entry(cls.__name__, own_docstring(cls), row_kind="Key", rows=key_rows(cls, links))
        if _has_shared_keys(cls, part):
            own_rows = [row for row in entry.rows if row not in shared_rows]
            note = f"It also takes the [shared keys](#{anchor(_SHARED)}), such as `{shared_rows[0].name}`."
            entry = replace(entry, rows=own_rows, note=note)
            sharers.append(links[cls])
        entries.append(entry)
    if sharers:
        description = f"Each of these takes the keys below: {', '.join(sharers)}."
        entries.insert(len(sharers), Entry(_SHARED, description, row_kind="Key", rows=shared_rows))
    return Page(part.file, part.title, part.introduction, entries)
