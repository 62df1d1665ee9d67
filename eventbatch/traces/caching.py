"""Keep a trace's checked requests in the dataset cache. Prompts are made faster than they could be read."""

from collections.abc import Sequence

from eventbatch import storage
from eventbatch.errors import EventbatchError
from eventbatch.pipeline.cache_key import hash_source
from eventbatch.read.source import Source
from eventbatch.traces.blocks import Blocks
from eventbatch.traces.formats import Format
from eventbatch.traces.requests import Requests, read_requests

_KIND = "trace"
_VERSION = 1
"""Raise it when the same file and options give other `Requests`."""


def cached_requests(
    cache: storage.Cache, source: Source, name: str, form: Format, passthrough: Sequence[str], words: int
) -> Requests:
    """Do as `read_requests`. The seed, the salt and the window come later, so they all share an entry."""
    if not (cache.folder or cache.remote) and cache.build:
        return read_requests(source, form, passthrough, words)
    content = hash_source(source)

    def build() -> Requests:
        requests = read_requests(source, form, passthrough, words)
        if source.files and hash_source(source) != content:
            raise EventbatchError("changed while it was read. Open it again when it is complete.")
        return requests

    configuration = {"version": _VERSION, "format": name, "options": form.cache_key(), "content": content}
    configuration |= {"passthrough": list(passthrough), "words": words}
    recipe = storage.Recipe(name=name, kind=_KIND, configuration=configuration, build=build, pack=_pack, unpack=_unpack)
    return cache.get(recipe)


def _pack(requests: Requests) -> storage.Saved:
    tree = vars(requests) | {"blocks": vars(requests.blocks)}
    return storage.Saved(_KIND, tree, summary={"length": len(requests)})


def _unpack(saved: storage.Saved) -> Requests:
    return Requests(**saved.tree | {"blocks": Blocks(**saved.tree["blocks"])})
