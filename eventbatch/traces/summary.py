"""A trace in a few figures."""

from dataclasses import dataclass

import numpy as np

from eventbatch.traces.blocks import UNBROKEN, of_prompts, reusable_tokens
from eventbatch.traces.replay import Replay
from eventbatch.traces.units import UNIT_NAMES


@dataclass(frozen=True)
class Lengths:
    """This describes the numbers of tokens in a trace's prompts, or in its responses."""

    total: int
    """This is the sum over all requests."""
    mean: float
    """This is the mean for one request."""
    least: int
    """This is the smallest number."""
    median: int
    """This is the median."""
    p99: int
    """This is the 99th percentile."""
    most: int
    """This is the largest number."""

    def __str__(self) -> str:
        return (
            f"{self.total:,} in all; least {self.least:,}, median {self.median:,}, mean {self.mean:,.1f}, "
            f"99th percentile {self.p99:,}, most {self.most:,}"
        )


@dataclass(frozen=True)
class Summary:
    """This describes a trace's rate, lengths and prefix reuse. `Trace.summary` returns it."""

    requests: int
    """The trace has this many requests."""
    duration: float
    """This many seconds pass from the first request to the last."""
    peak_rate: int
    """At most this many requests arrive within one second."""
    prompt_tokens: Lengths
    """These are the `Lengths` of the prompts."""
    output_tokens: Lengths
    """These are the `Lengths` of the responses."""
    reusable_tokens: int | None
    """A prefix cache with no limit would find this many prompt tokens. It is None where the trace has no blocks."""
    time_unit: str | None = None
    """The file's times were taken to count this unit, such as `ms`. It is None where they are dates."""

    @property
    def rate(self) -> float | None:
        """This is the mean number of requests a second. It is None where they all come at once."""
        return self.requests / self.duration if self.duration else None

    def __str__(self) -> str:
        rate = "all at once" if self.rate is None else f"{self.rate:,.3f} a second, {self.peak_rate:,} at the peak"
        reuse = "not recorded"
        if self.reusable_tokens is not None:
            share = self.reusable_tokens / max(self.prompt_tokens.total, 1)
            reuse = f"{share:.1%} of prompt tokens ({self.reusable_tokens:,})"
        lines = {
            "requests": f"{self.requests:,} in {self.duration:,.3f} s",
            "rate": rate,
            "prompt tokens": self.prompt_tokens,
            "output tokens": self.output_tokens,
            "prefix reuse": reuse,
        }
        if self.time_unit:
            lines["times read as"] = f"{UNIT_NAMES[self.time_unit]} (time_unit={self.time_unit})"
        return "\n".join(f"{name:<15}{value}" for name, value in lines.items())


def _lengths(counts: np.ndarray) -> Lengths:
    if not len(counts):
        return Lengths(0, 0.0, 0, 0, 0, 0)
    quantiles = np.quantile(counts, [0, 0.5, 0.99, 1], method="inverted_cdf").tolist()
    return Lengths(int(counts.sum()), float(counts.mean()), *quantiles)


def summarize(replay: Replay, rows: np.ndarray) -> Summary:
    requests, seconds = replay.requests, np.sort(replay.seconds[rows])
    duration = float(seconds[-1] - seconds[0]) if len(seconds) else 0.0
    peak = int((seconds.searchsorted(seconds + 1) - np.arange(len(seconds))).max(initial=0))
    prompts, outputs = _lengths(replay.prompts.lengths[rows]), _lengths(requests.output_counts[rows])
    reusable = None
    if requests.blocks.size != UNBROKEN:
        reusable = reusable_tokens(of_prompts(requests.blocks, rows), requests.input_counts[rows])
    return Summary(len(rows), duration, peak, prompts, outputs, reusable, requests.time_unit)
