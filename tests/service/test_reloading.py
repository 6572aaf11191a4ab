"""SIGHUP, and that all workers serve one version."""

import fcntl
import http.client
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import groupby
from pathlib import Path

import psutil
import pytest

import sba_export
import sba_infer
from sba_infer.service import ServiceOptions
from tests import made_up
from tests.service.servers import HOST, sba_command, serving, until, workers_of

reloading = pytest.importorskip(
    "sba_infer.service.reloading", reason="the serve extra is not installed"
)
pytestmark = pytest.mark.slow

SEARCH = {"queries": ["a quick fox"], "top_k": 2, "min_score": -1}


class Versions:
    """Two models with an index each, and the place from which the server reads one of them."""

    def __init__(self, folder):
        self.folder, self.hits = folder, []
        self.model, self.index = folder / "live/model.sba", folder / "live/faq.index"
        for n in range(2):
            (stored := folder / str(n)).mkdir()
            path = made_up.unchecked_bundle(stored / "model.sba", made_up.untrained(n, scale=4.0))
            index = sba_infer.Index(sba_infer.load(path))
            index.add(["quick foxes", "a lazy dog"], metadata=[f"{n}a", f"{n}b"])
            index.save(stored / "faq.index")
            self.hits.append([hit._asdict() for hit in index.search(SEARCH["queries"][0], 2)])
        self.publish(0)

    def publish(self, n):
        shutil.rmtree(self.folder / "live", ignore_errors=True)
        shutil.copytree(self.folder / str(n), self.folder / "live")

    def serving(self, workers):
        return serving(self.model, "--index", self.index, "--workers", workers)

    def of(self, answer):
        """One model's score against the other's index would be in neither."""
        return self.hits.index(answer["results"][0]["hits"])

    def served(self, server):
        """Each worker's version. The others are suspended, so that it is the one to answer."""
        workers, found = server.workers() or [None], set()
        for worker in workers:
            with suspended(*(other for other in workers if other != worker)):
                found.add(self.of(server.post("/search", **SEARCH)))
        return found


@pytest.fixture
def versions(tmp_path):
    return Versions(tmp_path)


@contextmanager
def suspended(*processes):
    for process in processes:
        process.suspend()
        until(lambda process=process: process.status() == psutil.STATUS_STOPPED)
    try:
        yield
    finally:
        for process in processes:
            process.resume()


def reload(server, meanwhile=lambda: None):
    """Sends SIGHUP to all the server's processes, as a terminal does. Returns what it logs."""

    def outcomes():
        return re.findall("^(?:Reloaded|Warning: The reload).*\n", server.log, re.MULTILINE)

    earlier = len(outcomes())
    for process in (*psutil.Process(server.process.pid).children(), server.process):
        process.send_signal(signal.SIGHUP)
    meanwhile()
    return until(lambda: outcomes()[earlier:])[0]


def replace_a_worker(server):
    (dead := server.workers()[0]).kill()
    until_replaced(server, dead)


def until_replaced(server, dead):
    until(lambda: f"Worker {dead.pid} ended" in server.log and len(server.workers()) == 2)


@pytest.mark.parametrize("workers", [1, 2])
def test_reloads_under_load_fail_no_request_and_mix_no_versions(versions, workers):
    def ask_until_done(seen):
        # It never retries, so a connection that the server drops is a failure.
        with closing(http.client.HTTPConnection(HOST, server.port, timeout=60)) as connection:
            while not done.is_set():
                connection.request("POST", "/search", json.dumps(SEARCH), server.headers)
                seen.append(versions.of(json.load(connection.getresponse())))

    def all_get(n):
        return all(seen[-1:] == [n] for seen in seens) or any(c.done() for c in clients)

    done, seens = threading.Event(), [[] for _ in range(6)]
    with versions.serving(workers) as server, ThreadPoolExecutor(len(seens)) as pool:
        before = server.workers()
        clients = [pool.submit(ask_until_done, seen) for seen in seens]
        try:
            until(lambda: all_get(0))
            for n in (1, 0, 1):
                versions.publish(n)
                assert reload(server) == "Reloaded model.sba and faq.index\n"
                until(lambda n=n: all_get(n))
        finally:
            done.set()
        for client in clients:
            client.result()
        assert server.workers() == before
    for seen in seens:
        assert [n for n, _ in groupby(seen)] == [0, 1, 0, 1]


