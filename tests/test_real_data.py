"""Real records, with answers that were computed elsewhere."""

import pytest

import eventbatch as eb
from tests.helpers import by_sample, plain, refused, whole
from tests.reading import read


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
