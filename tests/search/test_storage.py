import hashlib
import json
import os
import pickle
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from sba_infer import Index, SbaError, load, storage
from sba_infer.search import folder
from sba_infer.storage import with_checksum

FILES = ("index.json", "vectors.npy", "entries.jsonl")


@pytest.fixture
def saved(index, tmp_path):
    index.save(tmp_path / "faq")
    return tmp_path / "faq"


def contents(index):
    return index.search("refund", 1000)


def test_a_loaded_index_equals_the_saved_one(index, model, tmp_path):
    odd = ['a"\n\u2028\\', "\ud800 退款", "", "1"]
    index.add(odd, ["1", "\udcff", 2**100, -1], [{"\ud800": [1.5, None]}, "x", 0, False])
    index.add(["replaced"], [5])
    index.remove(6)
    index.save(str(tmp_path / "faq"))
    loaded = Index.load(str(tmp_path / "faq"), model)
    assert (len(loaded), repr(contents(loaded))) == (43, repr(contents(index)))
    loaded.remove(2**100)
    loaded.save(tmp_path / "faq")
    assert len(Index.load(tmp_path / "faq", model)) == 42


def test_a_folder_written_from_the_description_of_version_1_is_read(model, tmp_path):
    np.save(tmp_path / "vectors.npy", model.encode(["refund", "退款"]))
    (tmp_path / "entries.jsonl").write_text(
        '{"id": 4, "text": "refund", "metadata": {"answer": "Yes."}}\n'
        '{"id": "b", "text": "退款", "metadata": null}\n',
        encoding="utf-8",
    )
    files = {name: (tmp_path / name).read_bytes() for name in FILES[1:]}
    manifest = {
        "format": "sba-index",
        "format_version": 1,
        "fingerprint": model.fingerprint,
        "next_id": 9,
        "files": {
            name: {"bytes": len(data), "sha256": hashlib.sha256(data).hexdigest()}
            for name, data in files.items()
        },
    }
    canonical = json.dumps(manifest, sort_keys=True, separators=(",", ":")).encode()
    manifest["checksum"] = hashlib.sha256(canonical).hexdigest()
    (tmp_path / "index.json").write_text(json.dumps(manifest))
    index = Index.load(tmp_path, model)
    assert index.search(["refund", "退款"], 1) == [
        [(4, "refund", 1.0, {"answer": "Yes."}, None, False, 1.0)],
        [("b", "退款", 1.0, None, None, False, 1.0)],
    ]
    assert (index.add("new"), index.min_score) == ([9], model.threshold)


def test_another_models_index_is_refused_with_the_way_to_rebuild_it(saved, other_model):
    with pytest.raises(SbaError, match=r"another model.*sba index .* --data FILE --out .*faq"):
        Index.load(saved, other_model)


@pytest.mark.slow
@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("damage", ["cut", "emptied", "altered", "removed"])
def test_a_damaged_file_is_refused_by_name_and_can_be_built_again(
    index, saved, model, name, damage
):
    data = (saved / name).read_bytes()
    if damage == "removed":
        (saved / name).unlink()
    elif damage == "altered":
        (saved / name).write_bytes(data.replace(b"40", b"41", 1).replace(b"39", b"38", 1))
    else:
        (saved / name).write_bytes(data[: len(data) // 2 * (damage == "cut")])
    with pytest.raises(SbaError, match=name):
        Index.load(saved, model)
    if (damage, name) != ("removed", "index.json"):
        index.save(saved)
        assert len(Index.load(saved, model)) == 40


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 3}, "version 3, which is newer"),
        ({"format": "other"}, "another program's"),
        ({"next_id": 39}, "next_id"),
        ({"min_score": 7}, "min_score"),
        ({"files": []}, "index.json is damaged"),
    ],
)
def test_a_manifest_that_makes_no_sense_is_refused(saved, model, change, message):
    manifest = json.loads((saved / "index.json").read_text("utf-8"))
    (saved / "index.json").write_bytes(with_checksum(manifest | change))
    with pytest.raises(SbaError, match=message):
        Index.load(saved, model)


