"""Parse a spec's YAML or JSON text into dicts and lists.

Both libraries let a repeated key replace the earlier one in silence. In a spec that is a mistake, so here it is an
error.
"""

import json
import re
from collections import Counter
from collections.abc import Hashable
from contextlib import suppress
from typing import Any

import yaml

from eventbatch.errors import EventbatchError
from eventbatch.spec import limits

_TAG = "tag:yaml.org,2002:"
_NO_BREAK_SPACE = "\xa0"
_QUICKEST_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
"""PyYAML can be built without libyaml."""

_SINGLE_QUOTED = r"'[^'\n]*+'"
_DOUBLE_QUOTED = r'"(?:[^"\\\n]|\\.)*+"'
# These match a line that is neither blank nor a comment, and has a tab or a space in its indent.
_TAB_IN_INDENT = re.compile(r"^ *\t[ \t]*[^\s#]", re.MULTILINE)
_SPACE_IN_INDENT = re.compile(r"^\t* [ \t]*[^\s#]", re.MULTILINE)


def parse_json(text: str) -> object:
    """Return what a JSON document holds."""
    return json.loads(text, object_pairs_hook=_dict_of_unique_keys)


def parse_yaml(text: str) -> object:
    """Return what a YAML document holds. Tabs and no-break spaces count as spaces where that is unambiguous."""
    if _NO_BREAK_SPACE in text:
        # Text that is copied from a web page has them in its indents, and after its colons.
        text = _replace_outside_quotes(text, f"^[ {_NO_BREAK_SPACE}]+|(?<=:){_NO_BREAK_SPACE}+", " ")
    try:
        return _load(text)
    except yaml.scanner.ScannerError as error:
        if "\t" not in text or not error.problem_mark:
            raise
        # PyYAML takes no tabs. They can become spaces, unless the nesting would then depend on a tab's width.
        if _TAB_IN_INDENT.search(text) and _SPACE_IN_INDENT.search(text):
            raise EventbatchError(
                f"line {error.problem_mark.line + 1}: some lines are indented with tabs and some with spaces. "
                "Use spaces for all."
            ) from error
        return _load(_replace_outside_quotes(text, "\t", "  "))


def _load(text: str) -> object:
    # A value takes at least one character, so a short text needs no count.
    if len(text) > limits.MAX_VALUES:
        _check_size_quickly(text)
    return yaml.load(text, _SpecLoader)


def _check_size_quickly(text: str) -> None:
    """Count the values with libyaml, which builds nothing. PyYAML's own parser takes many seconds over a megabyte."""
    open_collections: list[yaml.Event] = []
    # A mapping's keys and values come in turn, so each counts as half of a value.
    value_count = 0.0
    # What is wrong with the syntax is left for `_SpecLoader` to say.
    with suppress(yaml.YAMLError):
        for event in yaml.parse(text, _QUICKEST_LOADER):
            if isinstance(event, yaml.NodeEvent) and open_collections:
                value_count += 0.5 if isinstance(open_collections[-1], yaml.MappingStartEvent) else 1
            if isinstance(event, yaml.CollectionStartEvent):
                open_collections.append(event)
            elif isinstance(event, yaml.CollectionEndEvent):
                open_collections.pop()
            if value_count > limits.MAX_VALUES:
                raise limits.too_many_values()
            if len(open_collections) > limits.MAX_DEPTH + 1:
                raise limits.too_deep()


def _replace_outside_quotes(text: str, pattern: str, replacement: str) -> str:
    """Put `replacement` in place of each character that `pattern` matches, but leave quoted text alone."""

    def replace(match: re.Match[str]) -> str:
        if match["quoted"]:
            return match["quoted"]
        return replacement * len(match[0])

    quoted_or_pattern = f"(?P<quoted>{_SINGLE_QUOTED}|{_DOUBLE_QUOTED})|{pattern}"
    return re.sub(quoted_or_pattern, replace, text, flags=re.MULTILINE)


def _dict_of_unique_keys(pairs: list[tuple[str, object]]) -> dict[str, object]:
    _check_unique([key for key, _ in pairs])
    return dict(pairs)


def _check_unique(keys: list[str], message_prefix: str = "") -> None:
    for key, count in Counter(keys).items():
        if count > 1:
            raise EventbatchError(f"{message_prefix}the key {key!r} is given {count} times in one mapping. Keep one.")


def _implicit_resolvers() -> dict[str | None, list[tuple[str, re.Pattern[str]]]]:
    """Return PyYAML's rules for the type of unquoted text, without those that would take a name for something else.

    The rules are (tag, pattern) pairs, listed by the first character of the text that they can match.
    """
    dropped_tags = {f"{_TAG}{name}" for name in ("bool", "int", "timestamp", "value")}
    resolvers = {}
    for first_character, rules in yaml.SafeLoader.yaml_implicit_resolvers.items():
        resolvers[first_character] = [(tag, pattern) for tag, pattern in rules if tag not in dropped_tags]
    return resolvers


def _constructors() -> dict[str | None, Any]:
    """Return PyYAML's constructors of plain data. Others, such as that of `!!binary`, make nothing that a spec uses."""
    tags: list[str | None] = [f"{_TAG}{name}" for name in ("null", "bool", "int", "float", "str", "seq", "map")]
    # The constructor under None raises the error for any other tag.
    tags.append(None)
    return {tag: yaml.SafeLoader.yaml_constructors[tag] for tag in tags}


class _SpecLoader(yaml.SafeLoader):
    """Reads YAML within the limits of a spec, and leaves names as they are written.

    YAML 1.1 reads `on` and `no` as booleans, `007` as a number and `2024-01-31` as a date. Any of them may be the name
    of a column or a split.
    """

    yaml_implicit_resolvers = _implicit_resolvers()
    yaml_constructors = _constructors()

    def __init__(self, stream: str) -> None:
        super().__init__(stream)
        self._depth = 0
        self._mapping_entries = 0

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        """Limit the depth while the text is parsed."""
        self._depth += 1
        if self._depth > limits.MAX_DEPTH + 1:
            raise limits.too_deep()
        node = super().compose_node(parent, index)
        self._depth -= 1
        assert node is not None
        return node

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        """Limit what `<<` merges. It copies the entries, and so could fill the memory before they are counted."""
        super().flatten_mapping(node)
        self._mapping_entries += len(node.value)
        if self._mapping_entries > limits.MAX_VALUES:
            raise limits.too_many_values()

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        """Check that no key is repeated, and read every key as text."""
        line = node.start_mark.line + 1
        if not isinstance(node, yaml.MappingNode):
            raise ValueError(f"line {line} is tagged as a mapping, and is none")
        keys = [key for key, _ in node.value if isinstance(key, yaml.ScalarNode) and key.tag != f"{_TAG}merge"]
        _check_unique([key.value for key in keys], f"line {line}: ")
        for key in keys:
            key.tag = f"{_TAG}str"
        return super().construct_mapping(node, deep)


# Narrower rules replace two of the dropped ones: only `true` and `false` are booleans, and no integer starts with 0.
_SpecLoader.add_implicit_resolver(f"{_TAG}bool", re.compile(r"(?i)^(true|false)$"), "tTfF")
_SpecLoader.add_implicit_resolver(f"{_TAG}int", re.compile(r"^[-+]?(0|[1-9][0-9_]*)$"), "-+0123456789")
