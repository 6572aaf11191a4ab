"""Putting the doubles, or nothing at all, where the GPU's libraries would be found."""

import functools
import sys
from pathlib import Path

from sba_infer.backends.cuda import driver, fused, tensorrt_library
from sba_infer.errors import UnavailableError
from tests.gpu import double_cuda, double_tensorrt


def install_double(patch):
    patch.setattr(double_cuda, "machine", machine := double_cuda.Machine())
    patch.setattr(driver, "_load_driver", lambda: machine)
    patch.setattr(driver, "_started_by", None)
    for name in ("pycuda", "pycuda.driver"):
        patch.setitem(sys.modules, name, double_cuda)
    patch.setitem(sys.modules, "tensorrt", double_tensorrt)
    # New caches, since a real TensorRT must keep the logger that it was first given.
    real, rtx = tensorrt_library.load, tensorrt_library.RTX
    double = functools.cache(real.__wrapped__)
    patch.setattr(tensorrt_library, "load", lambda name: (real if name == rtx else double)(name))
    for name in ("pycuda", "_primary_context"):
        patch.setattr(driver, name, functools.cache(getattr(driver, name).__wrapped__))
    patch.setattr(fused, "nvcc", _nvcc)
    patch.setattr(fused, "compile_kernel", fused.compile_kernel.__wrapped__)
    return machine


def _nvcc(*arguments):
    if not double_cuda.machine.kernel:
        raise UnavailableError("The double has no kernel.")
    if "-o" in arguments:
        *_, target, _, cubin, _ = arguments
        Path(cubin).write_text(target.partition("=")[2])
    return "Cuda compilation tools, release 13.0, V13.0.88"


def remove_driver(patch):
    def load_driver():
        raise OSError("cannot open shared object file")

    patch.setattr(driver, "_load_driver", load_driver)
