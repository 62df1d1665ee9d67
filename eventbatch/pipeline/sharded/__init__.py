"""Prepare a dataset in bounded memory, on this machine or on a Dask cluster.

In come the open sources and a memory limit. Out come a fitted state and shards, which stay in the cache.

Start at `job.py`, which runs these steps:

1. `spilling.py` reads each file once, and writes its rows to *runs*, sorted by a hash of their entity.
2. `partitions.py` cuts the range of hashes into *partitions*, and `splitting.py` splits those that are over the limit.
3. `fit.py` fits the encoders, by merging partial statistics from each partition (`partial_fit.py`).
4. `tasks.py` builds each partition into a *shard*, with the stages that a dataset in memory goes through.
"""
