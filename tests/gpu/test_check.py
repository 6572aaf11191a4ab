"""`make check-gpu`, over commands that succeed, fail, time out or are missing."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / ".ci" / "check-gpu"
TOOLS = "bash dirname grep mkdir mktemp nproc realpath rm sh tee timeout".split()


@pytest.mark.skipif(sys.platform != "linux", reason="CUDA is for Linux")
def test_it_goes_on_past_every_fault_and_writes_one_report(tmp_path):
    for tool in TOOLS:
        (tmp_path / tool).symlink_to(shutil.which(tool))
    for name, code in {
        "python3": "echo torch 2",
        "pytest": "echo passed",
        "sba": 'echo "ran $*" >&2; case $1 in export) exit 1;; parity) exit 124;; esac',
    }.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{code}\n")
        (tmp_path / name).chmod(0o755)
    done = subprocess.run([SCRIPT, "report.txt"], env={"PATH": str(tmp_path)}, cwd=tmp_path)
    assert done.returncode == 1
    steps, _, summary = (tmp_path / "report.txt").read_text().partition("## Summary\n")
    results = {title: result for result, title in re.findall(r"(.*?) +\d+ s  (.*)", summary)}
    assert {title: result for title, result in results.items() if result != "ok"} == {
        "GPU and driver": "missing",
        "Compiler": "missing",
        "Export": "FAILED",
        "Parity": "TIMED OUT",
    }
    assert list(results)[-1] == "Other GPU tests"
    assert "ran bench base-1 " in steps
