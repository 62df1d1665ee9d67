"""A MEDS folder goes to batches that equal pandas's rows, and predictions go back to `meds-evaluation`."""

import json
from datetime import datetime

import meds
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from meds_evaluation.schema import PredictionSchema
from sklearn.metrics import roc_auc_score

import eventbatch as eb
from tests.integrations.manual_flow import run_flow
from tests.support.commands import command
from tests.support.drafts import draft
from tests.support.sharding import compared
from tests.support.small_datasets import refused

YEAR = pd.Timedelta(days=365.25)


def write(path, schema, frame):
    """Write a file that the `meds` library has validated."""
    table = schema.align(pa.Table.from_pandas(frame, preserve_index=False))
    schema.validate(table)
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, path)


def write_meds(root, rows, splits, labels):
    rows = rows.sort_values(["subject_id", "time"], na_position="first", kind="stable")
    for split, subjects in splits.groupby("split"):
        write(root / f"meds/data/{split}/0.parquet", meds.DataSchema, rows[rows.subject_id.isin(subjects.subject_id)])
    write(root / "meds" / meds.subject_splits_filepath, meds.SubjectSplitSchema, splits)
    (root / "meds" / meds.dataset_metadata_filepath).write_text(json.dumps({"meds_version": meds.__version__}))
    write(root / "labels/0.parquet", meds.LabelSchema, labels)
    pq.write_table(pq.read_table(root / "labels/0.parquet")[:0], root / "labels/empty.parquet")
    return rows


def write_mimic(hospital, root):
    patients = pd.read_csv(hospital / "patients.csv.gz")
    stays = pd.read_csv(hospital / "admissions.csv.gz", parse_dates=["admittime"])
    labs = pd.read_csv(hospital / "labevents.csv.gz", parse_dates=["charttime"])
    born = pd.to_datetime((patients.anchor_year - patients.anchor_age).astype(str))
    parts = [
        patients.assign(time=pd.NaT, code="GENDER//" + patients.gender),
        patients.assign(time=born, code=meds.birth_code),
        stays.assign(time=stays.admittime, code="ADMISSION//" + stays.admission_type),
        labs.assign(time=labs.charttime, code="LAB//" + labs.itemid.astype(str), numeric_value=labs.valuenum),
    ]
    rows = pd.concat([part.filter(["subject_id", "time", "code", "numeric_value"]) for part in parts])
    rows = rows.astype({"time": "datetime64[us]", "numeric_value": "float32"})
    splits = patients[["subject_id"]].assign(split=np.resize(["train", "held_out", "train", "tuning"], len(patients)))
    labels = stays[["subject_id"]].assign(
        prediction_time=stays.admittime, boolean_value=stays.hospital_expire_flag == 1
    )
    return write_meds(root, rows, splits, labels), splits, labels


