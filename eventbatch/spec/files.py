"""Specs as YAML and JSON text."""

import json
import re
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import yaml

from eventbatch.errors import EventbatchError

_TAG = "tag:yaml.org,2002:"


def _refuse_repeats(keys: list[str], where: str = "") -> None:
    for key, count in Counter(keys).items():
        if count > 1:
            raise EventbatchError(f"{where}the key {key!r} is given {count} times in one mapping. Keep one.")


class _Loader(yaml.SafeLoader):
    """Names stay as they are written: YAML 1.1 would turn `on`, `no`, `007` and `2024-01-31` into other things."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [
            (tag, rule) for tag, rule in rules if tag.removeprefix(_TAG) not in ("bool", "int", "timestamp", "value")
        ]
        for first, rules in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        keys = [key for key, _ in node.value if isinstance(key, yaml.ScalarNode) and key.tag != f"{_TAG}merge"]
        _refuse_repeats([key.value for key in keys], f"line {node.start_mark.line + 1}: ")
        for key in keys:
            key.tag = f"{_TAG}str"
        return super().construct_mapping(node, deep)


_Loader.add_implicit_resolver(f"{_TAG}bool", re.compile(r"(?i)^(true|false)$"), "tTfF")
_Loader.add_implicit_resolver(f"{_TAG}int", re.compile(r"^[-+]?(0|[1-9][0-9_]*)$"), "-+0123456789")


def _json_mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    _refuse_repeats([key for key, _ in pairs])
    return dict(pairs)


def _is_json(path: Path) -> bool:
    return path.suffix.lower() == ".json"


def read(path: Path) -> object:
    try:
        content = path.read_bytes()
        return json.loads(content, object_pairs_hook=_json_mapping) if _is_json(path) else yaml.load(content, _Loader)
    except OSError as error:
        raise EventbatchError(f"cannot open the spec ({error.strerror}). Check the path.") from error
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        raise EventbatchError(f"not valid {'JSON' if _is_json(path) else 'YAML'} in UTF-8: {error}") from error


def write(path: Path, content: object) -> None:
    if _is_json(path):
        text = json.dumps(content, indent=2, ensure_ascii=False) + "\n"
    else:
        text = yaml.safe_dump(content, sort_keys=False, allow_unicode=True, default_flow_style=None)
    try:
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder, path.name)
            draft.write_text(text, encoding="utf-8")
            draft.replace(path)
    except OSError as error:
        raise EventbatchError(f"cannot write the spec ({error.strerror}). Check the folder.") from error
