"""Finding, fetching and caching pkuseg's models."""

import os
import pickle
import shutil

import pytest

from sba_infer import SbaError
from sba_train import pkuseg
from sba_train.pkuseg import fetching
from tests import made_up


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SBA_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "cache").mkdir()
    # The package's own dictionary has 390,000 words, which take seconds to compile.
    (tmp_path / "dicts").mkdir()
    (tmp_path / "dicts" / "default.pkl").write_bytes(pickle.dumps("电动车\n在线"))
    monkeypatch.setattr("spacy_pkuseg.__path__", [str(tmp_path)])
    return tmp_path / "cache"


@pytest.mark.slow
def test_offline_the_error_says_how_to_supply_the_default_model(cache, monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(cache))
    with pytest.raises(SbaError) as caught:
        pkuseg.find("default")
    for remedy in ("pip download", "pkuseg==0.0.25", str(cache), "--segmenter"):
        assert remedy in str(caught.value)


def test_a_supplied_wheel_is_checked_by_hash(cache):
    (cache / fetching.WHEEL).write_bytes(b"another wheel")
    with pytest.raises(SbaError, match="sha256"):
        pkuseg.find("default")


def test_a_model_is_compiled_once_unless_the_cache_is_damaged(cache, pkuseg_folder):
    source = pkuseg.find(str(pkuseg_folder))
    path = pkuseg.compiled(source)
    whole, inode = path.read_bytes(), path.stat().st_ino
    assert pkuseg.compiled(source).stat().st_ino == inode
    path.write_bytes(whole[:-1])
    assert pkuseg.compiled(source).read_bytes() == whole


def test_a_model_is_found_again_by_hash_wherever_it_lies(cache, pkuseg_folder, tmp_path):
    first = shutil.copytree(pkuseg_folder, tmp_path / "first")
    record = pkuseg.find(str(first)).record()
    moved = first.rename(tmp_path / "moved")
    with pytest.raises(SbaError, match="--segmenter FOLDER"):
        pkuseg.compiled_again(record)
    with pytest.raises(SbaError, match="hash differs"):
        pkuseg.compiled_again(record, str(made_up.pkuseg_model(tmp_path / "other", seed=1)))
    assert pkuseg.compiled_again(record, str(moved)) == pkuseg.compiled_again(record)


def test_a_pickle_that_would_run_code_is_refused(cache, pkuseg_folder, tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    folder = shutil.copytree(pkuseg_folder, tmp_path / "model")
    (folder / "features.pkl").write_bytes(pickle.dumps(MakesAFolder()))
    with pytest.raises(SbaError, match="only plain data"):
        pkuseg.compiled(pkuseg.find(str(folder)))
    assert not (tmp_path / "ran").exists()


def test_a_feature_that_the_decoder_would_miss_is_refused(cache, tmp_path):
    folder = made_up.pkuseg_model(tmp_path / "model", extra_features=["ww.l.**noWord***noWord"])
    with pytest.raises(SbaError, match="names no word"):
        pkuseg.compiled(pkuseg.find(str(folder)))


def test_a_folder_without_a_model_is_refused(tmp_path):
    with pytest.raises(SbaError, match=r"weights\.npz"):
        pkuseg.find(str(tmp_path))
