"""The classes that a spec is made of. Each takes the same keys as its YAML or JSON form."""

from eventbatch.encodings import Age, Buckets, Calendar, Gap, Hash, Named, Raw, Text, Threshold, Vocabulary, ZScore
from eventbatch.inputs import Candidates, Catalogue, Columns, Composite, Graph, Hop, Markers, Negatives, Nested, Tokens
from eventbatch.layouts import Packed, Padded, Rows
from eventbatch.relations.samples import Active, Samples
from eventbatch.relations.splits import HashSplit, LastSplit, TimeSplit
from eventbatch.relations.tables import Link, Table, Ties
from eventbatch.spec.model import SharedIds, Spec
from eventbatch.targets import (
    Aligned,
    Item,
    Label,
    Masked,
    MatchingGroup,
    NextEvent,
    NextToken,
    Relevance,
    Structured,
    Views,
)

__all__ = [
    "Active",
    "Age",
    "Aligned",
    "Buckets",
    "Calendar",
    "Candidates",
    "Catalogue",
    "Columns",
    "Composite",
    "Gap",
    "Graph",
    "Hash",
    "HashSplit",
    "Hop",
    "Item",
    "Label",
    "LastSplit",
    "Link",
    "Markers",
    "Masked",
    "MatchingGroup",
    "Named",
    "Negatives",
    "Nested",
    "NextEvent",
    "NextToken",
    "Packed",
    "Padded",
    "Raw",
    "Relevance",
    "Rows",
    "Samples",
    "SharedIds",
    "Spec",
    "Structured",
    "Table",
    "Text",
    "Threshold",
    "Ties",
    "TimeSplit",
    "Tokens",
    "Views",
    "Vocabulary",
    "ZScore",
]
