"""Commands on real Ray nodes, which these tests start on loopback. Starting one takes seconds."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import psutil
import pytest

import sba_infer
from sba_bench.system.ray_nodes import kill, two_nodes
from sba_infer.texts import BLOCK

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(find_spec("ray") is None, reason="ray is not installed"),
    pytest.mark.skipif(sys.platform != "linux", reason="the tests read /proc"),
]

# A test run in the background hands down a SIGINT that is ignored.
SBA = """
import signal, sba_infer.cli
signal.signal(signal.SIGINT, signal.default_int_handler)
sba_infer.cli.main()
"""


@pytest.fixture(scope="module")
def nodes():
    with two_nodes() as nodes:
        yield nodes


@contextmanager
def started(*arguments, environment, stdout=subprocess.PIPE):
    command = [sys.executable, "-c", SBA, *map(str, arguments)]
    pipes = {"stdin": subprocess.PIPE, "stdout": stdout, "stderr": subprocess.PIPE}
    with psutil.Popen(command, env=environment, bufsize=0, process_group=0, **pipes) as process:
        try:
            yield process
        finally:
            kill(process)


def wait_for(condition):
    deadline = time.monotonic() + 180
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def with_a_model(parent):
    """The processes below `parent` that have mapped a copy of the bundle, and deleted it."""
    found = []
    for process in parent.children(recursive=True):
        with suppress(psutil.Error, OSError):
            maps = Path(f"/proc/{process.pid}/maps").read_text()
            if re.search(r"/sba-bundle-.*\(deleted\)", maps):
                found.append(process)
    return found


def lines_of(rows):
    return "".join(f"{number},订单 {number % 97}\n" for number in range(rows))


def said(errors):
    """Ray's core may add a line of its own, which starts with the time."""
    return [line for line in errors.decode().splitlines() if not line.startswith("[")]


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_one_output_needs_no_shared_disk(sba, own_bundle, nodes):
    first = "id,words\n" + lines_of(BLOCK) + "bad,row,here\n" + f"1,{'long ' * 200}\n"
    Path("2.jsonl").write_text(json.dumps({"id": 1, "words": "lone \ud800"}))
    encode = ("encode", own_bundle, "--data", "-", "2.jsonl", "--columns", "words", "--json")
    encode += ("--skip-bad-rows", "--out", "out.npy")
    local = sba(*encode, stdin=first)
    expected = Path("out.npy").read_bytes()
    Path("out.npy").unlink()

    environment = nodes.environment | {"RAY_ADDRESS": nodes.address}  # as `ray job submit` sets
    with started(*encode, "--ray", "auto", environment=environment) as run:
        wait_for(lambda: any(Path().glob(".out.npy*")))  # the command has read the bundle
        shutil.rmtree(own_bundle)
        out, err = run.communicate(first.encode(), timeout=180)
    assert (run.returncode, out.decode()) == (0, local.stdout), err
    assert Path("out.npy").read_bytes() == expected
    assert sorted(said(err)) == sorted(local.stderr.splitlines())
    for warning in (b"more than 128 tokens", b"skipped 1 bad row"):
        assert warning in err


def test_a_folder_is_finished_after_a_worker_and_the_command_are_killed(sba, bundle, nodes):
    Path("in").mkdir()
    Path("in/0.txt").write_text("Καλημέρα σε όλους\n")
    for number in (1, 2, 3):
        Path(f"in/{number}.csv").write_text("id,text\n" + lines_of(5 * BLOCK + number))
    encode = ("encode", bundle, "--data", "in", "--out-dir")
    local = sba(*encode, "local")
    on_ray = (*encode, "out", "--ray", nodes.address)

    def caught_writing():
        """Stops a worker that has the draft of a large output open."""
        for worker in with_a_model(nodes.holder):
            with suppress(psutil.NoSuchProcess):
                worker.suspend()
                if any("/out/." in f.path and ".csv.npy" in f.path for f in worker.open_files()):
                    return worker
                worker.resume()

    with started(*on_ray, environment=nodes.environment) as run:
        worker = wait_for(caught_writing)
        run.kill()
        worker.kill()
    wait_for(lambda: not with_a_model(nodes.holder))
    with started(*on_ray, environment=nodes.environment) as run:
        wait_for(caught_writing).kill()
        _, err = run.communicate(timeout=180)
    assert run.returncode == 0, err
    assert contents("out") == contents("local")  # with the records, and with no draft

    Path("out/0.txt.npy").unlink()
    Path("in/3.csv").write_text("id,text\n1,a\none,too,many\n")
    with started(*on_ray, environment=nodes.environment) as run:
        _, err = run.communicate(timeout=180)
    assert said(err)[:2] == local.stderr.splitlines()[:2]
    assert "knows few of the words" in said(err)[1]
    assert (run.returncode, "3.csv, line 3" in said(err)[-1]) == (1, True)


