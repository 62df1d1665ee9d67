"""A loader's saved state: small JSON that is the same on every rank."""

from collections.abc import Mapping
from typing import Any

import pydantic

from eventbatch.errors import EventbatchError, at
from eventbatch.options import Natural, Options, plain_errors

_VERSION = 1

SPLIT_FURTHER = "+split"
"""Ends the `data` fingerprint of shards that are smaller than release 0.1.0 cut them, as its own overran the limit."""

_MEANINGS = {
    "spec": "another spec",
    "fitted": "another fitted state",
    "data": "other data",
    "filters": "other filters",
    "trace": "another trace, tokenizer or options",
}
"""What it means when each fingerprint differs."""


_OPTIONAL_KEYS = ("filters", "evaluate", "even_ranks", "mix_shards")
"""A state has these only where they are in use.

`torch.distributed.checkpoint` loads only the keys that the loading loader's own state has, and would lose the others
unnoticed. So their names also follow the first fingerprint, which every state has. A new key for them would keep torch
from loading the checkpoints of earlier releases.
"""


class LoaderCheckpoint(Options):
    version: Natural = _VERSION
    epoch: Natural
    cursor: Natural
    """How many batches of the epoch's global sequence are done."""
    fingerprints: dict[str, str]
    batching: dict[str, Any]

    @pydantic.field_serializer("fingerprints")
    def _name_optional_keys(self, fingerprints: dict[str, str]) -> dict[str, str]:
        first = _first_of(fingerprints)
        return fingerprints | {first: " ".join([fingerprints[first], *self.optional_keys])}

    @property
    def optional_keys(self) -> list[str]:
        return [key for key in _OPTIONAL_KEYS if key in self.fingerprints or key in self.batching]

    @classmethod
    def read(cls, saved: Mapping[str, Any], *, like: "LoaderCheckpoint") -> "LoaderCheckpoint":
        """Parse a saved state, and check that its loader had the same batches as the loader of `like`."""
        version = saved.get("version") if isinstance(saved, Mapping) else None
        if isinstance(version, int) and version > _VERSION:
            raise EventbatchError(f"the state has format {version}, newer than {_VERSION}. Upgrade eventbatch.")
        with at("not a loader's state"), plain_errors():
            state = cls.model_validate(saved)

        first = _first_of(like.fingerprints)
        fingerprint, *in_use = state.fingerprints.get(first, "").split(" ")
        fingerprints = state.fingerprints | {first: fingerprint}
        differences = [f"`{key}` (now without)" for key in in_use if key not in state.optional_keys]
        for key, meaning in _MEANINGS.items():
            if fingerprints.get(key) != like.fingerprints.get(key):
                differences.append(meaning)
        was_split, is_split = (own.fingerprints.get("data", "").endswith(SPLIT_FURTHER) for own in (state, like))
        if is_split and not was_split:
            differences.append("or with the larger shards of a release that overran `memory_limit`")
        # Release 0.1.0 did not save this fingerprint.
        saved_shards = state.fingerprints.get("shards")
        if not differences and saved_shards is not None and saved_shards != like.fingerprints.get("shards"):
            differences.append("the samples in other shards")
        # A state names the options that release 0.1.0 lacks only where they are in use.
        for key, value in (dict.fromkeys(state.batching) | like.batching).items():
            if state.batching.get(key) != value:
                differences.append(f"{key}={state.batching.get(key)!r} (now {value!r})")
        if differences:
            raise EventbatchError(
                f"the state was saved with {', '.join(differences)}, so it stands for other batches. "
                "Restore that, or start at an epoch's beginning with set_epoch()."
            )
        return state


def _first_of(fingerprints: Mapping[str, str]) -> str:
    return "trace" if "trace" in fingerprints else "spec"
