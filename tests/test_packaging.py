"""Installed outside the checkout, the package is whole and its demo runs."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

import eventbatch as eb

ROOT = Path(__file__).parents[1]


def run(*command, **options):
    finished = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A repository of the working tree, so that changes count before they are committed."""
    folder = tmp_path_factory.mktemp("repository")
    for name in ("eventbatch", "gpu", "cpu_fallback"):
        shutil.copytree(ROOT / name, folder / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message=Copy"]):
        run(*git, *arguments)
    return folder


def assert_demo_runs(requirement, folder, device):
    """Install into a new environment that borrows this one's libraries, but not its editable eventbatch."""
    run(sys.executable, "-m", "venv", "--without-pip", folder / "venv")
    python = folder / "venv" / "bin" / "python"
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", requirement)
    (site,) = (folder / "venv" / "lib").glob("python*/site-packages")
    (site / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    where = run(python, "-c", "import eventbatch.gpu as gpu; print(gpu.__file__)", cwd=folder, env=environment)
    assert Path(where).is_relative_to(site)
    demo = [python.with_name("eventbatch"), "demo", "--device", device, "--keep", folder / "bank"]
    output = run(*demo, cwd=folder, env=environment)
    before, after = map(float, re.search(r"fell from ([\d.]+) to ([\d.]+)\.", output).groups())
    assert after < before / 3
    assert "masked; the label is" in output
    assert len(eb.prepare(folder / "bank" / "bank.yaml")) == 2000
    return output


def test_a_wheel_holds_every_file_and_runs_the_demo(repository, tmp_path):
    run(sys.executable, "-m", "build", "--outdir", tmp_path, repository)
    (wheel,) = tmp_path.glob("*.whl")
    walk = os.walk(repository / "eventbatch", followlinks=True)
    expected = {Path(folder, name).relative_to(repository).as_posix() for folder, _, names in walk for name in names}
    assert {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name} == expected
    assert_demo_runs(wheel, tmp_path, "auto")


def test_a_git_url_installs_and_runs_the_demo(repository, tmp_path):
    assert "samples on emulated" in assert_demo_runs(f"git+{repository.as_uri()}", tmp_path, "emulated")
