"""Commands on a real Ray node, which these tests start on loopback. Starting one takes seconds."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

import pytest

from sba_infer.jobs.ray import private_settings
from sba_infer.texts import BLOCK

psutil = pytest.importorskip("psutil")

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(find_spec("ray") is None, reason="ray is not installed"),
    pytest.mark.skipif(sys.platform != "linux", reason="the tests use Linux's process groups"),
]

# A test run in the background hands down a SIGINT that is ignored.
SBA = """
import signal, sba_infer.cli
signal.signal(signal.SIGINT, signal.default_int_handler)
sba_infer.cli.main()
"""
NODE = """
import os, sys, ray
ray.init(
    "local", num_cpus=2, num_gpus=2, object_store_memory=200 << 20, include_dashboard=False,
    _node_ip_address="127.0.0.1", _temp_dir=os.environ["HOME"], log_to_driver=False,
)
print(ray.get_runtime_context().gcs_address, flush=True)
sys.stdin.read()
"""


@contextmanager
def started(*arguments, environment, code=SBA):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with psutil.Popen(command, env=environment, bufsize=0, process_group=0, **pipes) as process:
        try:
            yield process
        finally:
            with suppress(psutil.NoSuchProcess):
                for each in [process, *process.children(recursive=True)]:
                    with suppress(psutil.NoSuchProcess):
                        each.kill()


@pytest.fixture(scope="module")
def node():
    """Gives the environment of a command that joins a node with two CPUs and two pretend GPUs."""
    with private_settings() as settings:
        environment = os.environ | settings
        environment.pop("CUDA_VISIBLE_DEVICES", None)
        with started(environment=environment, code=NODE) as holder:
            address = holder.stdout.readline().decode().strip()
            assert address, holder.stderr.read()
            yield environment | {"RAY_ADDRESS": address}  # as `ray job submit` sets it


def wait_for(condition):
    deadline = time.monotonic() + 180
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def lines_of(rows):
    return "".join(f"{number},订单 {number % 97}\n" for number in range(rows))


def said(errors):
    """Ray's core may add a line of its own, which starts with the time."""
    return [line for line in errors.decode().splitlines() if not line.startswith("[")]


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_one_output_needs_no_shared_disk_and_gets_the_options(sba, own_bundle, node):
    first = "a,b\n" + lines_of(BLOCK) + f"bad,row,here\n1,{'long ' * 200}\n"
    first += "how do I pay my bill of 100 by card,how do I pay my bill of 200 by card\n"
    Path("2.jsonl").write_text(json.dumps({"a": 1, "b": "lone \ud800"}))
    score = ("score", own_bundle, "--data", "-", "2.jsonl", "--columns", "a,b", "--skip-bad-rows")
    score += ("--out", "out.csv")
    sba(*score, stdin=first)
    checked = Path("out.csv").read_bytes()
    local = sba(*score, "--checks", "none", stdin=first)
    expected = Path("out.csv").read_bytes()
    assert expected != checked
    Path("out.csv").unlink()

    with started(*score, "--checks", "none", "--ray", "auto", environment=node) as run:
        wait_for(lambda: any(Path().glob(".out.csv*")) or run.poll())  # it has read the bundle
        shutil.rmtree(own_bundle)
        _, err = run.communicate(first.encode(), timeout=180)
    assert run.returncode == 0, err
    assert Path("out.csv").read_bytes() == expected
    assert sorted(said(err)) == sorted(local.stderr.splitlines())
    assert b"more than 128 tokens" in err


def test_a_folder_is_written_up_to_a_bad_row(sba, bundle, node):
    Path("in").mkdir()
    Path("in/1.csv").write_text("id,text\n" + lines_of(10), encoding="utf-8")
    Path("in/2.csv").write_text("id,text\n1,a\none,too,many\n")
    encode = ("encode", bundle, "--data", "in", "--out-dir")
    local = sba(*encode, "local", status=1)
    with started(*encode, "out", "--ray", node["RAY_ADDRESS"], environment=node) as run:
        _, err = run.communicate(timeout=180)
    assert (run.returncode, said(err)[-1]) == (1, local.stderr.splitlines()[-1])
    assert contents("out") == contents("local") != {}


def test_a_process_keeps_its_gpu_and_a_lost_one_is_replaced(bundle, node, tmp_path):
    code = """
import json, os, pathlib, sys
from sba_infer import backends
from sba_infer.jobs.ray import RayRunner

def task(model, item):
    if item == 5 and not (flag := pathlib.Path(sys_argv[2], "died")).exists():
        flag.touch()
        os._exit(1)
    return item, os.getpid(), os.environ["CUDA_VISIBLE_DEVICES"]

sys_argv, backends.ON_GPU = sys.argv, ("native",)
runner = RayRunner("auto", sys.argv[1], backends.LoadOptions(backend="native"))
print(json.dumps(list(runner.map(task, range(40)))))
"""
    with started(bundle, tmp_path, environment=node, code=code) as run:
        out, err = run.communicate(timeout=180)
    assert run.returncode == 0, err
    items, processes, gpus = zip(*json.loads(out), strict=True)
    assert (items, (tmp_path / "died").exists()) == (tuple(range(40)), True)
    assert len({*zip(processes, gpus, strict=True)}) == len({*processes}) <= 3
    assert {*gpus} <= {"0", "1"}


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
