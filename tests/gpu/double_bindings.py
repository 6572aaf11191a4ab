"""A stand-in for NVIDIA's cuda.bindings, over the GPUs of double_cuda.py.

test_kernel.py also puts these functions behind the real bindings, in the place of libcuda.
"""

import ctypes
import enum
from types import SimpleNamespace

import numpy as np

from tests.gpu import double_cuda as cuda

Status = enum.IntEnum("Status", {"CUDA_SUCCESS": 0, "CUDA_ERROR_OUT_OF_MEMORY": 2})
CONTEXTS = 1000  # added to a device's number, since a context is never null


class Driver:
    """The driver's functions. Each takes plain values, and returns what C would write out."""

    def __init__(self):
        self.made = {}  # by handle, until it is released

    def _keep(self, thing, handle=None):
        self.made[handle := handle or thing.handle] = thing
        return handle

    def _release(self, handle):
        self.made[handle].use()
        assert not any(getattr(each, "queue", None) for each in self.made.values())
        del self.made[handle]

    cuMemFree = cuMemFreeHost = cuModuleUnload = cuStreamDestroy = _release

    def cuDeviceGet(self, number):
        return number

    def cuDevicePrimaryCtxRetain(self, device):
        return CONTEXTS + device

    def cuCtxPushCurrent(self, context):
        cuda.machine.stack().append(context - CONTEXTS)

    def cuCtxPopCurrent(self):
        return CONTEXTS + cuda.machine.stack().pop()

    def cuModuleLoadData(self, image):
        assert image.startswith((b"sm_%d%d" % cuda.machine.capability, b"\x7fELF"))
        return self._keep(cuda.Held())

    def cuModuleGetFunction(self, module, name):
        assert name == b"encode"
        return module

    def cuStreamCreate(self, flags):
        assert flags == 0  # only such a stream waits for cuMemcpyHtoD
        return self._keep(cuda.Stream())

    def cuStreamSynchronize(self, stream):
        self.made[stream].synchronize()

    def cuMemAlloc(self, size):
        return self._keep(cuda.mem_alloc(size))

    def cuMemHostAlloc(self, size, flags):
        return self._keep(pinned := cuda.Pinned(size), pinned.bytes.ctypes.data)

    def _bytes(self, handle, size, kind):
        self.made[handle].use()
        assert type(self.made[handle]) is kind
        return cuda.view(self.made[handle].handle, (size,), np.uint8)

    def cuMemcpyHtoD(self, there, here, size):
        ctypes.memmove(self._bytes(there, size, cuda.Memory).ctypes.data, here, size)

    def cuMemcpyHtoDAsync(self, there, here, size, stream):
        to, source = self._bytes(there, size, cuda.Memory), self._bytes(here, size, cuda.Pinned)
        cuda.enqueue(stream, "copy", lambda: np.copyto(to, source))

    def cuMemcpyDtoHAsync(self, here, there, size, stream):
        to, source = self._bytes(here, size, cuda.Pinned), self._bytes(there, size, cuda.Memory)
        cuda.enqueue(stream, "copy", lambda: np.copyto(to, source))

    def cuLaunchKernel(self, function, blocks, y, z, threads, *rest):
        *ones, shared, stream, (values, types), extra = y, z, *rest
        self.made[function].use()
        assert (ones, shared, bool(extra)) == ([1] * 4, 0, False)
        arguments = [
            np.int32(value) if kind is ctypes.c_int else self.made[value].bytes
            for value, kind in zip(values, types, strict=True)
        ]
        cuda.enqueue(stream, "kernel", lambda: cuda.machine.kernel(blocks, threads, arguments))


class Bindings:
    """Returns a status before each result, as cuda.bindings.driver does."""

    def __init__(self):
        self._driver = Driver()

    def __getattr__(self, name):
        function = getattr(self._driver, name)

        def call(*arguments):
            try:
                return Status.CUDA_SUCCESS, function(*arguments)
            except cuda.MemoryError:
                return Status.CUDA_ERROR_OUT_OF_MEMORY, None

        return call


def compile_kernel(nvrtc, architecture, units, attention):
    if not cuda.machine.kernel:
        return b"", "The double has no kernel."
    return architecture.replace("sm", "sm_").encode(), ""


NVRTC = SimpleNamespace(nvrtcVersion=lambda: (0, 13, 0))
