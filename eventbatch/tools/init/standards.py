"""Folders that follow a standard. Their layout says what values could only suggest, so an adapter makes the spec."""

import logging
import os
import shlex
from pathlib import Path

import yaml

from eventbatch.errors import EventbatchError
from eventbatch.integrations import meds, relbench
from eventbatch.integrations.meds_folder import is_meds
from eventbatch.integrations.relbench_folder import is_relbench, task_names
from eventbatch.spec import Spec
from eventbatch.spec.model import with_paths
from eventbatch.tools.init.yaml_lines import comment

_log = logging.getLogger("eventbatch")


def standard_of(folder: Path) -> str | None:
    if is_meds(folder):
        return "MEDS"
    return "RelBench" if is_relbench(folder) else None


def _spec_and_remarks(folder: Path, task: str | None) -> tuple[Spec, list[str]]:
    if is_meds(folder):
        remarks = ["Each subject is one sample. For a task, name its folder of labels with --task"]
        return meds.spec(folder, labels=task), [] if task else remarks
    if task is not None:
        return relbench.spec(folder, task), []
    names = task_names(folder)
    if not names:
        raise EventbatchError(f"{folder} is a RelBench dataset with no task. Name a task's folder with --task.")
    first, *others = names
    return relbench.spec(folder, first), [
        f"The task is {first}. Another is --task {shlex.quote(name)}" for name in others
    ]


def draft_from_standard(folder: Path, task: str | None, beside: Path) -> str:
    spec, remarks = _spec_and_remarks(folder, task)
    for remark in remarks:
        _log.warning("%s", remark)
    relative = with_paths(spec, lambda path: Path(os.path.relpath(path.resolve(), beside.resolve())))
    heading = [comment(0, f"Drafted by `eventbatch init`, for a folder of {standard_of(folder)}.")]
    heading += [comment(0, remark) for remark in remarks]
    body = yaml.safe_dump(relative.to_dict(), sort_keys=False, allow_unicode=True, default_flow_style=None, width=120)
    return "\n".join([*heading, "", body])
