"""Check a description against real batches."""

import math

import torch

import eventbatch as eb
from eventbatch.batch import leaves_of


def size_of(axis, sizes):
    """Work out an axis such as `samples * history.width + 1`."""
    products = [term.split(" * ") for term in str(axis).split(" + ")]
    return sum(math.prod(int(name) if name.isdigit() else sizes[name] for name in names) for names in products)


def check_batch(description, batch):
    tensors = {".".join(key): leaf for key, leaf in leaves_of(batch)[0].items() if isinstance(leaf, torch.Tensor)}
    assert tensors.keys() == description.keys()
    sizes = {}
    for info in description.values():
        sizes |= dict(zip(info.axes, info.of(batch).shape, strict=True))
    sizes = {axis: size for axis, size in sizes.items() if isinstance(axis, str) and " + " not in axis}
    for path, info in description.items():
        tensor = tensors[path]
        assert (tensor.dtype, list(tensor.shape)) == (info.dtype, [size_of(axis, sizes) for axis in info.axes]), path
        if info.vocab_size is not None:
            assert (tensor < info.vocab_size).all(), path


def check_described(data, **options):
    """The dataset and its state give one description, which fits batches of several sizes."""
    description = eb.describe(data, **options)
    for batch_size in (2, 7):
        for batch in data.loader(next(iter(data.splits), None), batch_size=batch_size, **options):
            check_batch(description, batch)
    assert eb.describe(data.fitted, **options) == description
    return description
