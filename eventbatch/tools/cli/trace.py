"""`eventbatch trace`."""

from pathlib import Path
from typing import Annotated, Any

import typer
import yaml

from eventbatch.errors import EventbatchError
from eventbatch.tools.cli.output import say


def trace(
    file: Annotated[str, typer.Argument(help="A trace of LLM requests: a file, a glob or a URL.")],
    tokenizer: Annotated[str, typer.Option(help="A Hugging Face name, its folder or its tokenizer.json.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write to this .jsonl or .parquet file.")
    ] = None,
    format: Annotated[
        str, typer.Option(help="Read it as auto, minimal, mooncake, bailian, azure or burstgpt.")
    ] = "auto",
    seed: Annotated[int, typer.Option(help="Draw the prompts' words with this seed.")] = 0,
    special_tokens: Annotated[bool, typer.Option("--special-tokens", help="Count tokens such as CLS too.")] = False,
    epoch: Annotated[int, typer.Option(help="Salt the prompts for this epoch, to defeat a warm cache.")] = 0,
    time_scale: Annotated[float, typer.Option(help="Multiplies the times: 0.5 is twice as fast.")] = 1.0,
    start: Annotated[float, typer.Option(help="Keep the requests from this second of the trace on.")] = 0.0,
    end: Annotated[float | None, typer.Option(help="Keep the requests before this second.")] = None,
    passthrough: Annotated[list[str] | None, typer.Option(help="A column to keep. May be repeated.")] = None,
    cache: Annotated[Path | None, typer.Option(help="A folder that keeps the trace once it is read.")] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="An option of the format or the reader, such as time_unit=ms."),
    ] = None,
) -> None:
    """Print a trace's rate, lengths and prefix reuse, and write its requests with prompts of exact length."""
    from eventbatch import traces
    from eventbatch.traces.writing import writer_for

    if output:
        writer_for(output)
        if output.exists() and Path(file).exists() and output.samefile(file):
            raise EventbatchError(f"--output: {output} is the trace itself. Name another file.")
    arguments: dict[str, Any] = {"tokenizer": tokenizer, "format": format, "seed": seed, "salt": True}
    arguments |= {"special_tokens": special_tokens, "passthrough": passthrough or ()}
    arguments |= {"time_scale": time_scale, "start": start, "end": end, "cache": cache}
    options = dict(map(_setting, settings or ()))
    clashes = sorted(options.keys() & {"path", *arguments})
    if clashes:
        raise EventbatchError(f"--set: {clashes[0]} is no option of a format. See --help for how to give it.")
    requests = traces.open(file, **arguments, **options)
    requests.set_epoch(epoch)
    say(f"{'format':<15}{requests.format}\n{requests.summary()}")
    if output:
        requests.write(output)
        say(f"{'written to':<15}{output}")


def _setting(text: str) -> tuple[str, Any]:
    """Read a value as YAML where that gives a number, a flag, nothing or a collection, and otherwise as it stands."""
    key, has_value, value = text.partition("=")
    if not has_value:
        raise EventbatchError(f"--set: expected KEY=VALUE, got {text!r}.")
    try:
        parsed = yaml.safe_load(value)
    except yaml.YAMLError:
        return key, value
    is_typed = value == "null" or isinstance(parsed, int | float) or value.startswith(("[", "{"))
    return key, parsed if is_typed else value
