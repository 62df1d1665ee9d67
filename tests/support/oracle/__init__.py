"""A naive definition of every output, one sample at a time, in plain Python. It shares no code with eventbatch.

Read it in this order: `encoders`, `fields`, `tables`, `histories`, `tokens`, `negatives`, `batches`.
"""

from tests.support.oracle.batches import expected_batch
from tests.support.oracle.encoders import NoMedianError
from tests.support.oracle.histories import Oracle
from tests.support.oracle.layouts import lay_out

__all__ = ["NoMedianError", "Oracle", "expected_batch", "lay_out"]
