"""Target kinds. Adding one adds a file, and a name below."""

from typing import Annotated, get_args

from eventbatch.options import by_kind
from eventbatch.targets.aligned import Aligned
from eventbatch.targets.item import Item
from eventbatch.targets.label import Label
from eventbatch.targets.masked import Masked
from eventbatch.targets.matching_group import MatchingGroup
from eventbatch.targets.next_event import NextEvent
from eventbatch.targets.next_token import NextToken
from eventbatch.targets.relevance import Relevance
from eventbatch.targets.structured import Structured
from eventbatch.targets.views import Views

__all__ = [
    "Aligned",
    "AnyTarget",
    "Item",
    "Label",
    "Masked",
    "MatchingGroup",
    "NextEvent",
    "NextToken",
    "Relevance",
    "Structured",
    "Views",
]

_Kinds = Masked | NextToken | NextEvent | Aligned | Views | Label | Structured | MatchingGroup | Item | Relevance
AnyTarget = Annotated[_Kinds, by_kind(*get_args(_Kinds))]
