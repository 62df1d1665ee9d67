"""The commands, run as a user runs them."""

import re
import subprocess
import sys


def run(*arguments):
    return subprocess.run([sys.executable, "-m", "eventbatch", *map(str, arguments)], capture_output=True, text=True)


def test_doctor_names_the_backend_and_the_reason():
    assert re.search(r"Backend +(cpu|cuda:\d) +\n +Why +(torch|CuPy) ", run("doctor").stdout)


def test_a_refusal_has_no_traceback_and_overwrites_nothing(tmp_path):
    (tmp_path / "users.csv").write_text("mine")
    finished = run("demo", "--keep", tmp_path)
    assert finished.returncode == 2
    assert finished.stderr == f"eventbatch: --keep: {tmp_path} is not an empty folder. Name a new one.\n"
    assert (tmp_path / "users.csv").read_text() == "mine"
