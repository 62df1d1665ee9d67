"""Folders that we write: checked, atomic and versioned, and the cache made of them."""

from eventbatch.saving.cache import Cache, Recipe
from eventbatch.saving.comparing import differences
from eventbatch.saving.filters import FilterBy, FilterRecord, Filters
from eventbatch.saving.folders import Saved, load, save
from eventbatch.saving.hashes import content_hash, hash_files, hash_stream
from eventbatch.saving.trees import Lazy

__all__ = [
    "Cache",
    "FilterBy",
    "FilterRecord",
    "Filters",
    "Lazy",
    "Recipe",
    "Saved",
    "content_hash",
    "differences",
    "hash_files",
    "hash_stream",
    "load",
    "save",
]
