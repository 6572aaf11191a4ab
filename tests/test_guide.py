"""The guide's commands, in each language, run in a shell. Only the port and the epochs differ."""

import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[1] / "docs"
UNTIL_RELOADED = "until curl -s localhost:8000/info | grep -q 'index_size\":35'; do sleep 0.1; done"


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
@pytest.mark.parametrize(("page", "language"), [("guide.md", "en"), ("guide.zh.md", "zh")])
def test_the_guide_closes_the_loop_from_the_log_to_the_reload(page, language, tmp_path):
    text = (DOCS / page).read_text("utf-8")
    commands = re.findall(r"^\$ (.*)", text, re.MULTILINE)
    script = "\n".join(["set -e; trap 'kill %1; wait' EXIT", *commands, UNTIL_RELOADED])
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    done = subprocess.run(
        ["bash", "-c", script.replace("8000", port).replace("sba-train", "sba-train --epochs 1")],
        cwd=shutil.copytree(DOCS / "guide" / language, tmp_path / "faq"),
        env=os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("No match") == 1
    first, added, trained = map(float, re.findall(r"^right +(\S+)$", done.stdout, re.MULTILINE))
    assert first < added
    assert first <= trained
    # The groups that the guide shows are those of the log, but for their scores' last digits.
    groups = re.findall(r"^(\d\t.*\t0\.\d)", text, re.MULTILINE)
    assert len(groups) == 3
    assert all(group in done.stdout for group in groups)