@pytest.mark.parametrize("workers", [1, 2])
def test_a_reload_that_fails_names_the_cause_and_changes_nothing(versions, workers):
    def refused(cause):
        outcome = reload(server)
        assert outcome.startswith("Warning: The reload failed")
        assert cause in outcome
        assert versions.served(server) == {0}

    with versions.serving(workers) as server:
        versions.publish(1)
        shutil.copytree(versions.folder / "0/faq.index", versions.index, dirs_exist_ok=True)
        refused(f"{versions.index} was made with another model")
        versions.publish(1)
        (versions.index / "vectors.npy").write_bytes(b"")
        refused(f"{versions.index / 'vectors.npy'} is damaged")
        shutil.rmtree(versions.model)
        refused(f"{versions.model} does not exist")
        versions.publish(1)
        assert reload(server).startswith("Reloaded")
        assert versions.served(server) == {1}


def test_a_replaced_worker_serves_what_the_rest_do_whatever_is_on_disk(versions):
    with versions.serving(2) as server:
        shutil.copytree(versions.folder / "1", versions.folder / "live", dirs_exist_ok=True)
        replace_a_worker(server)
        assert versions.served(server) == {0}

        assert reload(server).startswith("Reloaded")
        shutil.rmtree(versions.folder / "live")
        replace_a_worker(server)
        assert versions.served(server) == {1}
        assert server.get("/info")["model"] == "model.sba"

        temporary = Path(psutil.Process(server.process.pid).environ()["TMPDIR"])
        assert len(list(temporary.rglob("vectors.npy"))) == 1
        folder = os.open(next(temporary.glob("sba-*")), os.O_RDONLY)
        with pytest.raises(BlockingIOError):  # as systemd-tmpfiles asks, before it cleans a folder
            fcntl.flock(folder, fcntl.LOCK_SH | fcntl.LOCK_NB)
        os.close(folder)
        server.process.terminate()
        assert server.process.wait(60) == 0
        assert not list(temporary.glob("sba-*"))


def test_relative_paths_do_not_follow_a_folder_that_is_moved_away(versions):
    prelude = f"import os; os.chdir({str(versions.model.parent)!r})"
    with serving("model.sba", "--index", "faq.index", prelude=prelude) as server:
        versions.model.parent.rename(versions.folder / "old")
        versions.publish(1)
        assert reload(server).startswith("Reloaded")
        assert versions.served(server) == {1}


def test_a_worker_is_replaced_after_the_log_and_the_current_folder_have_gone(versions):
    options = "--index=~/0/faq.index", "--workers=2", "--port=0"
    command = sba_command("serve", "model.sba", *options)
    environment = os.environ | {"HOME": str(versions.folder), "PYTHONUNBUFFERED": ""}
    place = {"cwd": versions.model.parent, "env": environment}
    with psutil.Popen(command, stderr=subprocess.PIPE, text=True, **place) as process:
        try:
            port = int(process.stderr.readline().rpartition(":")[2])
            process.stderr.close()
            shutil.rmtree(versions.model.parent)
            for worker in (dead := workers_of(process)):
                worker.kill()
            until(lambda: not any(worker.is_running() for worker in dead))
            with closing(http.client.HTTPConnection(HOST, port, timeout=60)) as connection:
                connection.request("POST", "/search", json.dumps(SEARCH))
                assert versions.of(json.load(connection.getresponse())) == 0
        finally:
            process.terminate()
    assert process.returncode == 0


@pytest.mark.skipif(sys.platform != "linux", reason="it is about glibc's allocator")
def test_memory_does_not_grow_with_the_reloads():
    with serving("base-1") as server:
        sizes = []
        for _ in range(12):
            reload(server)
            sizes.append(psutil.Process(server.process.pid).memory_info().rss)
    assert sizes[-1] - sizes[1] < 45e6


def test_no_worker_switches_if_another_dies_during_the_reload(versions):
    def kill_it_once_the_copy_is_made():
        until(lambda: len(list(temporary.rglob("vectors.npy"))) == 2)
        stuck.kill()

    with versions.serving(2) as server:
        temporary = Path(psutil.Process(server.process.pid).environ()["TMPDIR"])
        (stuck := server.workers()[1]).suspend()
        versions.publish(1)
        assert f"Worker {stuck.pid} ended" in reload(server, kill_it_once_the_copy_is_made)
        until_replaced(server, stuck)
        assert versions.served(server) == {0}


def test_a_snapshot_has_the_tensorrt_engine(double, own_bundle, tmp_path, monkeypatch):
    monkeypatch.setattr(sba_export.building, "_check", lambda *_: None)  # it has its own tests
    sba_export.build(own_bundle, precision="fp32")
    source = reloading.Source(own_bundle, "tensorrt", "fp32", 1, 0, None, ServiceOptions())
    snapshot = source.snapshot(tmp_path / "snapshot")
    shutil.rmtree(own_bundle)
    # Nothing is closed here: the fixture checks that dropping a deployment frees the GPU.
    assert snapshot.load().model.score("a refund", "a refund") == pytest.approx(1)
