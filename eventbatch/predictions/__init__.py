"""Run a function over a loader's batches, and keep a row of results for each sample.

A loader and a function come in, and a Parquet file or an Arrow table goes out. `run.py` makes the pass, `rows.py` turns
one batch's results into rows, `decoding.py` turns ids into keys, `ranks.py` brings the rows of all ranks together, and
`outputs.py` stores them.
"""

from eventbatch.predictions.run import predict

__all__ = ["predict"]
