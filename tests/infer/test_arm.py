"""The core compiles for aarch64, and under emulation gives this machine's vectors."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from sba_export.parity import BOUNDS
from sba_infer import _native
from tests import made_up

COMPILER, EMULATOR = "aarch64-linux-gnu-g++", "qemu-aarch64"
NATIVE = Path(__file__).parents[2] / "sba_infer" / "native"


@pytest.mark.skipif(
    not (shutil.which(COMPILER) and shutil.which(EMULATOR)),
    reason=f"needs {COMPILER} and {EMULATOR}",
)
def test_the_generic_kernel_on_aarch64(tmp_path):
    sources = [path for path in NATIVE.rglob("*.cpp") if path.name != "bindings.cpp"]
    options = ["-std=c++20", "-O1", "-ffp-contract=off", "-DSBA_KERNELS=generic_kernels", "-static"]
    driver = Path(__file__).with_name("arm_driver.cpp")
    subprocess.run([COMPILER, *options, "-I", NATIVE, *sources, driver], cwd=tmp_path, check=True)

    weights = made_up.weights(21, 19, 10, 7)
    lengths = np.array([*range(20), *range(20)], np.int32)
    ids = np.tile(np.random.default_rng(0).integers(0, 30, lengths.sum() // 2, np.int32), 2)
    for name, array in (weights | {"ids": ids, "lengths": lengths}).items():
        array.tofile(tmp_path / name)
    expected = _native.Encoder(weights, "generic", "fp32", 0).encode(ids, lengths, 1, False)[0]
    for precision in ("fp32", "int16"):
        output = subprocess.check_output([EMULATOR, "a.out", precision], cwd=tmp_path)
        found = np.frombuffer(output, np.float32).reshape(expected.shape)
        np.testing.assert_allclose(found, expected, rtol=0, atol=BOUNDS[precision].vector)
        assert found[:20].tobytes() == found[20:].tobytes()
