import json
import shutil
import signal
from hashlib import sha256
from itertools import count

import pytest

import sba_infer
from sba_export.writing import OUTPUT
from sba_infer import SbaError
from sba_infer.backends.cuda import engines
from sba_infer.storage import with_checksum
from tests import made_up

pytestmark = pytest.mark.slow

KILLED = -signal.SIGKILL
BUILD = "use_gpu_double()\nsba('build model.sba --precision fp32 --max-tokens 4 --max-batch {}')"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    made_up.unchecked_bundle(folder / "model.sba", made_up.untrained(hidden=8))
    made_up.untrained(seed=1, hidden=8).save(folder / "model.pt")
    return folder


@pytest.fixture
def earlier(small, tmp_path):
    return shutil.copytree(small, tmp_path, dirs_exist_ok=True) / "model.sba"


def test_export_leaves_the_earlier_bundle_whatever_the_fault(child, earlier, tmp_path):
    before, fingerprint = contents(earlier), sba_infer.load(earlier).fingerprint
    for fault, status, message in [
        ("disk_full_at(1000)", 1, "Error: model.sba could not be written: File too large"),
        ("at('open .*partial/model.onnx', ctrl_c)", 1, "Aborted!"),
        ("at('open .*partial/vocabulary.json', kill)", KILLED, ""),
        ("at('os.rename .*partial', kill)", KILLED, ""),
    ]:
        errors = child(f"{fault}\nsba('export model.pt')", status)
        assert errors.strip().splitlines()[-1].startswith(message)
        assert contents(earlier) == before
        assert bool(list(tmp_path.glob("*.partial"))) == (status == KILLED)
    child("sba('export model.pt')")
    assert sba_infer.load(earlier).fingerprint != fingerprint
    assert sorted(path.name for path in tmp_path.glob("[!.]*")) == ["model.pt", "model.sba"]


def test_a_damaged_bundle_is_still_ours_to_replace(earlier):
    (earlier / "config.json").write_text("{")
    assert OUTPUT.is_ours(earlier)
    (earlier / "notes.txt").touch()
    assert not OUTPUT.is_ours(earlier)


def test_building_leaves_the_earlier_engine_whatever_the_fault(child, earlier):
    child(BUILD.format(2))
    (path,) = engines.records(earlier / "engines")
    before = [each.read_bytes() for each in (path, path.with_suffix(".json"))]
    for fault, status, message in [
        ("disk_full_at(10)", 1, "could not be written: File too large"),
        ("at('open .*engines/.fp32', lambda: disk_full_at(1000))", 1, ".engine could not be"),
        ("at('os.rename .*engines/.fp32', ctrl_c)", 1, "Aborted!"),
        ("at('os.rename .*engines/.fp32', kill, 2)", KILLED, ""),
    ]:
        assert message in child(f"{fault}\n{BUILD.format(3)}", status).splitlines()[-1]
        assert [each.read_bytes() for each in (path, path.with_suffix(".json"))] == before
    child(BUILD.format(3))
    assert [record.max_batch for record in engines.records(path.parent).values()] == [3]
    assert sorted(each.suffix for each in path.parent.glob("[!.]*")) == [
        ".engine",
        ".json",
    ]


def test_a_kill_at_any_step_of_saving_leaves_an_engine_that_matches_its_record(run_in, tmp_path):
    save = """
        from hashlib import sha256
        from sba_infer.backends.cuda import engines
        engine = {!r}
        record = engines.Record("g", "fp32", "tensorrt", "s", [], 1, 1, sha256(engine).hexdigest())
        at('', kill, {})
        engines.save(Path("engines"), record, engine)
    """
    folder, seen = tmp_path / "engines", set()
    for step in count(1):
        assert run_in(tmp_path, save.format(b"old", 0))[0] == 0
        assert len(list(folder.glob("[!.]*"))) == 2
        status, _ = run_in(tmp_path, save.format(b"new", step))
        found = {path.read_bytes(): record for path, record in engines.records(folder).items()}
        assert all(r.sha256 == sha256(e).hexdigest() for e, r in found.items())
        seen.add(frozenset(found))
        if status == 0:
            break
    assert seen == set(map(frozenset, [{b"old"}, {b"old", b"new"}, {b"new"}]))


def test_a_bad_engine_or_record_is_refused_by_name(child, earlier, double):
    child(BUILD.format(2))
    (engine,) = engines.records(earlier / "engines")
    record = engine.with_suffix(".json")
    stored = json.loads(record.read_bytes())
    for path, data, message in [
        (engine, engine.read_bytes()[:-1], "is damaged"),
        (record, record.read_bytes()[:-9], "is damaged"),
        (record, json.dumps(stored | {"max_batch": 3}).encode(), "is damaged"),
        (record, json.dumps(stored | {"precision": "fp33"}).encode(), "is damaged"),
        (record, with_checksum(stored | {"max_batch": 2.5}), "is damaged"),
        (record, with_checksum(stored | {"format_version": 2}), "has format version 2"),
    ]:
        whole = path.read_bytes()
        path.write_bytes(data)
        with pytest.raises(SbaError, match=f"{path.name} {message}.*Run: sba-build"):
            sba_infer.load(earlier, "tensorrt", "fp32")
        path.write_bytes(whole)
    sba_infer.load(earlier, "tensorrt", "fp32").close()
