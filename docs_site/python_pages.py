"""The pages of functions and classes. Each `__all__` says which names are public."""

import inspect
from dataclasses import replace
from types import ModuleType

import eventbatch as eb
from docs_site.entries import Entry, Page
from docs_site.keys import Links
from docs_site.python_entries import class_entry, entry_of, function_entry
from eventbatch import filters
from eventbatch.docstrings import own_docstring
from eventbatch.load.configured.device import DeviceOptions
from eventbatch.load.configured.pytorch_options import TorchOptions
from eventbatch.options import Options
from tests.public_api import RETURNED


def python_pages(links: Links) -> list[Page]:
    public = {name: getattr(eb, name) for name in eb.__all__}
    functions = [_entry(f"eb.{name}", each, links) for name, each in public.items() if inspect.isfunction(each)]
    classes = [_entry(f"eb.{name}", each, links) for name, each in public.items() if inspect.isclass(each)]
    modules = {name: each for name, each in public.items() if inspect.ismodule(each) and each is not eb.spec}
    return [
        Page("python-functions.md", "Functions", "These are at the top of the package.", functions),
        Page("python-classes.md", "Classes", "These are at the top of the package.", classes),
        _filters_page(),
        _results_page(links),
        *(_module_page(name, module, links) for name, module in modules.items()),
    ]


def _entry(name: str, thing: object, links: Links) -> Entry:
    """The methods of options are how eventbatch does its work. Three classes also have methods for users."""
    entry = entry_of(name, thing, links)
    if thing is eb.Spec:
        methods = _methods(thing, "load", "save", "to_dict")
        rows = [row for row in class_entry(name, thing, links).rows if row.name == "fingerprint"]
        note = f"It takes the keys that are listed under {links[thing]}."
        return replace(entry, row_kind="Attribute", rows=rows, note=note, members=methods)
    if thing is eb.encodings.CustomEncoding:
        methods = _methods(thing, "fit", "encode", "id_values")
        rows = [row for row in entry.rows if row.name in ("kind", "version")]
        rows += [row for row in class_entry(name, thing, links).rows if row.name == "reads_text"]
        note = "It also takes the [keys that all encodings share](spec-encodings.md#shared-keys)."
        return replace(entry, rows=rows, note=note, members=methods)
    if thing is eb.traces.Format:
        return replace(entry, members=_methods(thing, "columns", "check", "blocks"))
    return entry


def _methods(cls: type, *names: str) -> list[Entry]:
    return [function_entry(f"{cls.__name__}.{name}", getattr(cls, name)) for name in names]


def _module_page(name: str, module: ModuleType, links: Links) -> Page:
    members = {key: getattr(module, key) for key in module.__all__}
    functions_first = sorted(members, key=lambda key: (key[0].isupper(), key))
    entries = []
    for key in functions_first:
        own_name = members[key].__name__
        if own_name == key:
            entries.append(_entry(f"eb.{name}.{key}", members[key], links))
        else:
            entries.append(Entry(f"eb.{name}.{key}", f"This is another name for `{own_name}`."))
    if module is eb.loaders:
        entries += [entry_of("The kind `device`", DeviceOptions, links)]
        entries += [entry_of("The kind `pytorch`", TorchOptions, links)]
    summary = own_docstring(module).partition("\n\n")[0]
    return Page(f"python-{name}.md", f"eb.{name}", summary, entries)


def _filters_page() -> Page:
    built_in = {name: each for name, each in filters.FILTERS.functions.items() if each.__module__ == filters.__name__}
    entries = [function_entry(f"filter_by.{name}", function, skip=1) for name, function in built_in.items()]
    introduction = "Each is a method of `data.filter_by`, and gives a new dataset with fewer samples."
    return Page("python-filters.md", "Filters", introduction, entries)


def _results_page(links: Links) -> Page:
    entries = []
    for cls in sorted(RETURNED, key=lambda cls: cls.__name__):
        if issubclass(cls, Options):
            entries.append(entry_of(cls.__name__, cls, links))
        else:
            entries.append(class_entry(cls.__name__, cls, links, is_made_by_users=False))
    introduction = "Functions and methods return these. A program reads them, and need not import or make them."
    return Page("python-results.md", "Results", introduction, entries)