def cuts_of(values):
    """Ten buckets, as the manual defines them."""
    values, cuts = np.sort(values), []
    for quantile in values[np.arange(1, 10) * len(values) // 10]:
        above = values[values > (cuts or values[:1])[-1]]
        if len(above):
            cuts.append(max(quantile, above[0]))
    return cuts


def test_mimic_goes_from_a_folder_to_a_score_with_the_codes_and_values_that_pandas_finds(
    real_data, tmp_path, monkeypatch, caplog
):
    rows, splits, labels = write_mimic(real_data / "mimic-iv-demo/hosp", tmp_path)
    monkeypatch.chdir(tmp_path)
    flow = run_flow("meds.md")
    assert caplog.messages == []
    labels = labels.merge(splits, how="left")
    held_out = labels[labels.split == "held_out"]
    written = PredictionSchema.align(pq.read_table("predictions.parquet")).to_pandas()
    assert written.iloc[:, :3].to_numpy().tolist() == held_out.iloc[:, :3].to_numpy().tolist()
    expected_score = roc_auc_score(held_out.boolean_value, flow["predictions"]["prediction"])
    assert flow["scores"]["samples_equally_weighted"]["roc_auc_score"] == expected_score

    # Fitting sees each training subject's rows up to their last prediction time.
    ends = rows.subject_id.map(labels[labels.split == "train"].groupby("subject_id").prediction_time.max())
    fitted = rows[ends.notna() & ~(rows.time > ends)]
    numbers = fitted.dropna(subset="numeric_value")
    cuts = {code: cuts_of(own) for code, own in numbers.groupby("code").numeric_value}
    pooled = cuts_of(numbers.numeric_value)
    buckets = rows.groupby("code").numeric_value.transform(lambda own: np.digitize(own, cuts.get(own.name, pooled)))
    rows = rows.assign(bucket=buckets.to_numpy(), known=rows.code.where(rows.code.isin(fitted.code), "unknown"))

    data = flow["data"]
    first_bucket = data.id_range("history", "numeric_value").start
    meanings = [token.role or token.value for token in data.decode("history", range(data.vocab_size("history")))]
    meanings[first_bucket:] = range(len(meanings) - first_bucket)
    by_subject = dict(list(rows.groupby("subject_id")))
    for label, batch in zip(labels.itertuples(), data.loader("*", batch_size=1), strict=True):
        own = by_subject[label.subject_id]
        seen = own[own.time <= label.prediction_time]
        sizes = (1 + seen.numeric_value.notna()).groupby(seen.time.to_numpy()).sum()
        kept = seen[seen.time.isin(sizes.index[sizes[::-1].cumsum()[::-1] <= 2048])]
        has_token = np.column_stack([kept.code.notna(), kept.numeric_value.notna()])
        born = own.time.min()

        inputs = batch.inputs
        tokens = [meanings[number] for number in inputs["history"]["ids"][0].tolist()]
        assert tokens == kept[["known", "bucket"]].to_numpy()[has_token].tolist()
        ages = ((kept.time - born) / YEAR).repeat(has_token.sum(1))
        np.testing.assert_allclose(inputs["history"]["values"]["age"][0], ages, rtol=1e-6)
        assert [meanings[number] for number in inputs["static"]["ids"][0]] == own.code[own.time.isna()].tolist()
    assert len(labels) == 275


def day(number):
    return datetime(2020, 1, number)


@pytest.fixture
def clinic(tmp_path):
    """Subject 3 is held out, and has a code of its own and no birth."""
    rows = [
        (1, None, "SEX//F", None),
        (1, None, "HEIGHT", 160.0),
        (1, datetime(2000, 1, 1), "MEDS_BIRTH//HOME", None),
        (1, day(1), "HR", 60.0),
        (1, day(1), "NOTE", None),
        (1, day(2), "HR", 90.0),
        (1, day(3), "LATER", 1.0),
        (2, None, "SEX//M", None),
        (3, None, "SEX//F", None),
        (3, day(1), "RARE", 200.0),
    ]
    rows = pd.DataFrame(rows, columns=["subject_id", "time", "code", "numeric_value"])
    splits = pd.DataFrame({"subject_id": [1, 2, 3], "split": ["train", "train", "held_out"]})
    labels = pd.DataFrame({"subject_id": [1, 2, 3], "prediction_time": day(2), "boolean_value": [True, False, True]})
    write_meds(tmp_path, rows, splits, labels)
    return tmp_path


def clinic_spec(root):
    return eb.meds.spec(root / "meds", labels=root / "labels")


def shown(data, ids):
    """Codes by name, and buckets by number."""
    buckets = data.id_range("history", "numeric_value")
    tokens = zip(ids.tolist(), data.decode("history", ids), strict=True)
    return [number - buckets.start if number in buckets else token.role or token.value for number, token in tokens]


def test_a_sample_sees_its_prediction_time_its_static_rows_and_its_age(clinic, device):
    data = eb.prepare(clinic_spec(clinic), device=device)
    assert data.splits == {"held_out": 1, "train": 2}
    first, second, held_out = (data[position].inputs for position in range(3))
    # The fitted values 60 and 90 make two buckets.
    assert shown(data, first["history"]["ids"][0]) == ["MEDS_BIRTH//HOME", "HR", 0, "NOTE", "HR", 1]
    assert first["history"]["event_index"].tolist() == [[0, 1, 1, 1, 2, 2]]
    assert first["history"]["values"]["age"][0].tolist() == pytest.approx([0, 20, 20, 20, 20.00274, 20.00274])
    assert shown(data, first["static"]["ids"][0]) == ["SEX//F", "HEIGHT"]
    assert first["static"]["present"]["numeric_value"].tolist() == [[False, True]]
    assert (second["history"]["lengths"].item(), shown(data, second["static"]["ids"][0])) == (0, ["SEX//M"])
    assert shown(data, held_out["history"]["ids"][0]) == ["unknown", 1]
    assert held_out["history"]["present"]["age"].tolist() == [[False, False]]


def test_the_spec_works_in_shards_in_the_audit_and_in_encode(clinic):
    spec = clinic_spec(clinic)
    data = compared(spec, clinic / "cache", least_shards=1)
    assert not eb.audit(spec, count=3).leaks
    rows = pq.read_table(clinic / "meds/data/train/0.parquet")
    request = {"subject_id": [1], "prediction_time": [day(2)]}
    served = data.fitted.encode(tables={"measurements": rows, "births": rows}, samples=request)
    torch.testing.assert_close(served.inputs, data[0].inputs)


def test_with_no_labels_each_subject_is_a_sample_for_the_next_token(clinic):
    data = eb.prepare(eb.meds.spec(clinic / "meds"))
    assert data.splits == {"held_out": 1, "train": 2}
    assert [token.value for token in data.decode("next", data[0].targets["next"]["labels"])][-2] == "LATER"


def test_each_kind_of_label_is_a_target_and_columns_of_nulls_are_none(clinic):
    labels = pq.read_table(clinic / "labels/0.parquet").drop_columns("boolean_value")
    more = {"boolean_value": pa.nulls(3, pa.bool_()), "float_value": [0.5, 1, 2], "categorical_value": ["b", "a", "b"]}
    pq.write_table(pa.table(labels.to_pydict() | more), clinic / "other.parquet")
    targets = eb.prepare(eb.meds.spec(clinic / "meds", labels=clinic / "other.parquet"))[0].targets
    assert {name: target["values"].item() for name, target in targets.items()} == {
        "float_value": 0.5,
        "categorical_value": 1,
    }


def test_init_writes_the_same_spec(clinic):
    assert draft(clinic / "meds", "--task", clinic / "labels").data.spec.fingerprint == clinic_spec(clinic).fingerprint
    unlabelled = draft(clinic / "meds")
    assert unlabelled.spec["tables"]["measurements"]["path"] == "meds/data"
    assert "name its folder of labels with --task" in unlabelled.warnings
    with refused("--entity: .* is a folder of MEDS"):
        command("init", clinic / "meds", "--entity", "code")
    with refused("--task: .* is no folder of MEDS or RelBench"):
        command("init", clinic / "labels", "--task", "x")


def replaced(name, values):
    return lambda table: table.set_column(table.column_names.index(name), name, pa.array(values))


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("meds/data/held_out/0.parquet", lambda table: table.drop_columns("code"), "0.parquet has no column 'code'"),
        ("meds/data/held_out/0.parquet", replaced("time", [1, 2]), "'time' must hold timestamps, and it holds int64"),
        ("meds/data/held_out/0.parquet", replaced("numeric_value", ["a", "b"]), "'numeric_value' must hold floats"),
        ("meds/metadata/subject_splits.parquet", replaced("split", ["Train"] * 3), "no split 'train' to fit on"),
        ("labels/0.parquet", replaced("boolean_value", [True, None, False]), "'boolean_value' has nulls"),
        ("labels/0.parquet", replaced("boolean_value", [1, 0, 1]), "'boolean_value' must hold booleans"),
        ("labels/0.parquet", lambda table: table.append_column("x", [[1, 2, 3]]), "MEDS labels have no column 'x'"),
    ],
)
def test_a_file_that_breaks_the_standard_is_refused_by_name(clinic, file, change, message):
    pq.write_table(change(pq.read_table(clinic / file)), clinic / file)
    with refused(message):
        clinic_spec(clinic)


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("meds/metadata/dataset.json", '{"meds_version": "0.10.1"}', "dataset.json: meds_version is 0.10.1"),
        ("meds/metadata/dataset.json", "[]", "dataset.json: must hold one JSON object"),
        ("meds/data/train/0.parquet", "PAR1", "0.parquet cannot be read as Parquet"),
        ("meds/metadata/subject_splits.parquet", None, "has no metadata/subject_splits.parquet"),
    ],
)
def test_a_newer_or_damaged_folder_is_refused_by_name(clinic, file, text, message):
    (clinic / file).unlink()
    if text:
        (clinic / file).write_text(text)
    with refused(message):
        clinic_spec(clinic)


def test_predictions_are_written_from_a_file_and_must_be_probabilities(clinic):
    loader = eb.prepare(clinic_spec(clinic)).loader("*", batch_size=2, bucket=True)
    eb.predict(lambda batch: {"risk": batch.metadata["sample_index"][:, None] / 2}, loader, clinic / "all.parquet")
    eb.meds.save_predictions(clinic / "all.parquet", clinic / "out.parquet", column="risk", threshold=0.75)
    written = pq.read_table(clinic / "out.parquet")
    PredictionSchema.validate(written)
    assert written.to_pydict() == {
        "subject_id": [1, 2, 3],
        "prediction_time": [day(2)] * 3,
        "boolean_value": [True, False, True],
        "predicted_boolean_value": [False, False, True],
        "predicted_boolean_probability": [0, 0.5, 1],
    }
    with refused("'prediction' must hold probabilities, and it holds 2. Add a sigmoid"):
        eb.meds.save_predictions(
            eb.predict(lambda batch: batch.metadata["sample_index"], loader), clinic / "no.parquet"
        )
    with refused("have no column 'prediction'.*risk"):
        eb.meds.save_predictions(clinic / "all.parquet", clinic / "no.parquet")
