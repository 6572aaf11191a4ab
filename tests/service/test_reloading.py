"""SIGHUP and --watch, and that all workers serve one version."""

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
from contextlib import closing
from itertools import groupby

import psutil
import pytest

import sba_infer
from tests import made_up
from tests.service.servers import HOST, sba_command, serving, suspended, until, workers_of

pytestmark = pytest.mark.slow

SEARCH = {"queries": ["a quick fox"], "top_k": 2, "min_score": -1}


class Versions:
    """Two models with an index each, and the place from which the server reads one of them."""

    def __init__(self, folder):
        self.folder, self.hits = folder, []
        self.model, self.index = folder / "live/model.sba", folder / "live/faq.index"
        for n in range(2):
            (stored := folder / str(n)).mkdir()
            path = made_up.random_bundle(stored / "model.sba", n, scale=4.0)
            index = sba_infer.Index(sba_infer.load(path))
            index.add(["quick foxes", "a lazy dog"], metadata=[f"{n}a", f"{n}b"])
            index.save(stored / "faq.index")
            self.hits.append([hit.as_json() for hit in index.search(SEARCH["queries"][0], 2)])
        self.publish(0)

    def publish(self, n):
        shutil.rmtree(self.folder / "live", ignore_errors=True)
        shutil.copytree(self.folder / str(n), self.folder / "live")

    def serving(self, workers, *options):
        return serving(self.model, "--index", self.index, "--workers", workers, *options)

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


def reload(server, cause=None):
    """What the server logs. By default, all its processes get SIGHUP, as from a terminal."""

    def outcomes():
        return re.findall("^(?:Reloaded|Warning: The reload).*\n", server.log, re.MULTILINE)

    earlier = len(outcomes())
    if cause:
        cause()
    else:
        for process in (*psutil.Process(server.process.pid).children(), server.process):
            process.send_signal(signal.SIGHUP)
    return until(lambda: outcomes()[earlier:])[0]


@pytest.mark.posix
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

    done, seens = threading.Event(), [[] for _ in range(4)]
    with versions.serving(workers) as server, ThreadPoolExecutor(len(seens)) as pool:
        before = server.workers()
        clients = [pool.submit(ask_until_done, seen) for seen in seens]
        try:
            until(lambda: all_get(0))
            for n in (1, 0):
                versions.publish(n)
                assert reload(server) == "Reloaded model.sba and faq.index\n"
                until(lambda n=n: all_get(n))
        finally:
            done.set()
        for client in clients:
            client.result()
        assert server.workers() == before
    for seen in seens:
        assert [n for n, _ in groupby(seen)] == [0, 1, 0]


@pytest.mark.posix
def test_files_that_are_overwritten_or_damaged_change_nothing_until_a_reload_succeeds(versions):
    def refused(cause):
        outcome = reload(server)
        assert outcome.startswith("Warning: The reload failed")
        assert cause in outcome
        assert versions.served(server) == {0}

    prelude = f"import os; os.chdir({str(versions.model.parent)!r})"
    with serving("model.sba", "--index=faq.index", "--checks=number", prelude=prelude) as server:
        shutil.copytree(versions.folder / "1/model.sba", versions.model, dirs_exist_ok=True)  # cp
        assert versions.served(server) == {0}
        refused(f"{versions.index} was made with another model")
        for file in (*versions.model.iterdir(), *versions.index.iterdir()):
            file.write_bytes(b"")
        assert versions.served(server) == {0}
        versions.model.parent.rename(versions.folder / "old")  # relative paths do not follow it
        refused(f"{versions.model} does not exist")
        versions.publish(1)
        assert reload(server).startswith("Reloaded")
        assert versions.served(server) == {1}
        assert server.get("/info")["checks"] == ["number"]


def test_watch_reloads_when_the_files_change(versions):
    def index_again():
        index = sba_infer.Index.load(versions.index, sba_infer.load(versions.model))
        index.add("a slow fox")
        index.save(versions.index)

    with versions.serving(1, "--watch", "--checks=none") as server:
        assert reload(server, index_again) == "Reloaded model.sba and faq.index\n"
        assert [server.get("/info")[key] for key in ("index_size", "checks")] == [3, []]
        assert "failed" in reload(server, (versions.index / "vectors.npy").unlink)
        versions.publish(1)
        until(lambda: server.get("/info")["index_size"] == 2)
        assert versions.served(server) == {1}


@pytest.mark.posix
def test_after_a_worker_is_replaced_all_serve_one_version(versions):
    with versions.serving(2) as server:
        versions.publish(1)
        assert reload(server, server.workers()[0].kill).startswith("Reloaded")
        assert versions.served(server) == {1}

        shutil.rmtree(versions.model)
        assert "does not exist" in reload(server, server.workers()[0].kill)
        assert "A worker cannot start" in server.log
        assert versions.of(server.post("/search", **SEARCH)) == 1
        versions.publish(0)
        assert reload(server).startswith("Reloaded")
        assert versions.served(server) == {0}

        shutil.rmtree(versions.model)  # with no worker left that can serve, it stops
        for worker in server.workers():
            worker.kill()
        assert server.process.wait(60) == 1


@pytest.mark.posix
def test_a_worker_is_replaced_after_the_log_and_the_current_folder_have_gone(versions):
    options = "--index=~/0/faq.index", "--workers=2", "--port=0"
    command = sba_command("serve", "~/0/model.sba", *options)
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
    with serving("base-2") as server:
        sizes = []
        for _ in range(6):
            reload(server)
            sizes.append(psutil.Process(server.process.pid).memory_info().rss)
    assert sizes[-1] - sizes[1] < 45e6
