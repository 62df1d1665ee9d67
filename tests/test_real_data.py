"""Real records, with answers that were computed elsewhere."""

import hashlib

import pytest
from torch.utils._pytree import tree_leaves_with_path

import eventbatch as eb
from tests.support.reading import read
from tests.support.small_datasets import by_sample, plain, refused, whole


@pytest.mark.parametrize(("inclusive", "labs", "tokens"), [(False, 321_288, 280_372), (True, 321_314, 280_377)])
def test_hospital_records_give_the_known_answers(real_data, device, inclusive, labs, tokens):
    spec = eb.Spec.load(real_data / "mimic.yaml").to_dict() | {"include_cutoff": inclusive}
    batch = whole(eb.prepare(spec, device=device))
    assert len(batch.metadata["sample_index"]) == 275
    assert batch.inputs["labs"]["lengths"].sum() == labs
    assert batch.inputs["history"]["valid"].sum() == tokens
    assert batch.targets["died"]["values"].sum() == 15
    assert by_sample(batch.inputs["labs"], batch.inputs["labs"]["values"]["labevent_id"])[0][-3:] == [
        57105,
        57106,
        57107,
    ]


def test_hospital_records_give_identical_batches_on_each_backend(real_data, gpu):
    loaders = [eb.prepare(real_data / "mimic.yaml", device=d).loader(batch_size=32, shuffle=True) for d in ("cpu", gpu)]
    for ours, theirs in zip(*loaders, strict=True):
        assert plain(ours) == plain(theirs)


def test_a_spark_time_that_fits_no_clock_is_refused(real_data):
    with refused("INT96 times that fit no 64-bit clock"):
        read(real_data / "parquet-testing" / "int96_from_spark.parquet")


LOADERS = {
    "padded": {"batch_size": 8},
    "packed": {"batch_size": 5, "layouts": {"history": "packed"}},
    "bucketed": {"max_tokens": 8192, "bucket": True, "length_input": "history"},
    "rows": {"batch_size": 9, "layouts": {"history": {"kind": "rows", "width": 2048}}, "rank": 1, "world_size": 2},
}
TARGETS = {
    "as written": {},
    "token masks": {"mlm": {"kind": "masked", "input": "history"}},
    "mixed masks": {"mlm": {"kind": "masked", "input": "history", "random_share": 0.1, "unchanged_share": 0.1}},
    "next tokens": {"mlm": {"kind": "next_token", "input": "history"}},
}
RELEASED_DIGESTS = {
    "as written": "3ea25b938cdf3ef03e239918afb0f7e1",
    "token masks": "cb373ef4ab1ce395be5c2e786edf5c3b",
    "mixed masks": "eb533c2680fe505316fecdaa80bf5b64",
    "next tokens": "c476f0f7e7e2c90e0c8184175722b3a6",
}
"""What `digest_of_batches` gives with eventbatch 0.1.0."""


def digest_of_batches(real_data, targets, device):
    spec = eb.Spec.load(real_data / "mimic.yaml").to_dict()
    spec["targets"] |= TARGETS[targets]
    data, digest = eb.prepare(spec, device=device), hashlib.sha256()
    for options in LOADERS.values():
        for batch in data.loader(shuffle=True, seed=7, epoch=3, **options):
            for path, tensor in tree_leaves_with_path(batch):
                digest.update(f"{tuple(path[0].key)} {tensor.dtype} {list(tensor.shape)}".encode())
                digest.update(tensor.cpu().numpy().tobytes())
    return digest.hexdigest()[:32]


@pytest.mark.parametrize("targets", TARGETS)
def test_hospital_records_give_the_batches_of_the_first_release(real_data, device, targets):
    assert digest_of_batches(real_data, targets, device) == RELEASED_DIGESTS[targets]