def test_only_an_earlier_index_is_replaced(index, saved, tmp_path):
    (tmp_path / "site").mkdir()
    for path in (saved / "notes.txt", tmp_path / "site" / "index.json", tmp_path / "file"):
        path.write_text("{}")
        with pytest.raises(SbaError, match="will not be replaced"):
            index.save(path if path.name == "file" else path.parent)
        assert path.read_text("utf-8") == "{}"


def test_a_loaded_index_outlives_its_files_and_can_be_saved_over_them(saved, model, tmp_path):
    loaded = Index.load(saved, model)
    before = contents(loaded)
    shutil.copytree(saved, tmp_path / "backup")
    for name in FILES:
        with (saved / name).open("r+b") as file:  # in place, as cp writes
            file.write(bytes((saved / name).stat().st_size))
    assert contents(loaded) == before
    shutil.copytree(tmp_path / "backup", saved, dirs_exist_ok=True)
    loaded.add("new")
    loaded.save(saved)
    assert len(Index.load(saved, model)) == 41


def test_a_save_that_would_erase_another_copys_entries_is_refused(saved, model, tmp_path):
    first, second = Index.load(saved, model), Index.load(saved, model)
    assert first.add("mine") == second.add("yours")
    first.save(saved)
    for stale in (second, pickle.loads(pickle.dumps(second))):
        with pytest.raises(SbaError, match=r"has changed since.*Load it again"):
            stale.save(saved / ".." / saved.name)
    assert Index.load(saved, model).get(40).text == "mine"
    second.save(tmp_path / "other")
    first.add("more")
    first.save(saved)
    assert sorted(path.name for path in saved.iterdir()) == sorted(FILES)


def test_of_copies_that_save_at_the_same_moment_one_succeeds(saved, model):
    together = threading.Barrier(3)

    def save(text):
        index = Index.load(saved, model)
        index.add(text)
        index.min_score = 0.5
        together.wait()
        try:
            index.save(saved)
        except SbaError:
            return None
        return text

    with ThreadPoolExecutor(3) as pool:
        (winner,) = filter(None, pool.map(save, "abc"))
    assert Index.load(saved, model).get(40).text == winner


def test_a_load_that_a_save_overtakes_gives_the_new_index(index, saved, model, monkeypatch):
    read_entry = folder._entry

    def save_meanwhile(line):
        monkeypatch.setattr(folder, "_entry", read_entry)
        if len(index) == 40:
            index.add("new")
            index.save(saved)
        return read_entry(line)

    monkeypatch.setattr(folder, "_entry", save_meanwhile)
    assert len(Index.load(saved, model)) == 41


@pytest.mark.posix
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("fault", ["kill", "interrupt", "no room"])
def test_a_save_that_fails_leaves_the_earlier_index_whole(index, saved, model, fault):
    import resource

    before = contents(index)
    index.add("refund")
    if not (child := os.fork()):
        try:
            if fault == "no room":  # the system refuses the write, as it does on a full disk
                resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
            else:
                signal.signal(signal.SIGINT, signal.default_int_handler)
                number = signal.SIGKILL if fault == "kill" else signal.SIGINT
                storage.described = lambda _: signal.raise_signal(number)
            index.save(saved)
        except KeyboardInterrupt:
            os._exit(3)
        except OSError:
            os._exit(4)
        finally:
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status == {"kill": -9, "interrupt": 3, "no room": 4}[fault]
    assert contents(Index.load(saved, model)) == before
    if fault == "kill":
        index.save(saved)
    assert list(saved.parent.glob("[!.]*" if fault == "kill" else "*")) == [saved]


def test_an_index_holds_for_the_default_precision_too(saved, bundle, texts):
    hits = Index.load(saved, load(bundle)).search(texts[:40], min_score=1)
    assert all(number in [hit.id for hit in hits[number]] for number in range(40))
