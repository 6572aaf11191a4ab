import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def _victim():
    with subprocess.Popen(
        [sys.executable, "-m", "tests.faults.victim"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        cwd=Path(__file__).parents[2],
        env=os.environ | {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""},
    ) as process:
        yield process


@pytest.fixture(scope="session")
def run_in(_victim):
    """Runs code in its own process, with victim.py's names. Gives its status and errors."""

    def run(folder, code):
        request = {"folder": str(folder), "code": textwrap.dedent(code)}
        print(json.dumps(request), file=_victim.stdin, flush=True)
        answer = json.loads(_victim.stdout.readline())
        return answer["status"], answer["stderr"]

    return run


@pytest.fixture
def child(run_in, tmp_path):
    """Runs code in the test's folder, and gives its errors, which must hold no traceback."""

    def run(code, status=0):
        found, errors = run_in(tmp_path, code)
        assert (found, "Traceback" in errors) == (status, False), errors
        return errors

    return run
