"""`eventbatch prepare`."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from eventbatch.errors import EventbatchError
from eventbatch.tools.cli.arguments import USUAL_CACHE, Device, SpecFile
from eventbatch.tools.cli.output import SafeConsole, say


@contextmanager
def _showing_progress(*, quiet: bool) -> Iterator[None]:
    from eventbatch.progress import bars_on, shown_on

    log = logging.getLogger("eventbatch")
    level = log.level
    log.setLevel(logging.WARNING if quiet else logging.INFO)
    try:
        with shown_on(None if quiet else bars_on(SafeConsole(stderr=True))):
            yield
    finally:
        log.setLevel(level)


@contextmanager
def _client_of(scheduler: str | None) -> Iterator[object | None]:
    if scheduler is None:
        yield None
        return
    try:
        from distributed import Client

        client = Client(scheduler, set_as_default=False)
    except ImportError as error:
        raise EventbatchError("--scheduler needs Dask. Install eventbatch's `dask` extra.") from error
    except (OSError, ValueError) as error:
        raise EventbatchError(f"--scheduler: cannot connect to {scheduler} ({error}). Check the address.") from error
    with client:
        yield client


def prepare(
    spec: SpecFile,
    cache: Annotated[
        Path | None, typer.Option(help=f"The cache's folder. By default {USUAL_CACHE} beside the spec.")
    ] = None,
    remote: Annotated[str | None, typer.Option(help="Look at this fsspec URL before building.")] = None,
    upload: Annotated[bool, typer.Option("--upload", help="Copy what is built to the remote.")] = False,
    rebuild: Annotated[bool, typer.Option("--rebuild", help="Build even if there is an entry.")] = False,
    fitted: Annotated[Path | None, typer.Option(help="Use this saved state in place of fitting.")] = None,
    inputs_only: Annotated[bool, typer.Option("--inputs-only", help="With --fitted, fit the targets anew.")] = False,
    inference: Annotated[bool, typer.Option("--inference", help="With --fitted, read no label.")] = False,
    save_fitted: Annotated[Path | None, typer.Option(help="Save the fitted state in this folder.")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Save the dataset in this folder too.")] = None,
    device: Device = "auto",
    memory_limit: Annotated[
        str | None, typer.Option(help="Prepare in shards, within this much memory, such as 4GB.")
    ] = None,
    scheduler: Annotated[str | None, typer.Option(help="Run on the Dask scheduler at this address.")] = None,
    quiet: Annotated[bool, typer.Option("--quiet", "-q", help="Show no progress.")] = False,
) -> None:
    """Prepare a spec's dataset into a cache, where `eb.prepare(spec, cache=...)` finds it."""
    from rich.filesize import decimal

    import eventbatch as eb
    from eventbatch.storage.cache import CacheWarning

    if (inputs_only or inference) and fitted is None:
        raise EventbatchError("--inputs-only and --inference need a state. Give --fitted.")
    state = eb.Fitted.load(fitted) if fitted else None
    folder = cache or spec.parent / USUAL_CACHE
    steps = eb.Cache(folder=folder, remote=remote, upload=upload, load=not rebuild, download=not rebuild)
    with _client_of(scheduler) as client, _showing_progress(quiet=quiet), warnings.catch_warnings():
        # In a program the dataset is the point, and a failure to keep it only a warning. Here keeping it is the point.
        warnings.filterwarnings("error", "The dataset is ready, but", CacheWarning)
        try:
            data = eb.prepare(
                spec,
                fitted=state.inputs_only() if state and inputs_only else state,
                inference=inference,
                device=device,
                cache=steps,
                memory_limit=memory_limit,
                client=client,
            )
        except CacheWarning as warning:
            raise EventbatchError(str(warning)) from warning
    with data:
        if save_fitted:
            data.fitted.save(save_fitted)
        if output:
            data.save(output)
        splits = ", ".join(f"{count:,} in {name}" for name, count in data.splits.items())
        say(f"{len(data):,} samples{splits and f' ({splits})'}, {decimal(data.nbytes)}, in the cache {folder}")
