"""Compare a dataset's batches with the oracle's."""

import numpy as np
import torch

from tests.support.backend_agreement import flat
from tests.support.oracle import expected_batch
from tests.support.small_datasets import plain


def samples_of(batch):
    rows = batch.metadata["sample_index"].tolist()
    return list(zip(rows, batch.metadata.get("tile", [0] * len(rows)), strict=True))


def check_dtypes(spec, tensors):
    for (name, *keys), tensor in tensors.items():
        part = spec["inputs"].get(spec["targets"].get(name, {}).get("input", name), {})
        ids = dict.fromkeys(("ids", "field_ids"), getattr(torch, part.get("id_dtype", "int64")))
        wanted = {**ids, "labels": torch.int64, "cu_seqlens": torch.int32, "valid": torch.bool, "changed": torch.bool}
        assert keys[-1] not in wanted or tensor.dtype == wanted[keys[-1]], (name, *keys)


def check_epoch(case, data, split, *, seed, epoch, **options):
    """Compare an epoch with the oracle, and return its samples."""
    by_number, seen = {(sample["#"], sample["tile"]): sample for sample in case.oracle.samples}, []
    for batch in data.loader(split, seed=seed, epoch=epoch, **options):
        seen += samples_of(batch)
        samples = [by_number[number] for number in samples_of(batch)]
        expected = expected_batch(case.oracle, samples, seed, epoch, evaluate=options.get("evaluate", False))
        found = flat(batch.inputs | batch.targets)
        assert found.keys() == expected.keys()
        check_dtypes(case.spec, found)
        for address, value in found.items():
            if getattr(value, "dtype", None) == torch.float32 and value.numel():
                np.testing.assert_allclose(value.cpu(), expected[address], 1e-6, 1e-6, err_msg=str(address))
            else:
                assert plain(value) == expected[address], address
    return seen
