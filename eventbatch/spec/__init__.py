"""The classes that a spec is made of. Each takes the same keys as its YAML or JSON form."""

from eventbatch.encodings import Buckets, Raw, Vocabulary, ZScore
from eventbatch.inputs import Columns, Tokens
from eventbatch.layouts import Packed, Padded, Rows
from eventbatch.read.options import Samples, Table
from eventbatch.spec.model import Spec
from eventbatch.targets import Label, Masked, NextToken

__all__ = [
    "Buckets",
    "Columns",
    "Label",
    "Masked",
    "NextToken",
    "Packed",
    "Padded",
    "Raw",
    "Rows",
    "Samples",
    "Spec",
    "Table",
    "Tokens",
    "Vocabulary",
    "ZScore",
]
