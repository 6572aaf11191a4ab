"""Every CPU path gives the same answers, also those that this machine can only emulate."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from sba_export.parity import BOUNDS
from sba_infer import _native
from tests import made_up

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
NATIVE = HERE.parents[1] / "sba_infer" / "native"
OPTIONS = ["-std=c++20", "-O1", "-ffp-contract=off", "-I", NATIVE]
ARM_COMPILER, EMULATOR = "aarch64-linux-gnu-g++", "qemu-aarch64"
FLAGS = {
    "generic": [],
    "avx2": ["-mavx2", "-mfma"],
    "avxvnni": ["-mavx2", "-mfma", "-mavxvnni"],
    "avx512": ["-mavx512f", "-mavx512bw", "-mfma"],
    "avx512vnni": ["-mavx512f", "-mavx512bw", "-mavx512vnni", "-mfma"],
    "dotprod": ["-march=armv8.2-a+dotprod"],
}


@pytest.fixture
def run(tmp_path):
    def run(program, *arguments):
        if program != "./a.out" and not shutil.which(program):
            pytest.skip(f"needs {program}")
        return subprocess.check_output([program, *arguments], cwd=tmp_path)

    return run


@pytest.mark.parametrize("path", FLAGS)
def test_int8_sums_are_exact(run, tmp_path, path):
    rng = np.random.default_rng(0)
    weights, inputs = rng.integers(-64, 65, (64, 128)), rng.integers(-127, 128, (11, 128))
    # The largest that packing allows: for one weight, and for the sum of two neighbours.
    weights[:6] = np.tile([[127, 1], [-1, -127], [64, 64], [-64, -64], [127, -127], [0, 0]], 64)
    inputs[:3] = np.tile([[127, 127], [-127, -127], [127, -127]], 64)
    weights.astype(np.int8).tofile(tmp_path / "weights")
    inputs.astype(np.float32).tofile(tmp_path / "inputs")

    source, here = [*OPTIONS, *FLAGS[path], HERE / "sums_driver.cpp"], _native.instruction_sets()
    if path in here:
        run("c++", *source)
        output = run("./a.out")
    elif path == "dotprod":
        run(ARM_COMPILER, *source, "-static")
        output = run(EMULATOR, "-cpu", "neoverse-n1", "a.out")
    elif path == "avxvnni" and "avx512vnni" in here:
        # AVX-512 has the same instructions for 256 bits, in another encoding.
        assembly = run("c++", *source, "-S", "-o", "-")
        assert b"{vex} vpdpbusd" in assembly.replace(b"\t", b" ")
        (tmp_path / "evex.s").write_bytes(assembly.replace(b"{vex}", b"{evex}"))
        run("c++", "evex.s")
        output = run("./a.out")
    else:
        pytest.skip(f"this CPU does not run {path}")
    assert np.frombuffer(output, np.float32).tolist() == (inputs @ weights.T).ravel().tolist()


def test_the_encoder_on_aarch64(run, tmp_path):
    kernel = NATIVE / "encoder" / "kernel.cpp"
    for path in ("generic", "dotprod"):
        named = [f"-DSBA_KERNELS={path}_kernels", "-o", f"{path}.o"]
        run(ARM_COMPILER, *OPTIONS, *FLAGS[path], *named, "-c", kernel)
    sources = {*kernel.parent.glob("*.cpp"), NATIVE / "pool.cpp"} - {kernel}
    sources |= {HERE / "arm_driver.cpp", "generic.o", "dotprod.o"}
    run(ARM_COMPILER, *OPTIONS, "-static", *sources)

    weights = made_up.weights(21, 51, 10, 7)
    lengths = np.array([*range(20), *range(20)], np.int32)
    ids = np.tile(np.random.default_rng(0).integers(0, 30, lengths.sum() // 2, np.int32), 2)
    for name, array in (weights | {"ids": ids, "lengths": lengths}).items():
        array.tofile(tmp_path / name)
    here = _native.instruction_sets()[0]
    for precision in ("fp32", "int16", "int8", "int8v2"):
        expected = _native.Encoder(weights, here, precision, 0).encode(ids, lengths, 1, False)[0]
        # With fused multiply-adds on both sides, int8's integers are the same.
        same_integers = precision != "fp32" and here != "generic"
        bound = 2e-4 if same_integers else BOUNDS[precision.removesuffix("v2")].vector
        for cpu, path in (("neoverse-n1", "dotprod"), ("cortex-a72", "generic")):
            chosen, output = run(EMULATOR, "-cpu", cpu, "a.out", precision).split(b"\n", 1)
            found = np.frombuffer(output, np.float32).reshape(expected.shape)
            assert chosen.decode() == path
            np.testing.assert_allclose(found, expected, rtol=0, atol=bound)
            assert found[:20].tobytes() == found[20:].tobytes()
