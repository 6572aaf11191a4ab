"""Output appears whole or not at all, whichever step a fault strikes."""

import errno
import os
import shutil
import signal
import time
from itertools import count

import pytest

import sba_infer
from sba_infer import SbaError, storage

WRITERS = {
    "file": "with storage.new_file(Path('out')) as file: file.write(b'new')",
    "folder": "with storage.new_folder(Path('out')) as draft:\n"
    "    for name in 'ab': (draft / name).write_text('new')",
}
WRITERS["two steps"] = f"storage.writing._exchange = lambda *_: False\n{WRITERS['folder']}"


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def content(path):
    return path.read_text() if path.is_file() else "".join((path / n).read_text() for n in "ab")


def put_earlier(folder, kind):
    shutil.rmtree(folder)
    folder.mkdir()
    for name in ("out",) if kind == "file" else ("out/a", "out/b"):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("old")


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["kill", "ctrl_c"])
@pytest.mark.parametrize("kind", WRITERS)
def test_a_fault_at_any_step_leaves_the_earlier_output_or_the_new(run_in, tmp_path, kind, fault):
    seen = set()
    for step in count(1):
        put_earlier(tmp_path, kind)
        status, _ = run_in(tmp_path, f"at('', {fault}, {step})\n{WRITERS[kind]}")
        if status == 0:
            break
        out = tmp_path / "out"
        if (kind, fault) == ("two steps", "kill") and not out.exists():
            (out,) = tmp_path.glob("out.previous-*")
        seen.add(content(out))
    assert seen == ({"old", "new"} if kind == "file" else {"oldold", "newnew"})
    assert names(tmp_path) == ["out"]


@pytest.mark.slow
@pytest.mark.parametrize("kind", WRITERS)
def test_a_second_writer_at_any_step_harms_neither(child, tmp_path, kind):
    for step in count(1):
        shutil.rmtree(tmp_path)
        tmp_path.mkdir()
        if kind == "two steps":
            put_earlier(tmp_path, kind)
        other = WRITERS["file"].replace("out", "other") if kind == "two steps" else WRITERS[kind]
        errors = child(
            "import sys\n"
            f"at('', lambda: print(in_fork(lambda: exec({other!r})), file=sys.stderr), {step})\n"
            + WRITERS[kind]
        )
        assert content(tmp_path / "out") in ("new", "newnew")
        assert set(names(tmp_path)) <= {"out", "other"}
        if not errors:
            break
        assert errors == "0\n"
    assert step > 4


def test_a_killed_writers_draft_is_removed_once_it_is_a_day_old(child, tmp_path):
    (tmp_path / ".out.0123abcd.partial").write_text("another program's")
    for kind in ("file", "folder"):
        child(f"at('os.rename', kill)\n{WRITERS[kind]}", -signal.SIGKILL)
    assert len(list(tmp_path.glob(".out.sba-*.partial"))) == 2
    for path in tmp_path.iterdir():
        os.utime(path, (0, time.time() - 25 * 3600))
    child(WRITERS["folder"])
    assert names(tmp_path) == [".out.0123abcd.partial", "out"]


def test_a_full_disk_that_shows_only_on_flushing_is_named(tmp_path, monkeypatch):
    def fsync(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    put_earlier(tmp_path, "file")
    monkeypatch.setattr(os, "fsync", fsync)
    message = "out could not be written: No space left on device"
    with pytest.raises(SbaError, match=message) as caught, storage.new_file(tmp_path / "out"):
        pass
    assert caught.value.errno == errno.ENOSPC
    assert (names(tmp_path), content(tmp_path / "out")) == (["out"], "old")


def test_a_missing_input_is_not_blamed_on_the_output(tmp_path):
    with pytest.raises(FileNotFoundError, match="input"), storage.new_file(tmp_path / "out"):
        (tmp_path / "input").read_text()


def test_the_longest_name_can_be_written(tmp_path):
    with storage.new_folder(path := tmp_path / ("模" * 85)):
        pass
    assert names(tmp_path) == [path.name]


def test_a_bundle_that_a_crash_set_aside_is_pointed_to(tmp_path):
    (tmp_path / "model.sba.previous-0123abcd").mkdir()
    with pytest.raises(SbaError, match=r"rename .*model\.sba\.previous-0123abcd"):
        sba_infer.load(tmp_path / "model.sba")
