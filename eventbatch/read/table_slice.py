"""Some of a table's rows, which are read as the whole table would be."""

from dataclasses import dataclass

import pyarrow as pa

from eventbatch.backend.columns import Column, Lists


@dataclass(frozen=True)
class TableSlice:
    """One partition's rows of a table. It can be given wherever a frame can."""

    tables: tuple[pa.Table, ...]
    examples: int
    """How many of the first rows are there only to settle the columns' types."""

    def without_examples(self, column: Column | Lists) -> Column | Lists:
        """Drop the example rows. Their text stays in the dictionaries, which types are inferred from."""
        if not isinstance(column, Lists):
            return column.select(slice(self.examples, None))
        first_item = int(column.offsets[self.examples])
        offsets = column.offsets[self.examples :] - first_item
        return Lists(
            offsets, column.present[self.examples :], column.items.select(slice(first_item, None)), column.size
        )
