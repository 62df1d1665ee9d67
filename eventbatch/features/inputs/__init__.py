"""The kinds of input. Each is a class that owns its options, its fields, and the building of its store.

`base.py` lists the methods that the pipeline calls, and `columns.py` is the simplest kind to read after it. To add a
kind, write its class in a new file and name it below. The classes inherit like this:

    Input
        EventInput                  chooses each sample's events (`event_choice.py`)
            Columns
            TokenInput              turns the events into ids of one id space
                Nested
                Stream              lays the ids out flat, with markers
                    Tokens, Composite
        WholeTableInput             reads tables that belong to no one entity
            Graph
            ItemInput
                Catalogue, Candidates
"""

from typing import Annotated, get_args

from eventbatch.features.graphs.hops import Hop
from eventbatch.features.inputs.candidates import Candidates, Negatives
from eventbatch.features.inputs.catalogue import Catalogue
from eventbatch.features.inputs.columns import Columns
from eventbatch.features.inputs.composite import Composite
from eventbatch.features.inputs.gap_tokens import GapToken
from eventbatch.features.inputs.graph import Graph
from eventbatch.features.inputs.nested import Nested
from eventbatch.features.inputs.streams import Markers
from eventbatch.features.inputs.tokens import Tokens
from eventbatch.options import by_kind

__all__ = [
    "AnyInput",
    "Candidates",
    "Catalogue",
    "Columns",
    "Composite",
    "GapToken",
    "Graph",
    "Hop",
    "Markers",
    "Negatives",
    "Nested",
    "Tokens",
]

_Kinds = Tokens | Columns | Nested | Composite | Candidates | Catalogue | Graph
AnyInput = Annotated[_Kinds, by_kind(*get_args(_Kinds))]
