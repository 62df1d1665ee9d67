"""`text`: several pieces for each value. Each distinct string is tokenised once, on the host."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
import pyarrow as pa
import pydantic

from eventbatch.backend.columns import Column
from eventbatch.backend.device_ragged import regroup
from eventbatch.backend.protocol import Backend
from eventbatch.backend.ragged import running_totals
from eventbatch.backend.special_ids import FIRST_ID, UNKNOWN
from eventbatch.encode.encodings.base import Encoded, Encoder, Encoding, IdEncoder
from eventbatch.encode.encodings.registry import built_in
from eventbatch.errors import EventbatchError
from eventbatch.options import Count, option_error
from eventbatch.read import types
from eventbatch.read.arrow import TEXT

_BYTES = 256
_WORDS_IN_A_LINE = 2**9
"""The trainer holds hundreds of lines at once."""
_TEXT_AT_ONCE = 2**17
"""In bytes."""


def _in_batches(strings: pa.Array) -> Iterator[list[str | None]]:
    """The tokenizer holds over 100 bytes for each token, so it is given little text at a time."""
    count = max(_TEXT_AT_ONCE * len(strings) // max(strings.nbytes, 1), 1)
    for first in range(0, len(strings), count):
        yield strings.slice(first, count).to_pylist()


@lru_cache(maxsize=16)
def _load_tokenizer(definition: str) -> Any:
    """Equal encoders share one. The library never frees a tokenizer's cache of words, which takes megabytes."""
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_str(definition)
    tokenizer.no_padding()
    tokenizer.no_truncation()
    # A value that happens to spell `[SEP]` is text like any other.
    tokenizer.encode_special_tokens = True
    return tokenizer


@dataclass(frozen=True)
class TextEncoder(IdEncoder):
    definition: str
    """The tokenizer, as JSON."""
    empty_is_unknown: bool

    @cached_property
    def _tokenizer(self) -> Any:
        return _load_tokenizer(self.definition)

    @cached_property
    def size(self) -> int:
        return int(max(self._tokenizer.get_vocab().values())) + 1

    def encode(self, column: Column, backend: Backend) -> Encoded:
        text = types.as_text(column, backend)
        ids, counts = self.tokenize(text.dictionary)
        sources, row_offsets = regroup(backend.upload(running_totals(counts)), text.codes.astype(np.int64), backend)
        present = backend.xp.full(len(sources), True, np.bool_)
        return Encoded(backend.upload(ids)[sources], present, row_offsets, text.is_present(backend))

    def tokenize(self, strings: pa.Array) -> tuple[np.ndarray, np.ndarray]:
        """Return the ids of all strings, end to end, and how many each string has."""
        if_empty = [UNKNOWN - FIRST_ID] if self.empty_is_unknown else []
        ids, counts = [np.zeros(0, np.int32)], [np.zeros(0, np.int64)]
        for values in _in_batches(strings):
            found = self._tokenizer.encode_batch_fast([value or "" for value in values], add_special_tokens=False)
            pairs = zip(values, found, strict=True)
            pieces = [[] if value is None else tokens.ids or if_empty for value, tokens in pairs]
            counts.append(np.fromiter(map(len, pieces), np.int64, len(pieces)))
            ids.append(np.fromiter(chain.from_iterable(pieces), np.int32) + np.int32(FIRST_ID))
        return np.concatenate(ids), np.concatenate(counts)

    def value(self, index: int) -> object:
        return self._tokenizer.id_to_token(index)

    def state(self) -> object:
        return json.loads(self.definition), self.empty_is_unknown


def _described(tokenizer: object) -> object:
    """Turn an object into its JSON, so that a spec stays plain data."""
    inner = getattr(tokenizer, "backend_tokenizer", tokenizer)
    if hasattr(inner, "to_str"):
        return inner.to_str()
    return str(inner) if isinstance(inner, Path) else inner


