"""What the commands print stays text, whatever receives it."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from sba_infer.cli.output import print_rows
from sba_infer.data import read_pairs

HOSTILE = "\x1b]0;x\x07\x9b2J\u202e\u200f\u2066"


@pytest.mark.posix  # Windows allows no control characters in a name
def test_names_labels_and_arguments_are_escaped_in_notes_and_errors(sba, bundle):
    Path(HOSTILE).write_text(f"text1,text2,label,{HOSTILE}\na,b,{HOSTILE},c\n", encoding="utf-8")
    results = [
        sba("evaluate", bundle, "--data", HOSTILE, status=1),
        sba("score", bundle, "--data", HOSTILE, "--columns", "1,4"),
        sba("score", bundle, "--data", HOSTILE, "--columns", "1,3", "--json"),
        sba("score", bundle, "--data", HOSTILE, "--encoding", HOSTILE, status=1),
        sba("score", HOSTILE, "a", "b", status=1),
        sba("evaluate", bundle, "--data", "x", HOSTILE, status=2),
    ]
    for result in results:
        assert "2J" in result.output
        assert "".join(result.output.split()).isprintable()


def test_rows_that_are_sent_to_a_file_hold_no_formula_and_are_read_back(saved, capsys):
    print_rows([{"score": -0.5, "text1": "=1+1", "text2": "-300"}], as_json=False)
    saved(printed := capsys.readouterr().out)
    assert printed.endswith("\t'=1+1\t-300\n")
    assert list(read_pairs("data", labels="ignored")) == [("=1+1", "-300", None)]


@pytest.mark.slow
@pytest.mark.parametrize("encoding", ["cp1252", "gbk"])
def test_a_terminal_that_is_not_utf8_gets_escapes_and_valid_json(bundle, monkeypatch, encoding):
    monkeypatch.setenv("PYTHONIOENCODING", encoding)
    code = """if True:
        import sys
        from sba_infer.cli import main
        for more in (["--json"], []):
            main(["explain", sys.argv[1], "é 退款 \\U0001f99c", *more], standalone_mode=False)
    """
    as_json, table = subprocess.check_output([sys.executable, "-c", code, bundle]).split(b"\n", 1)
    assert json.loads(as_json)["texts"][0]["text"] == "é 退款 🦜"
    assert "\\U0001f99c" in table.decode(encoding)
