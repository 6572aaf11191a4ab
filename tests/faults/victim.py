"""A process that runs each piece of code that it is sent in a fork.

The code sets up its own faults with `at` and `disk_full_at`, so they strike at an exact step.
"""

import functools
import importlib
import json
import os
import re
import resource
import signal
import sys
import traceback
from pathlib import Path

import pytest

from sba_infer import storage
from sba_infer.cli import main

# Python reports each of these to an audit hook just before it does it.
STEPS = r"open|os\.(mkdir|rename|remove|rmdir)|ctypes\.dlsym"


def at(step, action, nth=1):
    """Calls `action` before the nth step that matches, as in "os.rename .*state.pt"."""
    left = nth

    def hook(event, arguments):
        nonlocal left
        if re.fullmatch(STEPS, event) and re.match(step, f"{event} {arguments}"):
            left -= 1
            if left == 0:
                action()

    sys.addaudithook(hook)


def kill():
    os.kill(os.getpid(), signal.SIGKILL)


def ctrl_c():
    signal.raise_signal(signal.SIGINT)


def disk_full_at(size):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def in_fork(work):
    """The exit status of `work` in a process of its own, or minus the signal that ended it."""
    if pid := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    status = 1
    try:
        work()
        status = 0
    except SystemExit as ending:
        status = ending.code
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stderr.flush()
        os._exit(status)


def use_gpu_double():
    from tests.gpu.installing import install_double

    install_double(pytest.MonkeyPatch())


@functools.cache
def _load_training():
    """Imports PyTorch once, and not in every fork."""
    from sba_export import samples
    from sba_train.normalization import normalization_tables

    for module in ("sba_train.recipe", "sba_export.writing", "onnxruntime", "torch._dynamo"):
        importlib.import_module(module)
    samples.standard = samples.odd_shapes
    normalization_tables()


def _answer(request):
    if any(word in request["code"] for word in ("sba('train", "sba('export", "sba_train")):
        _load_training()
    names = {
        **{each.__name__: each for each in (at, kill, ctrl_c, disk_full_at, in_fork, Path)},
        "storage": storage,
        "sba": lambda line: main(line.split()),
        "use_gpu_double": use_gpu_double,
    }
    reader, writer = os.pipe()  # a file would be cut by the limit too

    def run():
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        os.dup2(writer, 2)
        os.chdir(request["folder"])
        os.environ["SBA_CACHE_DIR"] = str(Path("cache").absolute())
        exec(request["code"], names)

    status = in_fork(run)
    os.close(writer)
    with os.fdopen(reader) as errors:
        return {"status": status, "stderr": errors.read()}


if __name__ == "__main__":
    sys.dont_write_bytecode = True
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for line in sys.stdin:
        print(json.dumps(_answer(json.loads(line))), flush=True)
