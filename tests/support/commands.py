"""Run a command in this process, and find the manual's specs."""

import re

from typer.testing import CliRunner

from eventbatch.tools.cli import app
from tests.support.manual import PAGES
from tests.support.paths import ROOT


def command(*arguments, status=0):
    finished = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert finished.exit_code == status, finished.output
    return finished.stdout


def write(folder, **files):
    """Write `name_csv` as name.csv."""
    folder.mkdir(exist_ok=True)
    for name, text in files.items():
        (folder / ".".join(name.rsplit("_", 1))).write_text(text)
    return folder


def published_specs():
    """Return the text of each YAML block of the manual, and of each spec file, by a name."""
    # A recipe makes tables of its own, and `test_docs.py` prepares its spec on those.
    pages = [page for page in PAGES if page.parent.name != "recipes"]
    blocks = {
        f"{page.stem}-{number}": block
        for page in pages
        for number, block in enumerate(re.findall(r"(?ms)^```yaml\n(.*?)^```", page.read_text()))
    }
    files = [*ROOT.glob("examples/*.yaml"), *ROOT.glob("benches/*.yaml"), ROOT / "eventbatch/tools/demo/bank.yaml"]
    texts = blocks | {f"{path.parent.name}-{path.stem}": path.read_text() for path in sorted(files)}
    return {name: text for name, text in texts.items() if re.search("(?m)^inputs:", text)}
