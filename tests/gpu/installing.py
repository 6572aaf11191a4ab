"""Putting the doubles, or nothing at all, where the GPU's libraries would be found."""

import functools
import sys
import uuid

from sba_infer.backends.cuda import driver, kernel, tensorrt_library
from tests.gpu import double_bindings, double_cuda, double_tensorrt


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
    patch.setitem(sys.modules, "cuda.bindings.driver", double_bindings.Bindings())
    patch.setitem(sys.modules, "cuda.bindings.nvrtc", double_bindings.NVRTC)
    patch.setattr(kernel, "compile_kernel", double_bindings.compile_kernel)
    # Each double has its own cache, so that its kernel is never taken for a real one.
    cache = kernel.cache_folder() / uuid.uuid4().hex
    patch.setattr(kernel, "cache_folder", lambda: cache)
    return machine


def remove_driver(patch):
    def load_driver():
        raise OSError("cannot open shared object file")

    patch.setattr(driver, "_load_driver", load_driver)
