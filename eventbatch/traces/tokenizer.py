"""Any tokenizer, behind the little that traces need of it."""

import importlib.util
import inspect
import json
import os
from pathlib import Path
from typing import Any

import tokenizers

from eventbatch.errors import EventbatchError, at

_CONFIGURATIONS = ("tokenizer_config.json", "config.json")


class Tokenizer:
    """Wraps a tokenizer of `tokenizers` or `transformers`, or any object whose `encode` turns text into ids."""

    def __init__(self, given: Any) -> None:
        if isinstance(given, type) or (callable(given) and not hasattr(given, "encode")):
            given = given()
        if isinstance(given, str | os.PathLike):
            with at(repr(str(given))):
                given = _load(str(given))
        if not callable(getattr(given, "encode", None)):
            raise EventbatchError(
                f"expected a name, a folder, an object with `encode` or a function that gives one, got {given!r:.60}."
            )
        self._inner: Any = _without_limits(given) if isinstance(given, tokenizers.Tokenizer) else given
        self._knows_specials = isinstance(given, tokenizers.Tokenizer) or _takes_specials(self._inner.encode)
        # transformers warns of every text that is longer than its model takes.
        self._options = {"verbose": False} if hasattr(given, "all_special_ids") else {}

    def encode(self, text: str, *, special: bool = False) -> list[int]:
        options = {"add_special_tokens": special} if self._knows_specials else {}
        try:
            encoded = self._inner.encode(text, **options, **self._options)
            return list(getattr(encoded, "ids", encoded))
        except Exception as error:  # `tokenizers` raises nothing narrower.
            raise EventbatchError(f"the tokenizer fails on {text!r:.60} ({error}).") from error

    def pipeline(self) -> dict[str, Any] | None:
        """Return the stages as `tokenizer.json` lists them, or None if some are code that cannot be looked into."""
        backend = getattr(self._inner, "backend_tokenizer", self._inner)
        if backend is not self._inner and not _is_stock(type(self._inner)):
            return None
        try:
            return dict(json.loads(backend.to_str())) if isinstance(backend, tokenizers.Tokenizer) else None
        except Exception:
            return None

    def special_ids(self) -> set[int]:
        return set(getattr(self._inner, "all_special_ids", ()))


def _takes_specials(encode: Any) -> bool:
    try:
        return "add_special_tokens" in inspect.signature(encode).parameters
    except (TypeError, ValueError):
        return False


def _is_stock(kind: type) -> bool:
    """Say whether a wrapper leaves encoding to `transformers`, which leaves it to the stages."""
    methods = [getattr(kind, name, None) for name in ("encode", "_encode_plus")]
    return all(getattr(method, "__module__", "").startswith("transformers.") for method in methods)


def _without_limits(tokenizer: Any) -> Any:
    """A server counts the whole prompt. The caller's own object stays as it is."""
    if tokenizer.truncation or tokenizer.padding:
        tokenizer = tokenizers.Tokenizer.from_str(tokenizer.to_str())
        tokenizer.no_truncation()
        tokenizer.no_padding()
    return tokenizer


def _load(name: str) -> object:
    """Prefer `transformers`, as servers do: it also reads the files beside `tokenizer.json`."""
    path = Path(name).expanduser()
    has_transformers = importlib.util.find_spec("transformers") is not None
    try:
        if path.is_file():
            return tokenizers.Tokenizer.from_file(str(path))
        if path.is_dir() and not (has_transformers and any((path / file).exists() for file in _CONFIGURATIONS)):
            return tokenizers.Tokenizer.from_file(str(path / "tokenizer.json"))
        if not has_transformers:
            return tokenizers.Tokenizer.from_pretrained(name)
        from transformers import AutoTokenizer

        return AutoTokenizer.from_pretrained(str(path) if path.is_dir() else name, trust_remote_code=False)
    except Exception as error:
        extra = "" if has_transformers else " One with no tokenizer.json needs eventbatch[hugging-face]."
        raise EventbatchError(
            f"cannot be loaded ({error!s:.300}). Give a Hugging Face name, its folder or its tokenizer.json.{extra}"
        ) from error
