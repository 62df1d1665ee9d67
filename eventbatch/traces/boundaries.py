"""Prove from a tokenizer's stages that it treats each word alike, whatever its neighbours.

Only text made of ASCII letters and single spaces matters here. What cannot be proved counts as false.
"""

import re
from collections.abc import Iterator
from typing import Any

Stage = dict[str, Any]

_BY_CHARACTER = {"BertNormalizer", "ByteLevel", "Lowercase", "NFC", "NFD", "NFKC", "NFKD", "Nmt", "StripAccents"}
_BY_CHARACTER |= {"Precompiled", "Digits", "Punctuation", "Metaspace"}
_AT_THE_ENDS = {"Prepend", "Strip"}
_CUTTERS = {"BertPreTokenizer", "Whitespace", "WhitespaceSplit"}

_CONTRACTIONS = "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_BEFORE, _UPPER, _LOWER = r"[^\r\n\p{L}\p{N}]?", r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
# The branches that the expressions of GPT, Llama, Qwen, Mistral and DeepSeek are made of. These take a word with
# the space before it, and stop at the next space.
_WORD_BRANCHES = {r" ?\p{L}+", _BEFORE + r"\p{L}+", _BEFORE + r"[\p{L}\p{M}]+", r"[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+"}
_WORD_BRANCHES |= {
    _BEFORE + cases + ending
    for cases in (f"{_UPPER}*{_LOWER}+", f"{_UPPER}+{_LOWER}*")
    for ending in ("", f"{_CONTRACTIONS}?")
}
# These match nothing in such text, or at most one space.
_OTHER_BRANCHES = {_CONTRACTIONS, "'s", "'t", "'re", "'ve", "'m", "'ll", "'d", r"\p{N}", r"\p{N}{1,3}", r" ?\p{N}+"}
_OTHER_BRANCHES |= {r"\s*[\r\n]+", r"\s+(?!\S)", r"\s+", " {2,}", "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+"}
_OTHER_BRANCHES |= {r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+"""}
_OTHER_BRANCHES |= {
    signs + ending
    for signs in (r" ?[^\s\p{L}\p{N}]+", r" ?[^\s\p{L}\p{M}\p{N}]+", r" ?[\p{P}\p{S}]+")
    for ending in ("", r"[\r\n]*", r"[\r\n/]*")
}
_BRANCH = re.compile(r"(?:\\.|\[(?:\\.|[^\]\\])*\]|\([^()]*\)|[^|])+", re.DOTALL)

_SPACES = " ▁Ġ"
_ACROSS_WORDS = re.compile(f"[{_SPACES}]*[A-Za-z]+[{_SPACES}][A-Za-z{_SPACES}]*")


def keeps_words_apart(pipeline: Stage) -> bool:
    stages = [*_flattened(pipeline["normalizer"]), *_flattened(pipeline["pre_tokenizer"])]
    added = [token["content"] for token in pipeline["added_tokens"]]
    if not all(map(_is_local, stages)) or any(map(_ACROSS_WORDS.fullmatch, added)):
        return False
    if _is_cut_at_spaces(stages):
        return True
    # With no cuts, as in Llama 2, BPE still merges only into tokens that it has.
    model = pipeline["model"]
    is_plain = not any(map(model.get, ("continuing_subword_prefix", "end_of_word_suffix", "ignore_merges")))
    marks = {stage.get("replacement", stage.get("content", " ")) for stage in stages}
    is_legible = marks <= set(_SPACES)
    return model["type"] == "BPE" and is_plain and is_legible and not any(map(_ACROSS_WORDS.fullmatch, model["vocab"]))


def _flattened(stage: Stage | None) -> Iterator[Stage]:
    if stage and stage["type"] == "Sequence":
        for inner in stage.get("normalizers") or stage.get("pretokenizers") or ():
            yield from _flattened(inner)
    elif stage:
        yield stage


def _branches(stage: Stage) -> set[str]:
    return set(_BRANCH.findall(stage["pattern"].get("Regex", "")))


def _is_local(stage: Stage) -> bool:
    if stage["type"] not in ("Replace", "Split"):
        return stage["type"] in _BY_CHARACTER | _AT_THE_ENDS | _CUTTERS
    text = stage["pattern"].get("String")
    if text is not None:
        return text == " " or not re.fullmatch(f"[A-Za-z{_SPACES}]*", text)
    return _branches(stage) <= _WORD_BRANCHES | _OTHER_BRANCHES


def _is_cut_at_spaces(stages: list[Stage]) -> bool:
    """Say whether a stage cuts at spaces before another has rewritten them."""
    for stage in stages:
        if _cuts_at_spaces(stage):
            return True
        if stage["type"] in ("ByteLevel", "Metaspace") or (stage["type"] == "Replace" and _matches_a_space(stage)):
            return False
    return False


def _matches_a_space(stage: Stage) -> bool:
    return stage["pattern"].get("String") == " " or bool(_branches(stage) & (_WORD_BRANCHES | {r"\s+"}))


def _cuts_at_spaces(stage: Stage) -> bool:
    if stage["type"] == "Split":
        return stage["behavior"] in ("Isolated", "Removed") and _matches_a_space(stage)
    return stage["type"] in _CUTTERS or bool(stage.get("use_regex") or stage.get("split"))
