"""The kinds of target. To add one, write its class in a new file and name it below.

- `label`, `structured`, `item` and `matching_group` have a value for each sample. `future.py` has the options by which
  a label is computed from rows after the cut-off.
- `masked`, `next_token`, `next_event`, `aligned`, `time_to_event` and `relevance` add tensors to an input, and are
  gathered with it. `negatives.py` has the option by which the first three draw negatives for a sampled softmax.
- `views` copies an input's history several times.
"""

from typing import Annotated, get_args

from eventbatch.features.targets.aligned import Aligned
from eventbatch.features.targets.item import Item
from eventbatch.features.targets.label import Label
from eventbatch.features.targets.masked import Masked
from eventbatch.features.targets.matching_group import MatchingGroup
from eventbatch.features.targets.negatives import LabelNegatives
from eventbatch.features.targets.next_event import NextEvent
from eventbatch.features.targets.next_token import NextToken
from eventbatch.features.targets.relevance import Relevance
from eventbatch.features.targets.structured import Structured
from eventbatch.features.targets.time_to_event import TimeToEvent
from eventbatch.features.targets.views import Views
from eventbatch.options import by_kind

__all__ = [
    "Aligned",
    "AnyTarget",
    "Item",
    "Label",
    "LabelNegatives",
    "Masked",
    "MatchingGroup",
    "NextEvent",
    "NextToken",
    "Relevance",
    "Structured",
    "TimeToEvent",
    "Views",
]

_Kinds = (
    Masked
    | NextToken
    | NextEvent
    | Aligned
    | Views
    | Label
    | Structured
    | MatchingGroup
    | Item
    | Relevance
    | TimeToEvent
)
AnyTarget = Annotated[_Kinds, by_kind(*get_args(_Kinds))]
