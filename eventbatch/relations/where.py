"""Filters on rows, in the form of pyarrow's and pandas's `filters`."""

from typing import Any

import pydantic


class Where(pydantic.RootModel[list[Any]], frozen=True):
    """Conditions `[column, operator, value]` that must all hold, or lists of them of which one must."""
