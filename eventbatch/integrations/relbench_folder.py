"""Read the manifests of a RelBench dataset and of one of its tasks, and check them against the Parquet files."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self, TypeVar

import pydantic

from eventbatch.errors import EventbatchError, at, choices
from eventbatch.integrations import parquet_files
from eventbatch.options import Count, plain_errors
from eventbatch.read.time_literals import Moment
from eventbatch.spec import files

SPLITS = ("train", "val", "test")

_MANIFEST = "manifest.yaml"
_NEWEST_VERSION = 1

_Manifest = TypeVar("_Manifest", bound=pydantic.BaseModel)


class TableManifest(pydantic.BaseModel):
    pkey: str | None = None
    time_col: str | None = None
    fkeys: dict[str, str] = {}
    """The table that each column refers to."""


class DatasetManifest(pydantic.BaseModel):
    name: str
    test_timestamp: Moment
    tables: dict[str, TableManifest]


class TaskManifest(pydantic.BaseModel):
    name: str
    kind: Literal["forecast", "autocomplete", "external"]
    task_type: Literal[
        "regression",
        "binary_classification",
        "multiclass_classification",
        "multilabel_classification",
        "recommendation",
    ]
    entity_table: str | None = None
    entity_col: str | None = None
    target_col: str | None = None
    time_col: str | None = None
    src_entity_table: str | None = None
    src_entity_col: str | None = None
    dst_entity_table: str | None = None
    dst_entity_col: str | None = None
    eval_k: Count | None = None
    remove_columns: list[tuple[str, str]] = []


def is_relbench(folder: Path) -> bool:
    """Say whether a folder is meant to be a RelBench dataset, be it valid or not."""
    return (folder / _MANIFEST).is_file() and (folder / "db").is_dir()


def task_names(folder: Path) -> list[str]:
    return sorted(path.parent.name for path in folder.glob(f"tasks/*/{_MANIFEST}"))


def _read_manifest(folder: Path, kind: type[_Manifest]) -> _Manifest:
    path = folder / _MANIFEST
    with at(str(path)):
        content = files.read(path)
        if not isinstance(content, dict):
            raise EventbatchError("must hold a mapping.")
        version = content.get("manifest_version", _NEWEST_VERSION)
        if version != _NEWEST_VERSION:
            raise EventbatchError(
                f"manifest_version is {version!r}, and eventbatch knows only version {_NEWEST_VERSION}. Upgrade it."
            )
        with plain_errors():
            return kind.model_validate(content)


def _task_folder(root: Path, task: object) -> Path:
    """A task is one of the dataset's own, or a folder elsewhere."""
    elsewhere = parquet_files.as_path(task, "task")
    names = task_names(root)
    if str(task) in names:
        return root / "tasks" / str(task)
    if (elsewhere / _MANIFEST).is_file():
        return elsewhere
    raise EventbatchError(f"{root} has no task {str(task)!r} {choices(task, names)}")


@dataclass(frozen=True)
class Task:
    """A task on a dataset. Its kinds name their tables and columns under different keys, and these fields do not."""

    root: Path
    dataset: DatasetManifest
    folder: Path
    manifest: TaskManifest
    entity_table: str
    entity_column: str
    time_column: str
    target_column: str
    item_table: str | None
    """The table whose rows are recommended."""

    @classmethod
    def load(cls, folder: str | os.PathLike[str], task: str | os.PathLike[str]) -> Self:
        root = parquet_files.as_path(folder, "folder")
        if not is_relbench(root):
            raise EventbatchError(f"{root} is no RelBench dataset, which has a {_MANIFEST} and a folder 'db'.")
        dataset = _read_manifest(root, DatasetManifest)
        task_folder = _task_folder(root, task)
        manifest = _read_manifest(task_folder, TaskManifest)
        with at(str(task_folder / _MANIFEST)):
            return cls(root, dataset, task_folder, manifest, *_names_of(manifest, dataset))

    def table_path(self, name: str) -> Path:
        return self.root / "db" / f"{name}.parquet"

    def label_path(self, split: str) -> Path:
        """Return a split's file of labels, once it is known to have the task's columns."""
        path = self.folder / f"{split}.parquet"
        if not path.exists():
            raise EventbatchError(
                f"there is no file {path}. Have RelBench compute the labels, and write them there: "
                f"task.get_table({split!r}, mask_input_cols=False).df.to_parquet(PATH)"
            )
        schema = parquet_files.schema_of(path)
        # A benchmark may keep its test labels to itself.
        target = [] if split == "test" else [self.target_column]
        for name in (self.entity_column, self.time_column, *target):
            parquet_files.check_has_column(path, schema, name)
        return path

    @property
    def hidden(self) -> set[tuple[str, str]]:
        """The columns that no input may hold, as (table, column)."""
        hidden = set(self.manifest.remove_columns)
        if self.manifest.kind == "autocomplete":
            hidden.add((self.entity_table, self.target_column))
        return hidden

    def check_tables(self) -> None:
        for name, table in self.dataset.tables.items():
            path = self.table_path(name)
            schema = parquet_files.schema_of(path)
            for column in filter(None, (table.pkey, table.time_col, *table.fkeys)):
                parquet_files.check_has_column(path, schema, column)
            for column, target in table.fkeys.items():
                with at(f"{self.root / _MANIFEST}: tables.{name}.fkeys.{column}"):
                    _keyed_table(self.dataset, target)


def _keyed_table(dataset: DatasetManifest, name: str) -> TableManifest:
    if name not in dataset.tables:
        raise EventbatchError(f"there is no table {name!r} {choices(name, dataset.tables)}")
    if dataset.tables[name].pkey is None:
        raise EventbatchError(f"the table {name!r} has no `pkey`. Add a column that numbers its rows, and name it so.")
    return dataset.tables[name]


def _names_of(manifest: TaskManifest, dataset: DatasetManifest) -> tuple[str, str, str, str, str | None]:
    """Return the entity's table, the labels' entity, time and target columns, and the table of items."""

    def required(key: str) -> str:
        value: str | None = getattr(manifest, key)
        if not value:
            raise EventbatchError(f"`{key}` is missing, and this {manifest.task_type} task needs it.")
        return value

    if manifest.task_type == "recommendation":
        entity_table, item_table = required("src_entity_table"), required("dst_entity_table")
        _keyed_table(dataset, entity_table)
        _keyed_table(dataset, item_table)
        return entity_table, required("src_entity_col"), required("time_col"), required("dst_entity_col"), item_table

    entity_table = required("entity_table")
    table = _keyed_table(dataset, entity_table)
    if manifest.kind != "autocomplete":
        return entity_table, required("entity_col"), required("time_col"), required("target_col"), None
    if table.pkey is None or table.time_col is None:
        raise EventbatchError(f"the table {entity_table!r} has no `time_col`, and an autocomplete task needs one.")
    return entity_table, table.pkey, table.time_col, required("target_col"), None
