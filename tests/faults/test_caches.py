"""The caches of compiled segmenters, of fetched models and of a teacher's vectors."""

import errno
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
import spacy_pkuseg

from sba_infer import SbaError
from sba_train import pkuseg
from sba_train.teacher import Teacher


@pytest.fixture
def fill(pkuseg_folder):
    """Code that defines `fill()`, which compiles a segmenter into the cache and opens it."""
    return (
        "from sba_train import pkuseg\n"
        f"folder = Path({str(pkuseg_folder)!r})\n"
        "source = pkuseg.Source('', folder / 'features.pkl', folder / 'weights.npz', ())\n"
        "fill = lambda: pkuseg.tables(pkuseg.compiled(source))\n"
    )


def cached(folder):
    return [path for path in (folder / "cache").rglob("[!.]*") if path.is_file()]


@pytest.mark.slow
@pytest.mark.parametrize("step", ["open .*partial", "os.rename"])
def test_two_processes_fill_the_segmenter_cache_at_once(child, fill, tmp_path, step):
    child(
        f"{fill}others = []\n"
        f"at({step!r}, lambda: others.append(in_fork(fill)))\n"
        "fill()\n"
        "assert others == [0]"
    )
    assert len(cached(tmp_path)) == 1


@pytest.mark.slow
def test_the_segmenter_cache_heals_after_a_kill_and_after_damage(child, fill, tmp_path):
    child(f"{fill}at('os.rename', kill)\nfill()", -signal.SIGKILL)
    child(f"{fill}fill()")
    (path,) = cached(tmp_path)
    whole = path.read_bytes()
    for damaged in (b"", whole[:-1] + bytes([whole[-1] ^ 1])):
        path.write_bytes(damaged)
        child(f"{fill}fill()")
        assert [each.read_bytes() for each in cached(tmp_path)] == [whole]


def test_a_download_that_is_cut_short_is_tried_again(pkuseg_folder, tmp_path, monkeypatch):
    def download(url, folder, digest):
        shutil.copytree(pkuseg_folder, Path(folder, "news"))
        Path(folder, "news.zip").touch()
        if faults:
            Path(folder, "news", "weights.npz").write_bytes(b"PK")
            raise faults.pop()

    faults = [OSError(errno.ENOSPC, "No space left on device")]
    monkeypatch.setenv("PKUSEG_HOME", str(tmp_path))
    monkeypatch.setattr(spacy_pkuseg, "download_model", download)
    with pytest.raises(SbaError, match="No space left"):
        pkuseg.find("news")
    assert pkuseg.find("news").sha256 == pkuseg.find(str(pkuseg_folder)).sha256
    assert (tmp_path / "news.zip").exists()


@pytest.mark.parametrize("damage", [lambda data: data[:5000], lambda data: b"?" * len(data)])
def test_a_damaged_teacher_cache_heals(tmp_path, monkeypatch, damage):
    monkeypatch.setenv("SBA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(Teacher, "run", lambda _, texts: np.float16([[len(t), 1] for t in texts]))
    Teacher("any").encode(["a", "bb"])
    (path,) = cached(tmp_path)
    path.write_bytes(damage(path.read_bytes()))
    assert Teacher("any").encode(["a", "bb"]).tolist() == [[1, 1], [2, 1]]


@pytest.mark.slow
def test_a_full_disk_under_the_teacher_cache_is_one_line(child, tmp_path):
    (tmp_path / "texts.txt").write_text("".join(f"text number {n}\n" for n in range(50)))
    errors = child("disk_full_at(100)\nsba('train texts.txt --teacher any')", 1)
    assert ".sqlite could not be written" in errors.splitlines()[-1]
