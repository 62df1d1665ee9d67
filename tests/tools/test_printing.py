"""No command lets a user's text control the terminal, and those that make no batch do not import torch."""

import ast
import json
import logging
import subprocess
import sys
import warnings

import pytest
import torch
import typer
import yaml
from rich.table import Table
from typer.testing import CliRunner

import eventbatch as eb
from eventbatch.progress import bars_on
from eventbatch.tools import cli
from eventbatch.tools.cli.output import SafeConsole, printed_logs
from eventbatch.tools.demo.bank import write_bank
from tests.support.paths import ROOT
from tests.support.trace_cases import requests, word_level, write_lines

RED = "x\x1b[31m"
SPELLED = r"x\x1b[31m"
SPEC = f"{RED}.yaml"
RUNS = {
    "prepare": ["prepare", SPEC, "--device", "cpu", "--cache", f"{RED}-cache"],
    "check": ["check", f"{RED}-missing.yaml"],
    "preview": ["preview", SPEC, "--device", "cpu"],
    "report": ["report", SPEC, "--device", "cpu", "-o", f"{RED}.html"],
    "audit": ["audit", SPEC, "--device", "cpu", "--samples", "1"],
    "init": ["init", f"{RED}.csv", "--entity", "user_id", "-o", f"{RED}-draft.yaml"],
    "diff": ["diff", RED, RED],
    "trace": ["trace", f"{RED}.jsonl", "--tokenizer", "tokenizer.json", "-o", f"{RED}.parquet"],
    "demo": ["demo", "--keep", RED],
    "cache list": ["cache", "list", RED],
    "cache verify": ["cache", "verify", RED],
    "cache remove": ["cache", "remove", RED, f"{RED}-entry"],
}
TAKE_NO_TEXT = {"doctor", "schema"}


@pytest.fixture
def hostile_files(tmp_path, monkeypatch):
    """A file, a table, a column, a value, a split and a dump, each with an escape in its name."""
    monkeypatch.chdir(tmp_path)
    rows = "".join(f"{row % 3},2024-01-0{row + 1},{RED}{row % 2}\n" for row in range(6))
    (tmp_path / f"{RED}.csv").write_text(f"user_id,time,{RED}\n{rows}")
    (tmp_path / "samples.csv").write_text(f"user_id,time,part\n0,2024-02-01,{RED}\n1,2024-02-01,{RED}\n")
    columns = {"entity": "user_id", "time": "time"}
    spec = {
        "tables": {RED: {"path": f"{RED}.csv", **columns}},
        "samples": {"path": "samples.csv", "split": "part", **columns},
        "fit_split": RED,
        "inputs": {RED: {"kind": "tokens", "events": {RED: {RED: "vocabulary"}}}},
    }
    (tmp_path / SPEC).write_text(yaml.safe_dump(spec))
    eb.dumps.Dumper(RED).dump(RED, torch.zeros(1), **{RED: RED})
    (tmp_path / RED / "malformed.pt").touch()
    write_lines(tmp_path, requests([3, 3], times=[0, 5000]), f"{RED}.jsonl")
    word_level(30).save("tokenizer.json")


def run_main(monkeypatch, capsys, *arguments):
    monkeypatch.setattr(sys, "argv", ["eventbatch", *arguments])
    with pytest.raises(SystemExit) as exited:
        cli.main()
    return exited.value.code, *capsys.readouterr()


@pytest.mark.parametrize("name", RUNS)
def test_a_command_spells_out_control_characters(hostile_files, monkeypatch, capsys, name):
    _, stdout, stderr = run_main(monkeypatch, capsys, *RUNS[name])
    assert SPELLED in stdout + stderr
    assert "\x1b" not in stdout + stderr


def test_prepare_spells_out_a_split_in_its_result_and_in_its_log(hostile_files, monkeypatch, capsys):
    status, stdout, stderr = run_main(monkeypatch, capsys, *RUNS["prepare"])
    assert status == 0
    assert stdout.startswith(f"2 samples (2 in {SPELLED})")
    assert f"{SPELLED}: 2 samples; " in stderr
    assert stderr.count(f"warning: tables.{SPELLED}: ends at") == 1


def test_every_command_is_tried():
    names = set()
    for name, command in typer.main.get_command(cli.app).commands.items():
        names |= {f"{name} {inner}" for inner in getattr(command, "commands", ())} or {name}
    assert names == RUNS.keys() | TAKE_NO_TEXT


def test_commands_print_only_through_the_output_module():
    ways_round = {"print", "Console", "RichHandler", "StreamHandler", "typer.echo", "typer.secho", "rich.print"}
    ways_round |= {"sys.stdout.write", "sys.stderr.write"}
    tools = ROOT / "eventbatch" / "tools"
    printing = set()
    for path in tools.rglob("*.py"):
        calls = [node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Call)]
        if ways_round & {ast.unparse(call.func) for call in calls}:
            printing.add(path.relative_to(tools).as_posix())
    # `init` prints a file that its writer has escaped as YAML, and `cuda_extra` is a script of the Makefile's.
    assert printing - {"cli/init.py", "demo/cuda_extra.py"} == {"cli/output.py"}


@pytest.mark.filterwarnings("always")
def test_other_libraries_logs_and_warnings_are_spelled_out(capsys):
    with printed_logs():
        logging.getLogger("other").warning("a\n%s", RED)
        warnings.warn(RED, stacklevel=1)
    assert capsys.readouterr().err == f"warning: a\\n{SPELLED}\nwarning: {SPELLED}\n"


def test_tables_and_bars_are_spelled_out_and_keep_their_own_styles(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    console, title = SafeConsole(), "\x1b]0;[red]title" + "." * 10
    table = Table("name")
    table.add_row(title)
    console.print(table)
    with bars_on(console) as bars:
        bars.add_task(title)
    printed = capsys.readouterr().out
    assert printed.count(r"\x1b]0;[red]title") >= 2
    assert "\x1b]" not in printed
    assert "\x1b[1m" in printed


def test_a_name_that_the_terminal_cannot_encode_is_spelled_out():
    assert r"\u8868.yaml" in CliRunner(charset="ascii").invoke(cli.app, ["check", "表.yaml"]).stdout


def test_running_out_of_memory_gives_no_traceback(monkeypatch, capsys):
    def run_out():
        raise MemoryError("Unable to allocate 16.0 GiB")

    monkeypatch.setattr("eventbatch.tools.schema.json_schema", run_out)
    status, _, stderr = run_main(monkeypatch, capsys, "schema")
    assert status == 2
    assert stderr.startswith("eventbatch: memory ran out (Unable to allocate 16.0 GiB).")


def test_check_and_init_do_not_import_torch(tmp_path):
    spec = write_bank(tmp_path, users=30)
    program = """
import json, sys
from eventbatch.tools.cli import app
statuses = [app(["check", sys.argv[1]], standalone_mode=False), app(["init", sys.argv[2]], standalone_mode=False)]
print(json.dumps([statuses, "torch" in sys.modules]))
"""
    finished = subprocess.run([sys.executable, "-c", program, spec, tmp_path], capture_output=True, text=True)
    assert "No problem in the spec" in finished.stdout
    assert "\ninputs:" in finished.stdout
    assert json.loads(finished.stdout.splitlines()[-1]) == [[0, None], False]
