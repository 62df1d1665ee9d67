"""List every problem of a spec, from its files' headers and first rows.

`prepare` stops at the first error. Here the part of the spec that an error names is removed, and the rest is tried
again. So the checks are those of `prepare`, and there is no second set to keep in step.
"""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from eventbatch.devices import open_backend
from eventbatch.encode.state import FittedState
from eventbatch.errors import EventbatchError, at
from eventbatch.join.readers import naming_files
from eventbatch.join.schema import place_of
from eventbatch.join.table_options import Table
from eventbatch.pipeline.open import check_types, open_tables
from eventbatch.pipeline.serving.fetches import requirements_of
from eventbatch.pipeline.serving.plan import Plan, for_requests
from eventbatch.pipeline.serving.requirements import Requirements
from eventbatch.read.as_trained import how_read
from eventbatch.read.source import Source
from eventbatch.spec import Spec, files
from eventbatch.spec.model import resolve, with_paths
from eventbatch.spec.resolved import ResolvedSpec

_MAX_ROUNDS = 200
_MISSPELLED_KEY = re.compile(r"unknown key .* Did you mean '(\w+)'\?$")

KeyPath = tuple[str, ...]
"""The keys that lead to a part of the spec, such as `("tables", "clicks", "time")`."""


def find_problems(path: Path) -> list[str]:
    """Return each error that `prepare` would raise before it reads a whole table."""
    try:
        with at(str(path)):
            content = files.read(path)
        if not isinstance(content, dict):
            Spec.load(path)  # This raises the usual error for a file that holds no mapping.
    except EventbatchError as error:
        return [str(error)]
    # The round trip writes out YAML's aliases, so that removing one use of an anchor leaves the others.
    content = json.loads(json.dumps(content))
    return _Checker(content, path.absolute().parent).run()


def requirements_of_spec(path: Path) -> Requirements:
    """Say what a request must bring under a spec that has no problem. The types are those of the first rows."""
    spec, backend = Spec.load(path), open_backend("cpu")
    state = FittedState()
    for reader in open_tables(resolve(spec), {}, None).values():
        head = reader.source.head(backend)
        state.read[reader.source.place] = {name: how_read(column, is_declared=False) for name, column in head.items()}
    return requirements_of(Plan(for_requests(spec), state))


class _Checker:
    """Tries a spec again and again, and removes its faulty parts from `content`."""

    def __init__(self, content: dict[str, Any], folder: Path) -> None:
        self._content = content
        self._folder = folder
        self._removed: list[KeyPath] = []

    def run(self) -> list[str]:
        problems = []
        for _ in range(_MAX_ROUNDS):
            found = {problem: _key_path_of(problem, self._content) for problem in self._try_spec()}
            for problem, keys in found.items():
                if not any(_follows_from(removed, problem, keys) for removed in self._removed):
                    problems.append(problem)

            if "fit_split" not in self._content and any(problem.startswith("fit_split:") for problem in found):
                # This is the one key that a spec can lack with no part to remove for it.
                self._content["fit_split"] = "train"
            elif not any(found.values()):
                break

            deepest_first = sorted(found.items(), key=lambda item: -len(item[1]))
            for problem, keys in deepest_first:
                if keys:
                    self._remove(problem, keys)

        if not self._content.get("inputs"):
            problems += self._try_tables_alone()
        return list(dict.fromkeys(problems))

    def _beside_spec(self, path: Path) -> Path:
        return self._folder / os.path.expanduser(path)  # noqa: PTH111

    def _try_spec(self) -> list[str]:
        """Return the errors of the first step that has any: loading the spec, the headers, or the first rows."""
        try:
            spec = resolve(with_paths(Spec.load(self._content), self._beside_spec))
        except EventbatchError as error:
            return str(error).split("\n")
        return list(_header_problems(spec)) or _first_row_problems(spec)

    def _remove(self, problem: str, keys: KeyPath) -> None:
        """Remove the part that a problem is about. A misspelled key is corrected instead."""
        parent = self._content
        for key in keys[:-1]:
            parent = parent.get(key, {})
        value = parent.pop(keys[-1], None)
        suggestion = _MISSPELLED_KEY.search(problem)
        if suggestion and suggestion[1] not in parent:
            parent[suggestion[1]] = value
        else:
            self._removed.append(keys)

    def _try_tables_alone(self) -> Iterator[str]:
        """With no input left there is no spec, but its tables can still be opened."""
        tables = self._content.get("tables")
        if not isinstance(tables, dict):
            return
        for name, options in tables.items():
            # A table with invalid options has been reported already.
            with suppress(ValueError):
                table = Table.model_validate(options).with_path(self._beside_spec)
                try:
                    Source(place_of(name), table, None)
                except EventbatchError as error:
                    yield str(error)


def _key_path_of(problem: str, node: object) -> KeyPath:
    """Follow the place that an error starts with, as far as the spec has it.

    >>> _key_path_of("tables.a.b.time: is missing", {"tables": {"a": {}, "a.b": {}}})
    ('tables', 'a.b')
    """
    if not isinstance(node, dict):
        return ()
    matches = [key for key in node if problem.startswith((f"{key}.", f"{key}:"))]
    if not matches:
        return ()
    # A name may hold dots, so the longest match wins.
    key = max(matches, key=len)
    separator, rest = problem[len(key)], problem[len(key) + 1 :]
    if separator == ":":
        return (key,)
    return (key, *_key_path_of(rest, node[key]))


def _follows_from(removed: KeyPath, problem: str, keys: KeyPath) -> bool:
    """Say whether a problem only arose because a part was removed. `keys` lead to the part that it is about."""
    section, name = removed[0], removed[-1]

    is_about_a_parent = removed[: len(keys)] == keys and (bool(keys) or problem.startswith(section))
    mentions_it = f"`{name}`" in problem or repr(name) in problem or f"no {name} " in problem
    if is_about_a_parent or mentions_it:
        return True

    if section == "samples":
        return len(removed) == 1 and "samples" in problem
    # A table that lost its key or its entity is no longer one that can be linked to, or that holds events.
    if section == "tables" and name in ("key", "entity") and f"{removed[1]!r} is no" in problem:
        return True
    # A whole table, input or target was removed, and another part has its name as a key.
    return len(removed) == 2 and name in keys[2:]


def _header_problems(spec: ResolvedSpec) -> Iterator[str]:
    """Look for all missing columns at once. Otherwise a table with no `time` would go with its fields unchecked."""
    schema = spec.schema
    sources: dict[str | None, Source] = {}
    for name, options in schema.options.items():
        # Samples that are made from a table share that table's problems.
        if getattr(options, "table", None) is not None:
            continue
        try:
            sources[name] = Source(place_of(name), options, None)
        except EventbatchError as error:
            yield str(error)

    named_columns = []  # (table, column, its place in the spec)
    for name in sources:
        named_columns += [(name, column, f"{place_of(name)}.{key}") for key, column in schema.structure(name)]
    for source in spec.field_sources:
        if source.table in schema.options:
            named_columns += [(source.table, column, source.place) for column in source.columns]

    for table, column, place in named_columns:
        route = schema.route(table, column)
        if route.table in sources and schema.expression(table, column) is None:
            try:
                sources[route.table].check(route.column, place)
            except EventbatchError as error:
                yield str(error)


def _first_row_problems(spec: ResolvedSpec) -> list[str]:
    try:
        readers = open_tables(spec, {}, None)
        with naming_files(readers):
            check_types(spec.all_fields, readers, FittedState(), open_backend("cpu"))
    except EventbatchError as error:
        return [str(error)]
    return []
