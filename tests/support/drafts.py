"""Draft a spec with `eventbatch init`, and check that it runs."""

from typing import NamedTuple

from typer.testing import CliRunner

import eventbatch as eb
from eventbatch.spec import files
from eventbatch.tools.cli import app


class Draft(NamedTuple):
    spec: dict
    text: str
    warnings: str
    """What the command wrote to standard error."""
    data: eb.Dataset

    def fields(self, table):
        return self.spec["inputs"]["history"]["events"][table]


def draft(folder, *options):
    path = folder.parent / f"{folder.name}.yaml"
    arguments = ["init", folder, "-o", path, "--force", *options]
    finished = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert finished.exit_code == 0, finished.output
    data = eb.prepare(path, device="cpu")
    data[0]
    return Draft(files.read(path), path.read_text(), finished.stderr, data)


def rows(header, row, count=40):
    return "\n".join([header, *map(row, range(count)), ""])
