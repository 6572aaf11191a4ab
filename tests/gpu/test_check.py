"""The verdicts of `make check-gpu`, over commands that pass, skip, fail, hang or are missing."""

import os
import runpy
import sys
from pathlib import Path

import pytest

SCRIPT = runpy.run_path(str(Path(__file__).parents[2] / ".ci" / "check-gpu"))
NO_CUDA = '{"results": [{"backend": "native"}], "skipped": [{"backend": "cuda"}]}'


@pytest.mark.parametrize(
    ("code", "options", "result", "failed"),
    [
        ("print('3 passed')", {}, "ok", False),
        ("print('1 passed, 2 skipped')", {}, "SKIPPED", True),
        ("print('2 skipped')", {"required": False}, "SKIPPED", False),
        (f"print('{NO_CUDA}')", {"required": False}, "SKIPPED", False),
        (f"print('{NO_CUDA}')", {"ran": SCRIPT["has_cuda_row"]}, "SKIPPED", True),
        (
            f"print('{NO_CUDA.replace('native', 'cuda')}')",
            {"ran": SCRIPT["has_cuda_row"]},
            "ok",
            False,
        ),
        ("raise SystemExit('tensorrt is not installed')", {"required": False}, "SKIPPED", False),
        ("raise SystemExit('There is no GPU to use')", {}, "FAILED", True),
        ("raise SystemExit('off by 0.5')", {"required": False}, "FAILED", True),
        ("import time; time.sleep(60)", {"required": False}, "TIMED OUT", True),
        (None, {}, "SKIPPED", True),
    ],
)
def test_only_a_step_that_ran_whole_is_ok(tmp_path, monkeypatch, code, options, result, failed):
    monkeypatch.setitem(SCRIPT["Report"].step.__globals__, "DEADLINE", float("inf"))
    report = SCRIPT["Report"](tmp_path / "report.txt", tmp_path, os.environ)
    command = [sys.executable, "-S", "-c", code] if code else ["no-such-program"]
    assert report.step(0.1 if result == "TIMED OUT" else 60, "A step", *command, **options) == (
        result == "ok"
    )
    assert (report.summary[0][:10].strip(), report.failed) == (result, failed)
    assert "## A step" in report.path.read_text()
