"""The steps of a build."""

import shutil
import subprocess
import sys
from pathlib import Path

import yaml

from docs_site.navigation import navigation
from docs_site.reference import reference_files
from docs_site.staging import BrokenSiteError, stage

_HERE = Path(__file__).parent


def write_reference(folder: Path) -> None:
    """Replace the generated pages."""

    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for name, text in reference_files().items():
        (folder / name).write_text(text, encoding="utf-8")


def build_site(repository: Path, work: Path) -> Path:
    """Render a repository's `docs/` within the folder `work`, which is replaced. Return the site's folder."""
    shutil.rmtree(work, ignore_errors=True)
    stage(repository, work / "pages")
    shutil.copy(_HERE / "site.css", work / "pages")

    settings = yaml.safe_load((_HERE / "settings.yaml").read_text(encoding="utf-8"))
    settings |= {"docs_dir": "pages", "site_dir": "site", "nav": navigation(repository / "docs")}
    (work / "mkdocs.yml").write_text(yaml.safe_dump(settings, sort_keys=False), encoding="utf-8")

    command = [sys.executable, "-m", "zensical", "build", "--strict"]
    run = subprocess.run(command, cwd=work, capture_output=True, encoding="utf-8")
    if run.returncode:
        raise BrokenSiteError(run.stdout + run.stderr)
    return work / "site"
