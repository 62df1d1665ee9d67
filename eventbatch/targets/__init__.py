"""Target kinds. Adding one adds a file, and a name below."""

from typing import Annotated

from eventbatch.options import by_kind
from eventbatch.targets.label import Label
from eventbatch.targets.masked import Masked
from eventbatch.targets.next_token import NextToken

__all__ = ["AnyTarget", "Label", "Masked", "NextToken"]

AnyTarget = Annotated[Masked | NextToken | Label, by_kind(Masked, NextToken, Label)]
