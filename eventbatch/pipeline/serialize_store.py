"""Turn a `Store`, whole or in shards, into a tree that can be saved, and back."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from eventbatch import storage
from eventbatch.backend.protocol import Backend
from eventbatch.errors import EventbatchError
from eventbatch.load.shards import Members, Origin, Shards
from eventbatch.load.store import Fingerprinted, Store
from eventbatch.pipeline.serialize import pack, unpack


def pack_store(store: Store) -> dict[str, Any]:
    trees: list[dict[str, Any]] = []
    for member in store.members:
        trees.append(pack({"samples": member.samples, "built": member.feature_store}, member.backend))
    if isinstance(store, Shards):
        return {"shards": trees, "data": store.fingerprints["data"]}
    return trees[0]


def unpack_store(
    tree: Mapping[str, Any], backend: Backend, made_by: Mapping[str, Fingerprinted], folder: Path | None = None
) -> tuple[Store, list[Any]]:
    """Return the store as it was before any filter, and the rows of each member that the filters kept.

    `folder` is the saved dataset that `tree` was read from.
    """
    if "shards" not in tree:
        samples, feature_store = unpack([tree["samples"], tree["built"]], backend)
        return Store(replace(samples, kept=None), backend, feature_store, made_by), [samples.kept]

    members = _members_of(tree)
    origin = None if folder is None else Origin(partial(_open_again, folder, tree["data"]))
    unfiltered = [(replace(samples, kept=None), feature_store) for samples, feature_store in members]
    return Shards(unfiltered, backend, made_by, tree["data"], origin), [samples.kept for samples, _ in members]


def _members_of(tree: Mapping[str, Any]) -> Members:
    """A shard stays on the host until a loader needs it."""
    return [tuple(unpack([shard["samples"], shard["built"]])) for shard in tree["shards"]]


def _open_again(folder: Path, data: str) -> Members:
    tree = storage.load(folder, "dataset").tree
    if tree.get("data") != data:
        raise EventbatchError(f"{folder} holds another dataset than when this one was pickled. Load it again.")
    return _members_of(tree)
