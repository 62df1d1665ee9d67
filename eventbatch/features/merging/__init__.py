"""Make one store of some samples of several shards, so that a batch can hold samples of all of them.

The shards' feature stores come in, and an ordinary `FeatureStore` goes out. No kernel knows that it was merged. A
*part* is what one shard has of the thing that is being merged. Start with `axes.py`, and then read `stores.py`.

Each stored array must be named here with the axis that it runs along. `rebuilt` refuses an array that is not.
"""

from eventbatch.features.merging.stores import merge_stores, sample_bytes

__all__ = ["merge_stores", "sample_bytes"]
