"""Input kinds. Each owns its options, its fields and its store. Adding one adds a file, and a name below."""

from typing import Annotated, get_args

from eventbatch.graphs.hops import Hop
from eventbatch.inputs.candidates import Candidates, Negatives
from eventbatch.inputs.catalogue import Catalogue
from eventbatch.inputs.columns import Columns
from eventbatch.inputs.composite import Composite
from eventbatch.inputs.graph import Graph
from eventbatch.inputs.nested import Nested
from eventbatch.inputs.streams import Markers
from eventbatch.inputs.tokens import Tokens
from eventbatch.options import by_kind

__all__ = [
    "AnyInput",
    "Candidates",
    "Catalogue",
    "Columns",
    "Composite",
    "Graph",
    "Hop",
    "Markers",
    "Negatives",
    "Nested",
    "Tokens",
]

_Kinds = Tokens | Columns | Nested | Composite | Candidates | Catalogue | Graph
AnyInput = Annotated[_Kinds, by_kind(*get_args(_Kinds))]