def test_printed_scores_survive_a_lost_node(sba, bundle, nodes):
    """It ends the second node, so it comes after the tests that use the two."""
    score, sent = ("score", bundle, "--data", "-", "--columns", "1,2"), []

    def send(lines):
        sent.append(lines.encode())
        run.stdin.write(sent[-1])

    with (
        Path("out").open("wb") as out,
        started(*score, "--ray", nodes.address, environment=nodes.environment, stdout=out) as run,
    ):
        while not with_a_model(nodes.second):
            send(lines_of(2 * BLOCK + len(sent)))
        kill(nodes.second)
        send(lines_of(BLOCK) + "bad,row,here\n")
        _, err = run.communicate(timeout=180)
    local = sba(*score, stdin=b"".join(sent), status=1)
    assert (run.returncode, said(err)) == (1, local.stderr.splitlines())
    assert Path("out").read_bytes().splitlines() == local.stdout_bytes.splitlines()


def test_a_worker_that_no_node_can_hold_is_waited_for(sba, bundle, nodes):
    Path("in.txt").write_text("a\n")
    encode = ("encode", bundle, "--data", "in.txt", "--out", "out.npy", "--ray", nodes.address)
    with started(*encode, "--threads", 2, environment=nodes.environment) as run:
        waiting = next(line for line in run.stderr if b"Waiting" in line)
        assert b"No Ray node has the 2 CPUs" in waiting
        nodes.add(cpus=2)
        run.communicate(timeout=180)
    assert run.returncode == 0
    assert np.array_equal(np.load("out.npy"), sba_infer.load(bundle).encode(["a"]))


def test_a_private_cluster_stays_on_loopback_and_ends_with_ctrl_c(sba, bundle):
    Path("1.txt").write_text(lines_of(40 * BLOCK))  # more than are ever on their way at once
    os.mkfifo("2.txt")  # never written, so the command cannot finish
    with socket.create_server(("127.0.0.1", 0)) as proxy:  # where any web request would arrive
        url = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        environment = os.environ | {"http_proxy": url, "https_proxy": url, "no_proxy": "127.0.0.1"}
        encode = ("encode", bundle, "--data", "1.txt", "2.txt", "--out", "out.npy")
        with started(*encode, "--threads", 1, "--ray", environment=environment) as run:
            wait_for(lambda: any(p.stat().st_size > 1000 for p in Path().glob(".out.npy*")))
            processes = [run, *run.children(recursive=True)]
            hosts, homes = set(), set()
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    homes.add(process.environ().get("HOME"))
                    ends = [e for c in process.net_connections() for e in (c.laddr, c.raddr) if e]
                    hosts |= {end.ip.removeprefix("::ffff:") for end in ends}
            os.killpg(run.pid, signal.SIGINT)
            out, err = run.communicate(timeout=180)
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()
    assert hosts - {"::1"} == {"127.0.0.1"}
    assert (run.returncode, out, err.decode().split("\n", 1)[1].split()) == (1, b"", ["Aborted!"])
    assert sorted(path.name for path in Path().iterdir()) == ["1.txt", "2.txt"]
    (home,) = homes - {os.environ.get("HOME"), None}
    wait_for(lambda: not any(map(is_alive, processes)))
    assert not Path(home).exists()


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
