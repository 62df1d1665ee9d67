"""What a spec's batches hold, said before there is a batch.

In comes a dataset or a fitted state. Out come each tensor's path, dtype, axes and number of ids. `probe.py` has the
code that makes batches make one of a single sample, so the keys and dtypes cannot drift from the real ones. `axes.py`
names the axes. Start at `tensors.py`.
"""
