"""`open`: from a file and a tokenizer to a `Trace`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, cast

from eventbatch.errors import EventbatchError, at
from eventbatch.options import plain_errors
from eventbatch.read.names import folded
from eventbatch.read.options import FileOptions
from eventbatch.read.source import Source
from eventbatch.storage import Cache
from eventbatch.traces.caching import cached_requests
from eventbatch.traces.checking import Checker
from eventbatch.traces.formats import Format, format_named, has_doubtful_unit, recognise
from eventbatch.traces.prompts import Prompts
from eventbatch.traces.replay import Replay, ReplayOptions
from eventbatch.traces.tokenizer import Tokenizer
from eventbatch.traces.trace import Trace
from eventbatch.traces.units import warn_of_unlikely_rate
from eventbatch.traces.vocabulary import find_vocabulary


def open(
    path: str | os.PathLike[str] | object,
    *,
    tokenizer: object,
    format: str = "auto",
    seed: int = 0,
    special_tokens: bool = False,
    salt: bool = False,
    time_scale: float = 1.0,
    start: float = 0.0,
    end: float | None = None,
    passthrough: Sequence[str] = (),
    file_format: str | None = None,
    cache: Cache | str | os.PathLike[str] | None = None,
    **options: Any,
) -> Trace:
    """Read and check a trace, and return its requests in time order.

    Args:
        path: A file, a glob, a URL or a frame.
        tokenizer: A Hugging Face name, a folder, a `tokenizer.json`, an object with `encode`, or a function that
            gives one of those.
        format: `minimal`, `mooncake`, `bailian`, `azure`, `burstgpt` or a registered one. `auto` goes by the columns.
        seed: Decides the words.
        special_tokens: Count the tokens that the tokenizer puts around a text, such as `[CLS]`.
        salt: Make other words in each epoch, with the same lengths and reuse.
        time_scale: Multiplies the times, so 0.5 is twice as fast.
        start: Keep the requests from this second of the trace on, before scaling.
        end: Keep the requests before this second.
        passthrough: Columns of the file that each row keeps.
        file_format: A table's `format`, such as `csv`, where the file's name and bytes do not show it.
        cache: A folder or a `Cache`, which keeps the trace as it is once read and checked.
        options: The format's, such as `time`, `time_unit` and `block_size`, and the reader's, such as `separator`.
    """
    replaying = ReplayOptions(
        seed=seed,
        special_tokens=special_tokens,
        salt=salt,
        time_scale=time_scale,
        start=start,
        end=end,
        passthrough=cast(Any, passthrough),
    )
    with at("cache"):
        cache = Cache.of(cache)
    options["format"] = file_format
    source = _open_source(path, options)
    name = recognise(source.names) if format == "auto" else format
    kind = format_named(name)
    label = source.files[0].label if len(source.files) == 1 else "the trace"
    place = f"{label}, read as {name}"
    with at(place):
        with plain_errors():
            form = kind.model_validate(options)
        _want_columns(source, form, replaying.passthrough)
        with at("tokenizer"):
            encoder = Tokenizer(tokenizer)
            vocabulary, is_proved = find_vocabulary(encoder, special_tokens=replaying.special_tokens)
        requests = cached_requests(cache, source, name, form, replaying.passthrough, len(vocabulary))
        if has_doubtful_unit(form):
            warn_of_unlikely_rate(requests, place, form.time)
        checker = None if is_proved else Checker(encoder, vocabulary, replaying.special_tokens)
        replay = Replay(name, requests, Prompts(requests.input_counts, requests.blocks, vocabulary, checker), replaying)
    return Trace(replay, replay.window)


def _open_source(path: object, options: Mapping[str, Any]) -> Source:
    if path is None:
        raise EventbatchError("path: expected a trace's file or a frame, got None.")
    if isinstance(path, str | os.PathLike) and os.path.isdir(os.path.expanduser(path)):  # noqa: PTH111, PTH112
        raise EventbatchError(f"{Path(path)} is a folder. Name the trace's file, or its parts with a glob like *.csv.")
    reading = FileOptions(**{key: value for key, value in options.items() if key in FileOptions.model_fields})
    return Source("trace", reading, path)


def _want_columns(source: Source, form: Format, passthrough: Sequence[str]) -> None:
    if source.files and not source.names:
        raise EventbatchError("has no requests. A trace needs at least one row.")
    if not set(map(folded, form.columns())) & set(map(folded, source.names)):
        raise EventbatchError(
            f"has none of that format's columns (it has {', '.join(source.names)}). "
            "Set `format`, or name them with `time`, `input_tokens` and `output_tokens`."
        )
    keys = {getattr(form, key): key for key in ("time", "input_tokens", "output_tokens", "block_ids")}
    for column in form.columns():
        source.want(column, keys.get(column, "format"))
    for column in passthrough:
        source.check(column, "passthrough")
