"""The spec: which tables there are, what a sample is, and which tensors each batch holds.

YAML, JSON, a dict or the classes below come in, and a checked `Spec` goes out. No data is read. Each class takes the
same keys as its YAML or JSON form, and is defined beside the stage that it configures.

Start reading at `model.py`, which has `Spec`. `resolved.py` has the form of it that the stages read, and `checks.py`
lists the checks in their order.
"""

from eventbatch.encode.encodings import (
    Age,
    Buckets,
    Calendar,
    Gap,
    Hash,
    Named,
    Raw,
    Text,
    Threshold,
    Vocabulary,
    ZScore,
)
from eventbatch.features.inputs import (
    Candidates,
    Catalogue,
    Columns,
    Composite,
    GapToken,
    Graph,
    Hop,
    Markers,
    Negatives,
    Nested,
    Tokens,
)
from eventbatch.features.layouts import Packed, Padded, Rows
from eventbatch.features.targets import (
    Aligned,
    Item,
    Label,
    LabelNegatives,
    Masked,
    MatchingGroup,
    NextEvent,
    NextToken,
    Relevance,
    Structured,
    TimeToEvent,
    Views,
)
from eventbatch.join.sample_options import Active, Samples
from eventbatch.join.splits import HashSplit, LastSplit, TimeSplit
from eventbatch.join.table_options import Link, Table, Ties
from eventbatch.spec.model import SharedIds, Spec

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
    "GapToken",
    "Graph",
    "Hash",
    "HashSplit",
    "Hop",
    "Item",
    "Label",
    "LabelNegatives",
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
    "TimeToEvent",
    "Tokens",
    "Views",
    "Vocabulary",
    "ZScore",
]
