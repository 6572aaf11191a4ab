"""What the double of the device runs when the fused kernel is launched."""

import os
import struct
import subprocess
from pathlib import Path

import numpy as np

from sba_infer.backends import LoadOptions
from sba_infer.backends.cuda import kernel as source
from sba_infer.backends.native import NativeBackend
from sba_infer.bundle import Bundle
from tests.gpu import double_cuda

STAND_IN = Path(__file__).with_name("stand_in")
WRITTEN = slice(8, 12)  # of the kernel's parameters


def compile_stand_in(program, sanitizers, units, attention):
    options = ["-std=c++20", "-O1", "-g1", "-march=native", "-fno-strict-aliasing", "-pthread"]
    options += [f"-fsanitize={sanitizers}", "-fno-sanitize-recover=all"]
    options += [f"-DUNITS={units}", f"-DATTENTION={attention}"]
    sources = ["-I", STAND_IN, "-I", source.SOURCE.parent, STAND_IN / "launch.cpp"]
    subprocess.run(["g++", *options, *sources, "-o", program], check=True)
    return program


def on_threads(program, without_line=0):
    """The kernel's own source, as `compile_stand_in` built it."""

    def kernel(blocks, threads, arguments):
        done = subprocess.run(
            [program, *map(str, (blocks, threads, without_line))],
            input=b"".join(p for a in arguments for p in (struct.pack("N", a.nbytes), a.data)),
            capture_output=True,
            env=os.environ | {"ASAN_OPTIONS": "detect_leaks=0", "TSAN_OPTIONS": "halt_on_error=1"},
            timeout=300,
        )
        if done.returncode:
            raise double_cuda.Error(done.stderr.decode()[:2000])
        written = np.frombuffer(done.stdout, np.uint8)
        for array in arguments[WRITTEN]:
            array[:], written = np.split(written, [len(array)])
        assert not len(written)

    return kernel


def by_native(bundle, error=0.0):
    """Reads and writes what the kernel does, and is quick: for tests of the code around it."""
    native = NativeBackend(Bundle(bundle), LoadOptions("fp32", 1))

    def kernel(blocks, threads, arguments):
        *_, batch, _, _, vectors, attention, texts, _, _ = arguments
        order, offsets, ids = np.split(batch.view(np.int32), [texts, 2 * texts + 1])
        lengths = np.diff(offsets)
        assert blocks == -(-texts // 16)
        assert sorted(order) == list(range(texts))
        assert (np.diff(lengths[order]) <= 0).all()
        results = native.encode(ids[: offsets[-1]], lengths, True)
        for memory, values in zip((vectors, attention), results, strict=True):
            memory.view(np.float32)[: values.size] = values.ravel() + error

    return kernel
