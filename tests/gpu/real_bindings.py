"""Loads the cuda back end on NVIDIA's real bindings and NVRTC, with the double for libcuda.

Run as `python -m tests.gpu.real_bindings LIBCUDA BUNDLE`. A process loads only one libcuda.
"""

import ctypes
import sys
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_uint, c_void_p

import numpy as np

import sba_infer
from sba_infer.backends.cuda import driver
from tests.gpu import double_bindings, double_cuda, kernels

# As in cuda.h: what the function writes through its first parameter, and its other parameters.
SIGNATURES = {
    "cuCtxPopCurrent": (c_void_p, []),
    "cuCtxPushCurrent": (None, [c_void_p]),
    "cuDeviceGet": (c_int, [c_int]),
    "cuDevicePrimaryCtxRetain": (c_void_p, [c_int]),
    "cuLaunchKernel": (None, [c_void_p, *[c_uint] * 7, c_void_p, POINTER(c_void_p), c_void_p]),
    "cuMemAlloc": (c_void_p, [c_size_t]),
    "cuMemFree": (None, [c_void_p]),
    "cuMemFreeHost": (None, [c_void_p]),
    "cuMemHostAlloc": (c_void_p, [c_size_t, c_uint]),
    "cuMemcpyDtoHAsync": (None, [c_void_p, c_void_p, c_size_t, c_void_p]),
    "cuMemcpyHtoD": (None, [c_void_p, c_void_p, c_size_t]),
    "cuMemcpyHtoDAsync": (None, [c_void_p, c_void_p, c_size_t, c_void_p]),
    "cuModuleGetFunction": (c_void_p, [c_void_p, c_char_p]),
    "cuModuleLoadData": (c_void_p, [c_char_p]),
    "cuModuleUnload": (None, [c_void_p]),
    "cuStreamCreate": (c_void_p, [c_uint]),
    "cuStreamDestroy": (None, [c_void_p]),
    "cuStreamSynchronize": (None, [c_void_p]),
}
PARAMETERS = [c_void_p] * 12 + [c_int] * 3  # of the kernel
double, called = double_bindings.Driver(), set()


def in_c(name, written, parameters):
    def function(*arguments):
        arguments = list(arguments)
        out = arguments.pop(0) if written else None
        if name == "cuLaunchKernel":
            values = [
                kind.from_address(arguments[-2][n]).value for n, kind in enumerate(PARAMETERS)
            ]
            arguments[-2] = values, PARAMETERS
        result = getattr(double, name)(*arguments)
        if out:
            out[0] = result
        called.add(name)
        return 0

    return ctypes.CFUNCTYPE(c_int, *([POINTER(written)] if written else []), *parameters)(function)


library, path = sys.argv[1:]
functions = {name.encode(): in_c(name, *signature) for name, signature in SIGNATURES.items()}
find = ctypes.CFUNCTYPE(c_void_p, c_char_p)(lambda n: ctypes.cast(functions.get(n), c_void_p).value)
c_void_p.in_dll(ctypes.CDLL(library), "find").value = ctypes.cast(find, c_void_p).value
driver._load_driver = lambda: double_cuda.machine
double_cuda.machine.kernel = kernels.by_native(path)

texts = [f"cancel order {number}" for number in range(200)]
with sba_infer.load(path, "cuda") as gpu:
    expected = sba_infer.load(path, precision="fp32").encode(texts)
    np.testing.assert_array_equal(gpu.encode(texts), expected)
    print(gpu.pipeline.backend.detail)
assert (called, double.made, double_cuda.machine.stack()) == (set(SIGNATURES), {}, [])