@built_in
class Text(Encoding):
    """This encoding cuts text into pieces, and gives an id for each.

    It trains a byte-level BPE on the fitted rows, unless it is given a `tokenizer`.
    """

    kind: Literal["text"] = "text"
    vocabulary_size: Annotated[Count, pydantic.Field(ge=_BYTES, le=2**22)] = 8000
    """The trained tokenizer has at most this many pieces, of which 256 are the single bytes."""
    min_count: Count = 2
    """In training, two pieces are merged only if the pair occurs this many times."""
    tokenizer: Annotated[str, pydantic.BeforeValidator(_described)] | None = None
    """This Hugging Face tokenizer is used, and none is trained.

    Give a name on the Hub, a path that ends in `.json` or starts with `.`, `/` or `~`, or an object.
    """
    empty: Literal["none", "unknown"] = "none"
    """A text that has no pieces gives no id under `none`, and the unknown id under `unknown`."""

    gives_ids: ClassVar[bool] = True
    gives_pieces: ClassVar[bool] = True
    needs_numbers: ClassVar[bool] = False

    @pydantic.model_validator(mode="after")
    def _check_training(self) -> Self:
        for key in ("vocabulary_size", "min_count") if self.tokenizer else ():
            if getattr(self, key) != Text.model_fields[key].default:
                raise option_error(key, "a given `tokenizer` is not trained. Remove one of them.")
        return self

    @property
    def learns(self) -> bool:
        return self.tokenizer is None

    @property
    def _path(self) -> Path | None:
        name = self.tokenizer or ""
        return Path(name) if name.endswith(".json") or name.startswith((".", "/", "~")) else None

    def with_path(self, change: Callable[[Path], Path] | None) -> Self:
        if self._path is None:
            return self
        path = change(self._path) if change else None
        if path is None:
            return self.model_copy(update={"tokenizer": "."})
        # A relative path starts with a dot, so that it is not taken for a name on the Hub.
        return self.model_copy(update={"tokenizer": str(path) if path.root else f"./{path}"})

    def settings(self) -> dict[str, object]:
        return super().settings() | ({"tokenizer": "."} if self._path else {})

    def fit_encoder(self, column: Column, backend: Backend) -> TextEncoder:
        definition = self.given() or self.trained([types.as_text(column, backend).value_counts(backend)])
        return TextEncoder(TEXT, definition, self.empty == "unknown")

    def pinned(self, encoder: Encoder) -> Self:
        assert isinstance(encoder, TextEncoder)
        defaults = {key: Text.model_fields[key].default for key in ("vocabulary_size", "min_count")}
        return self.model_copy(update={"tokenizer": encoder.definition, **defaults})

    def given(self) -> str | None:
        """Return the JSON of the tokenizer that the spec names."""
        from tokenizers import Tokenizer

        if self.tokenizer is None:
            return None
        try:
            if self._path:
                path = self._path.expanduser()
                return str(Tokenizer.from_file(str(path / "tokenizer.json" if path.is_dir() else path)).to_str())
            load = Tokenizer.from_str if self.tokenizer.startswith("{") else Tokenizer.from_pretrained
            return str(load(self.tokenizer).to_str())
        except Exception as error:  # The library raises nothing narrower.
            name = self.tokenizer[:80] if self.tokenizer.startswith("{") else self.tokenizer
            raise EventbatchError(f"cannot load the tokenizer {name!r} ({error}). Check its name or path.") from error

    def trained(self, counted: Iterable[tuple[pa.Array, np.ndarray]]) -> str:
        """Return the JSON of a tokenizer for these strings, which come some at a time with their counts."""
        from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

        byte_level = pre_tokenizers.ByteLevel(add_prefix_space=False)
        words = Counter[str]()
        for strings, counts in counted:
            for string, count in zip(chain.from_iterable(_in_batches(strings)), counts.tolist(), strict=True):
                for word, _ in byte_level.pre_tokenize_str(string):
                    words[word] += count
        # The trainer takes no counts, so each word is written as often as it occurs. None of them holds a space.
        lines = (
            f"{word} " * min(count - done, _WORDS_IN_A_LINE)
            for word, count in words.items()
            for done in range(0, count, _WORDS_IN_A_LINE)
        )
        tokenizer = Tokenizer(models.BPE())
        tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
        limits = {"vocab_size": self.vocabulary_size, "min_frequency": self.min_count}
        trainer = trainers.BpeTrainer(**limits, initial_alphabet=byte_level.alphabet(), show_progress=False)
        tokenizer.train_from_iterator(lines, trainer)
        tokenizer.pre_tokenizer, tokenizer.decoder = byte_level, decoders.ByteLevel()
        return str(tokenizer.to_str())
