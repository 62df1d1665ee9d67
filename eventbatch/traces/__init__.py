"""LLM request traces, replayed as datasets of synthetic prompts."""

from eventbatch.traces.blocks import Blocks
from eventbatch.traces.formats import Format, register
from eventbatch.traces.opening import open
from eventbatch.traces.summary import Lengths, Summary
from eventbatch.traces.table import TraceTable
from eventbatch.traces.trace import Trace

__all__ = ["Blocks", "Format", "Lengths", "Summary", "Trace", "TraceTable", "open", "register"]
