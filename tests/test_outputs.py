"""What an output may replace, and what it keeps of what it replaces."""

import csv
import io
import json
import os
from pathlib import Path

import numpy as np
import pytest

from sba_infer import Index, SbaError, load
from sba_infer.data import read_pairs

MODEL = Path(__file__).parent / "promises/stored/1/pairs.sba"
COMMANDS = {
    "out.npy": ("encode", "--data", "texts.txt", "--out"),
    "out.csv": ("score", "--data", "pairs.csv", "--out"),
    "out.txt": ("dedup", "--data", "texts.txt", "--out"),
    "out.html": ("evaluate", "--data", "pairs.csv", "--report"),
    "out": ("index", "--data", "texts.txt", "--out"),
}


@pytest.fixture
def run(sba):
    Path("texts.txt").write_text("refund\nparcel\n")
    Path("pairs.csv").write_text("text1,text2,label\nrefund,refund it,1\nrefund,parcel,0\n")

    def run(kind, out=None, **expected):
        command, *options = COMMANDS[kind]
        return sba(command, MODEL, *options, out or kind, **expected)

    return run


@pytest.mark.parametrize("out", COMMANDS)
def test_the_mode_is_kept_and_write_protection_respected(run, out):
    run(out)
    inner = [*Path(out).glob("*")] if Path(out).is_dir() else []
    for path in (Path(out), *inner):
        path.chmod(0o700)
    before = Path(out).stat().st_ino
    run(out)
    assert Path(out).stat().st_ino != before
    assert {path.stat().st_mode & 0o777 for path in (Path(out), *inner)} == {0o700}
    Path(out).chmod(0o500)
    assert "is write-protected" in run(out, status=1).stderr


@pytest.mark.parametrize("out", COMMANDS)
def test_a_looping_link_gets_one_message(run, out):
    Path(out).symlink_to(out)
    assert "leads back to itself" in run(out, status=1).stderr
    assert "not a writable folder" in run(out, f"{out}/{out}", status=1).stderr


def test_only_vectors_of_our_width_are_replaced(run):
    np.save("out.npy", np.ones((2, 7), np.float32))
    assert "will not be replaced" in run("out.npy", status=1).stderr
    np.save("out.npy", np.ones((5, load(MODEL).dimension), np.float32))
    run("out.npy")
    assert len(np.load("out.npy")) == 2


@pytest.mark.parametrize(
    ("out", "end", "edited"), [("a.jsonl", "}\n", ', "label": 0}\n'), ("a.csv", "\n", ",wrong\n")]
)
def test_scores_that_a_person_has_labelled_are_not_replaced(run, out, end, edited):
    run("out.csv", out)
    run("out.csv", out)
    Path(out).write_text(content := Path(out).read_text().removesuffix(end) + edited)
    assert "will not be replaced" in run("out.csv", out, status=1).stderr
    assert Path(out).read_text() == content


def test_an_open_stream_is_appended_to(run):
    Path("log").write_text("earlier\n")
    with Path("log").open("a") as log:
        Path("stream").symlink_to(f"/dev/fd/{log.fileno()}")
        run("out.csv", "stream")
    earlier, _, *rows = Path("log").read_text().splitlines()
    assert (earlier, len(rows)) == ("earlier", 2)


def test_the_current_folder_and_a_mount_point_are_refused_before_the_work(sba, monkeypatch):
    assert (
        "current folder" in sba("index", MODEL, "--data", "absent", "--out", ".", status=1).stderr
    )
    Path("volume").mkdir()
    monkeypatch.setattr(os.path, "ismount", lambda path: Path(path).name == "volume")
    with pytest.raises(SbaError, match="mount point"):
        Index(load(MODEL)).save("volume")


def test_a_rebuilt_index_never_gives_out_a_used_id(sba):
    index = Index(model := load(MODEL))
    index.remove(index.add(["a", "b", "c"])[1:])
    index.save("old")
    with Path("old/entries.jsonl").open("a") as entries:
        entries.write(json.dumps({"text": "added by hand"}) + "\n")
    sba("index", MODEL, "--data", "old/entries.jsonl", "--out", "new")
    rebuilt = Index.load("new", model)
    assert rebuilt.search("added by hand")[0].id == 3
    assert rebuilt.add("next") == [4]


def test_printed_rows_read_back_whole_with_quotes_only_where_needed(sba):
    pairs = [('"Open', "plain"), ('5" wide', '"Shut" it'), ('ends"', 'a "b"'), ('3" or 4"', "c")]
    Path("in").write_text("\n".join(map(json.dumps, pairs)))
    printed = sba("score", MODEL, "--data", "in").stdout
    assert [tuple(row[3:]) for row in csv.reader(io.StringIO(printed), "excel-tab")][1:] == pairs
    assert '\t5" wide\t' in printed
    Path("back").write_text(printed)
    assert [pair[:2] for pair in read_pairs("back", labels="ignored")] == pairs
