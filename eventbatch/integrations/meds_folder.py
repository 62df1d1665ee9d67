"""Check that a folder keeps to MEDS, the Medical Event Data Standard, and find which optional columns it has."""

import re
from pathlib import Path

import pyarrow as pa

from eventbatch.errors import EventbatchError, at, choices
from eventbatch.integrations import parquet_files
from eventbatch.integrations.parquet_files import BOOLEANS, FLOATS, INTEGERS, TEXT, TIMESTAMPS
from eventbatch.read.files import find_files
from eventbatch.spec import files

DATA = "data"
SPLITS = "metadata/subject_splits.parquet"
TRAIN = "train"
LABEL_KINDS = {"boolean_value": BOOLEANS, "integer_value": INTEGERS, "float_value": FLOATS, "categorical_value": TEXT}

_DESCRIPTION = "metadata/dataset.json"
_NEWEST_VERSION = (0, 4)
_DATA_KINDS = {"subject_id": INTEGERS, "time": TIMESTAMPS, "code": TEXT}
_SAMPLE_KINDS = {"subject_id": INTEGERS, "prediction_time": TIMESTAMPS}
_SPLIT_KINDS = {"subject_id": INTEGERS, "split": TEXT}


def is_meds(folder: Path) -> bool:
    """Say whether a folder is meant to be MEDS, be it valid or not."""
    return (folder / DATA).is_dir() and any((folder / name).exists() for name in (SPLITS, "metadata/codes.parquet"))


def _checked_schemas(path: Path, required: dict[str, parquet_files.ColumnKind]) -> dict[Path, pa.Schema]:
    """Return the schema of each file that a spec's `path` would read."""
    schemas = {}
    for file in find_files(path):
        file_path = Path(file.location()[1])
        schema = schemas[file_path] = parquet_files.schema_of(file_path)
        for name in required:
            parquet_files.check_has_column(file_path, schema, name)
        parquet_files.check_kinds(file_path, schema, required)
    return schemas


def check_version(folder: Path) -> None:
    path = folder / _DESCRIPTION
    if not path.exists():
        return
    with at(str(path)):
        description = files.read(path)
        if not isinstance(description, dict):
            raise EventbatchError("must hold one JSON object.")
        version = str(description.get("meds_version"))
        if tuple(map(int, re.findall(r"\d{1,9}", version)[:2])) > _NEWEST_VERSION:
            newest = ".".join(map(str, _NEWEST_VERSION))
            raise EventbatchError(f"meds_version is {version}, and eventbatch knows MEDS up to {newest}. Upgrade it.")


def check_splits(folder: Path) -> None:
    path = folder / SPLITS
    if not path.exists():
        raise EventbatchError(f"{folder} has no {SPLITS}, which MEDS requires. Write each subject's split to it.")
    _checked_schemas(path, _SPLIT_KINDS)
    names = sorted(set(parquet_files.read_whole(path)["split"].drop_null().to_pylist()))
    if TRAIN not in names:
        raise EventbatchError(f"{path} has no split {TRAIN!r} to fit on {choices(TRAIN, names)}")


def has_numeric_values(folder: Path) -> bool:
    """Check the columns of the data files, and say whether any has `numeric_value`."""
    if not (folder / DATA).is_dir():
        raise EventbatchError(f"{folder} has no folder {DATA!r}, so it is no MEDS dataset. Name the dataset's root.")
    schemas = _checked_schemas(folder / DATA, _DATA_KINDS)
    for path, schema in schemas.items():
        parquet_files.check_kinds(path, schema, {"numeric_value": FLOATS})
    return any("numeric_value" in schema.names for schema in schemas.values())


def label_columns(labels: Path) -> list[str]:
    """Check the label files, and return the columns that hold labels.

    Before MEDS 0.4, a file had all four such columns, and those that it did not use were null.
    """
    with_values: set[str] = set()
    with_nulls: dict[str, Path] = {}
    for path, schema in _checked_schemas(labels, _SAMPLE_KINDS).items():
        parquet_files.check_kinds(path, schema, LABEL_KINDS)
        known = [*_SAMPLE_KINDS, *LABEL_KINDS]
        table = parquet_files.read_whole(path)
        for name in schema.names:
            if name not in known:
                raise EventbatchError(f"{path}: MEDS labels have no column {name!r} {choices(name, known)}")
            if table[name].null_count:
                with_nulls[name] = path
            if table[name].null_count < len(table):
                with_values.add(name)
    for name, path in with_nulls.items():
        if name in with_values or name in _SAMPLE_KINDS:
            raise EventbatchError(f"{path}: column {name!r} has nulls, which MEDS labels may not. Remove those rows.")
    return [name for name in LABEL_KINDS if name in with_values]
