"""Starting, stopping, and several workers."""

import json
import re
import signal
import socket
import subprocess
from contextlib import ExitStack

import psutil
import pytest

import sba_infer
from tests import made_up
from tests.service.servers import HOST, KEY, read_reply, sba_command, serving, suspended, until

pytest.importorskip("sba_infer.service.server", reason="the serve extra is not installed")
pytestmark = pytest.mark.slow

SCORED = 'sba_requests_total{route="/score",status="200"}'


@pytest.mark.posix
@pytest.mark.parametrize(("workers", "stop"), [(2, signal.SIGTERM), (1, signal.SIGINT)])
def test_a_signal_finishes_the_accepted_requests(bundle, library, texts, workers, stop):
    body = json.dumps({"pairs": [[text, "refund"] for text in texts[:200]]}).encode()
    with serving(bundle, "--workers", workers) as server, ExitStack() as stack:
        children = server.workers()
        connections = [stack.enter_context(server.begin("/score", len(body))) for _ in range(8)]
        for connection in connections[:4]:
            connection.sendall(body)
        server.process.send_signal(stop)
        until(lambda: not server.is_listening())
        for connection in connections[4:]:
            connection.sendall(body)
        for connection in connections:
            scores = [result["score"] for result in read_reply(connection).body["results"]]
            assert scores == library.score(texts[:200], "refund").tolist()
        assert server.process.wait(60) == 0
        assert not any(child.is_running() for child in children)
        assert server.log == f"Serving model.sba at {server.url}\n"


@pytest.mark.posix
@pytest.mark.parametrize(
    ("workers", "event", "about"),
    [
        (1, "import", "orjson"),
        (1, "open", "uvicorn/lifespan"),
        (2, "tempfile.mkdtemp", "sba-serve"),
    ],
)
def test_sigterm_during_the_start_ends_it_quietly(bundle, index, tmp_path, workers, event, about):
    prelude = f"""
import signal, sys
def interrupt(event, arguments):
    if event == {event!r} and {about!r} in str(arguments[0]):
        signal.raise_signal(signal.SIGTERM)
sys.addaudithook(interrupt)
"""
    index.save(folder := tmp_path / "index")
    options = "--port", 0, "--workers", workers, "--index", folder
    command = sba_command("serve", bundle, *options, prelude=prelude)
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    assert re.fullmatch("(Serving .*\n)?", done.stderr)


@pytest.mark.posix
def test_without_a_temporary_folder_one_worker_serves_and_several_say_what_to_mount(bundle):
    prelude = "import tempfile; tempfile.tempdir = '/dev/null'"
    with serving(bundle, prelude=prelude) as server:
        server.post("/score", pairs=[["a", "b"]])
        assert server.metric(SCORED) == 1
    command = sba_command("serve", bundle, "--port=0", "--workers=2", prelude=prelude)
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1
    assert "Mount one at /tmp" in line


@pytest.mark.posix
def test_workers_share_threads_and_metrics_and_are_replaced():
    with serving("base-1", "--workers=2", "--threads=5", "--api-key", KEY) as server:
        assert server.ask("GET", "/info").status == 401
        server.headers["authorization"] = f"Bearer {KEY}"
        assert [server.get("/info")[name] for name in ("workers", "threads")] == [2, 2]
        assert "without --index" in server.ask("POST", "/search", {}).body["error"]["message"]

        first, second = server.workers()
        for resting, count in ((first, 3), (second, 6)):
            with suspended(resting):  # so that the other answers
                for _ in range(3):
                    server.post("/score", pairs=[["a", "b"]])
                assert server.metric(SCORED) == count

        first.kill()
        until(lambda: f"Worker {first.pid} ended" in server.log)
        (starting,) = until(lambda: set(server.workers()) - {first, second})
        starting.kill()
        until(lambda: f"Worker {starting.pid} ended" in server.log)
        with suspended(second):
            assert server.metric(SCORED) == 6

        server.process.kill()  # its workers must not stay behind
        until(lambda: not server.is_listening())


def test_memory_is_flat_over_many_long_distinct_texts(server):
    def send(numbers):
        for n in numbers:
            server.post("/v1/embeddings", input=[f"{n}x{i}" + "y" * 12_000 for i in range(100)])
        return psutil.Process(server.process.pid).memory_info().rss

    warm = send(range(8))
    assert send(range(8, 28)) - warm < 12e6  # they were 24 MB


def test_a_mistake_is_one_line(sba, bundle, monkeypatch):
    def complaint(*arguments):
        (line,) = sba("serve", *arguments, status=1).stderr.splitlines()
        return line

    with socket.create_server((HOST, 0)) as taken:
        port = ("--port", taken.getsockname()[1])
        assert "the port is in use" in complaint(bundle, *port)
        assert "nowhere.sba" in complaint("nowhere.sba", *port)
        assert "API key" in complaint(bundle, *port, "--api-key", "two words")
        assert "nowhere" in complaint(bundle, "--port", 0, "--index", "nowhere")
        assert "needs --index" in complaint(bundle, *port, "--min-score", 0.5)
        for floor in (80, "nan"):
            assert "from -1 to 1" in complaint(bundle, *port, "--index=x", "--min-score", floor)
        assert "needs --index" in complaint(bundle, *port, "--log", "queries.jsonl")
        assert "takes a name" in complaint(bundle, *port, "--allow-host", "https://faq.test")
        monkeypatch.setenv("SBA_API_KEY", "")
        assert "API key" in complaint(bundle, *port)


@pytest.mark.posix
def test_workers_that_cannot_start_end_in_one_line(bundle, tmp_path):
    other = sba_infer.load(made_up.random_bundle(tmp_path / "other.sba"))
    sba_infer.Index(other).save(tmp_path / "index")
    command = sba_command("serve", bundle, "--port=0", "--workers=2", "--index", tmp_path / "index")
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1
    assert "another model" in line
