"""What an output may replace, and what it keeps of what it replaces."""

import csv
import io
import json
import os
from pathlib import Path

import pytest

from sba_infer import Index, SbaError, load
from sba_infer.cli.output import cell
from sba_infer.data import read_pairs
from sba_infer.storage import Output, new_folder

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


@pytest.mark.posix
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


@pytest.mark.posix
@pytest.mark.parametrize("out", COMMANDS)
def test_a_looping_link_gets_one_message(run, out):
    Path(out).symlink_to(out)
    assert "leads back to itself" in run(out, status=1).stderr
    assert "not a writable folder" in run(out, f"{out}/{out}", status=1).stderr


@pytest.mark.parametrize("has_attributes", [True, False])
@pytest.mark.parametrize("out", ["out.npy", "out.csv", "out.txt"])
def test_only_an_unedited_output_is_replaced(run, monkeypatch, out, has_attributes):
    if not has_attributes:
        monkeypatch.delattr(os, "setxattr", raising=False)
    run(out)
    run(out)
    Path(copy := f"my {out}").write_bytes(content := Path(out).read_bytes())
    Path(out).write_bytes(edited := content[:-2] + b"0\n")
    for name, before in ((copy, content), (out, edited)):
        assert "will not be replaced" in run(out, name, status=1).stderr
        assert Path(name).read_bytes() == before


def test_a_folder_is_replaced_only_if_it_has_its_mark_and_no_other_file(tmp_path):
    kind = Output("ours", hashed_as="test", holds=("a/config", "a/data/*"))

    def write():
        with new_folder(tmp_path / "out", kind) as draft:
            (draft / "a/data/deep").mkdir(parents=True)
            for name in ("a/config", "a/data/deep/1"):
                (draft / name).write_text("ours")

    write()
    write()
    (notes := tmp_path / "out/a/notes").touch()
    with pytest.raises(SbaError, match="is not ours"):
        write()
    notes.unlink()
    (tmp_path / "out/a/config").write_text("tuned")
    with pytest.raises(SbaError, match="is not ours"):
        write()


@pytest.mark.posix
@pytest.mark.parametrize("out", COMMANDS)
def test_an_output_is_no_looser_than_its_input(run, out):
    def access():
        return {path.stat().st_mode & 0o066 for path in (Path(out), *Path().glob(f"{out}/*"))}

    before = os.umask(0o022)
    try:
        for mode in (0o644, 0o640, 0o600):  # each output replaces a looser one
            Path(COMMANDS[out][2]).chmod(mode)
            run(out)
            assert access() == {mode & 0o066}
    finally:
        os.umask(before)


@pytest.mark.parametrize("out", COMMANDS)
def test_a_url_is_refused_by_name(run, out):
    assert f"s3://bucket/{out} is a URL" in run(out, f"s3://bucket/{out}", status=1).stderr
    assert sorted(os.listdir()) == ["pairs.csv", "texts.txt"]  # noqa: PTH208


def test_an_output_that_another_program_holds_is_named(run, monkeypatch):
    """Windows refuses to open it for writing, or to rename a file over it."""

    def held(*paths):
        (error := PermissionError(13, "Access is denied", str(paths[0]), None, "out")).winerror = 5
        raise error

    run("out.csv")
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", held)
        assert "such as Excel, has it open" in run("out.csv", status=1).stderr
    monkeypatch.setattr(os, "open", held)
    assert "Close it there" in run("out.csv", status=1).stderr
    assert not list(Path().glob("*.partial"))


@pytest.mark.posix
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
    assert [
        (r["text1"], r["text2"]) for r in csv.DictReader(io.StringIO(printed), dialect="excel-tab")
    ] == pairs
    assert '\t5" wide\t' in printed
    Path("back").write_text(printed)
    assert [pair[:2] for pair in read_pairs("back", labels="ignored")] == pairs


def test_a_line_break_is_printed_as_a_space():
    assert cell("Open Settings.\r\n\r\nThen\tsave.\x1b") == "Open Settings. Then save.\\u001b"
