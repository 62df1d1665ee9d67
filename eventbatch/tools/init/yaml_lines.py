"""Write YAML one line at a time, since no YAML library writes comments."""

import re
from collections.abc import Mapping

import yaml

from eventbatch.preview.text import visible

_PLAIN = re.compile(r"(?!(?i:true|false|null)$)(?:[A-Za-z_]|\.\./|/)[\w./-]*|1d", re.ASCII)


def _written(value: object) -> str:
    if isinstance(value, Mapping):
        if list(value) == ["kind"]:
            return _written(value["kind"])
        pairs = ", ".join(f"{_written(key)}: {_written(each)}" for key, each in value.items())
        return f"{{{pairs}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_written, value))}]"
    if not isinstance(value, str) or _PLAIN.fullmatch(value):
        return str(value)
    return yaml.safe_dump(value, default_style='"', width=2**20, allow_unicode=value.isprintable()).rstrip("\n")


def line(depth: int, key: str, value: object = None, remark: str = "", *, is_off: bool = False) -> str:
    """Write one key. With `is_off`, it is commented out."""
    text = "  " * depth
    if is_off:
        text += "# "
    text += f"{_written(key)}:"
    if value is not None:
        text += f" {_written(value)}"
    if remark:
        text += f"  # {visible(remark)}"
    return text


def comment(depth: int, text: str) -> str:
    return f"{'  ' * depth}# {visible(text)}"
